"""Setting one run against another."""

import statistics
from typing import NamedTuple

from benchmarks.ratios import Ratio, ratio
from benchmarks.record import FAILED, OK, SKIPPED, WRONG, Measurement, Record
from experiments.runner.blas import blas_text
from experiments.runner.report import table
from experiments.runner.timing import duration

SLOWER, BROKEN = "SLOWER", "BROKEN"
HARMLESS = FASTER, SAME, MENDED = "faster", "within noise", "mended"
MISSING = "missing"  # in place of the status of a measurement that a file lacks
_MOST_DRIFT = 1.5  # a machine that has slowed by more than this excuses nothing further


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


def _judge(before: Measurement, after: Measurement, threshold: float) -> Change:
    if before.status != OK or after.status != OK:
        verdict = f"{before.status}, then {after.status}"
        if before.status not in (WRONG, FAILED) and after.status in (WRONG, FAILED):
            verdict = BROKEN
        elif before.status in (WRONG, FAILED) and after.status == OK:
            verdict = MENDED
        return Change(before, after, None, verdict)
    change = ratio(after, before)
    if before.workload != after.workload:
        return Change(before, after, change, "workload differs")
    if not change.interval:
        return Change(before, after, change, "too few rounds")
    # Noise only ever adds time, so a real change moves the fastest call too. And it is more than
    # the machine itself changed, as a fixed loop shows that was timed between the rounds.
    fastest = min(map(min, after.rounds)) / min(map(min, before.rounds))
    drift = 1.0
    if before.control and after.control:
        drift = statistics.median(before.control) / statistics.median(after.control)
    signs = change.value, fastest, change.value / drift
    if change.interval[0] > 1 and min(signs) > 1 + threshold:
        return Change(before, after, change, SLOWER)
    if change.interval[1] < 1 and max(signs) < 1 / (1 + threshold):
        return Change(before, after, change, FASTER)
    if change.value / min(max(drift, 1), _MOST_DRIFT) > (1 + threshold) ** 2:
        return Change(before, after, change, "slower, but unsteady")
    return Change(before, after, change, SAME)


def _by_key(record: Record) -> dict[tuple[str, str, int], Measurement]:
    return {(m.case, m.impl, m.threads): m for m in record.measurements}


def changes(old: Record, new: Record, threshold: float) -> list[Change]:
    """One for each measurement that was made before, or that is wrong now."""
    before, after = _by_key(old), _by_key(new)
    pairs = [
        [run.get(key, Measurement(*key, status=MISSING)) for run in (before, after)]
        for key in before | after
    ]
    return [
        _judge(a, b, threshold)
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


def as_text(found: list[Change]) -> str:
    rows = []
    for before, after, change, verdict in found:
        times = [duration(m.seconds) if m.status == OK else m.status for m in (before, after)]
        ratios = (change.short, change.range) if change else ("", "")
        rows.append([before.case, before.impl, before.threads, *times, *ratios, verdict])
    return table(
        rows,
        ["Case", "Version", "Threads", "Before", "After", "Ratio", "95% interval", "Verdict"],
        2,
    )
