"""Setting one run against another."""

import statistics
from typing import NamedTuple

from benchmarks.measuring.rounds import FEWEST_ROUNDS
from benchmarks.ratios import Ratio, are_matched, fair_rounds, paired_ratio, ratio
from benchmarks.record import FAILED, OK, SKIPPED, WRONG, Measurement, Record
from benchmarks.stability import UNSTABLE, instability
from experiments.runner.blas import blas_text

SLOWER, BROKEN = "SLOWER", "BROKEN"
HARMLESS = FASTER, SAME, MENDED = "faster", "within noise", "mended"
MISSING = "missing"  # in place of the status of a measurement that a file lacks
THRESHOLD, PAIRED_THRESHOLD = 0.15, 0.05
FEWEST_PAIRED_ROUNDS = 5


class Change(NamedTuple):
    before: Measurement
    after: Measurement
    ratio: Ratio | None
    verdict: str

    @property
    def is_regression(self) -> bool:
        return self.verdict in (SLOWER, BROKEN)

    @property
    def is_undecided(self) -> bool:
        """Whether a regression could be hiding here."""
        return not self.is_regression and self.verdict not in HARMLESS


def _separate_verdict(
    before: Measurement, after: Measurement, change: Ratio, threshold: float
) -> str:
    assert change.interval
    # Noise only ever adds time, so a real change moves the fastest call too. And it is more than
    # the machine itself changed, as a fixed loop shows that was timed between the rounds.
    fastest = min(map(min, after.rounds)) / min(map(min, before.rounds))
    drift = 1.0
    if before.control and after.control:
        drift = statistics.median(before.control) / statistics.median(after.control)
    signs = change.value, fastest, change.value / drift
    if change.interval[0] > 1 and min(signs) > 1 + threshold:
        return SLOWER
    if change.interval[1] < 1 and max(signs) < 1 / (1 + threshold):
        return FASTER
    return SAME if max(change.value, 1 / change.value) <= (1 + threshold) ** 2 else UNSTABLE


def _paired_verdict(change: Ratio, threshold: float) -> str:
    assert change.interval
    low, high = change.interval
    if low > 1 and change.value > 1 + threshold:
        return SLOWER
    if high < 1 and change.value < 1 / (1 + threshold):
        return FASTER
    return SAME if max(high, 1 / low) < (1 + threshold) ** 2 else UNSTABLE


def is_settled(before: Measurement, after: Measurement, threshold: float) -> bool:
    """Whether more rounds of taking turns are unlikely to change the verdict."""
    if before.status != OK or after.status != OK or before.workload != after.workload:
        return True
    if len(fair_rounds(after, before)) < FEWEST_PAIRED_ROUNDS:
        return False
    low, high = paired_ratio(after, before).interval or (0, 0)
    return not any(low < limit < high for limit in (1 + threshold, 1 / (1 + threshold)))


def _judge(before: Measurement, after: Measurement, threshold: float, paired: bool) -> Change:
    if before.status != OK or after.status != OK:
        # An earlier revision fails if today's file calls a newer name, which hides any change.
        mendable = (WRONG,) if paired else (WRONG, FAILED)
        verdict = f"{before.status}, then {after.status}"
        if before.status not in (WRONG, FAILED) and after.status in (WRONG, FAILED):
            verdict = BROKEN
        elif after.status == OK and before.status in mendable:
            verdict = MENDED
        return Change(before, after, None, verdict)
    paired &= are_matched(before, after)
    change = (paired_ratio if paired else ratio)(after, before)
    if before.workload != after.workload:
        verdict = "workload differs"
    elif not paired and (instability(before) or instability(after)):
        verdict = UNSTABLE
    elif not change.interval:
        is_short = min(len(before.rounds), len(after.rounds)) < FEWEST_ROUNDS
        verdict = "too few rounds" if is_short else UNSTABLE
    elif paired:
        verdict = _paired_verdict(change, threshold)
    else:
        verdict = _separate_verdict(before, after, change, threshold)
    return Change(before, after, change, verdict)


def took_turns(old: Record, new: Record) -> bool:
    return bool(old.pairing) and old.pairing == new.pairing


def _by_key(record: Record) -> dict[tuple[str, str, int], Measurement]:
    return {(m.case, m.impl, m.threads): m for m in record.measurements}


def changes(old: Record, new: Record, threshold: float | None = None) -> list[Change]:
    """One for each measurement that was made before, or that is wrong now."""
    before, after, paired = _by_key(old), _by_key(new), took_turns(old, new)
    if threshold is None:
        threshold = PAIRED_THRESHOLD if paired else THRESHOLD
    pairs = [
        [run.get(key, Measurement(*key, status=MISSING)) for run in (before, after)]
        for key in before | after
    ]
    return [
        _judge(a, b, threshold, paired)
        for a, b in pairs
        if a.status not in (SKIPPED, MISSING) or b.status in (WRONG, FAILED)
    ]


def _blas_changes(old: Record, new: Record) -> list[str]:
    """One more library is no change: a worker keeps what its earlier cases loaded."""
    before, after, found = _by_key(old), _by_key(new), set()
    for key in before.keys() & after.keys():
        was, now = before[key].blas.items(), after[key].blas.items()
        if was - now and now - was:
            names = (blas_text(dict(sorted(only))) for only in (was - now, now - was))
            found.add("The BLAS differs: {}, then {}.".format(*names))
    return sorted(found)


def warnings(old: Record, new: Record) -> list[str]:
    found = _blas_changes(old, new)
    for what, one, other in (
        ("machines", old.machine, new.machine),
        ("libraries", old.libraries, new.libraries),
    ):
        for name in sorted(one.keys() & other.keys()):
            if one[name] != other[name]:
                detail = "" if name == "features" else f" ({one[name]}, then {other[name]})"
                found.append(f"The {what} differ in {name}{detail}.")
    threads = [sorted({m.threads for m in record.measurements}) for record in (old, new)]
    if threads[0] != threads[1]:
        found.append(
            f"The thread counts differ ({threads[0]}, then {threads[1]}). Equal ones are compared."
        )
    if added := _by_key(new).keys() - _by_key(old).keys():
        found.append(f"{len(added)} measurements are new, and have nothing to be compared with.")
    return found
