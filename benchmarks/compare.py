"""Setting one run against another."""

import statistics
from typing import NamedTuple

from benchmarks.ratios import Ratio, ratio
from benchmarks.record import OK, SKIPPED, Measurement, Record
from experiments.runner.report import table
from experiments.runner.timing import duration


class Change(NamedTuple):
    before: Measurement
    after: Measurement
    ratio: Ratio | None
    verdict: str

    @property
    def is_regression(self) -> bool:
        return self.verdict in ("SLOWER", "BROKEN")


def _judge(before: Measurement, after: Measurement, threshold: float) -> Change:
    if before.status != OK or after.status != OK:
        broken = before.status == OK and after.status != SKIPPED
        return Change(
            before, after, None, "BROKEN" if broken else f"{before.status}, then {after.status}"
        )
    if before.workload != after.workload:
        return Change(before, after, None, "workload differs")
    change = ratio(after, before)
    if not change.interval:
        return Change(before, after, change, "too few rounds")
    # Noise only ever adds time, so a real change moves the fastest call too. And it is more than
    # the machine itself changed, as a fixed loop shows that was timed between the rounds.
    fastest = min(map(min, after.rounds)) / min(map(min, before.rounds))
    drift = statistics.median(before.control or [1]) / statistics.median(after.control or [1])
    signs = change.value, fastest, change.value / (drift if before.control and after.control else 1)
    if change.interval[0] > 1 and min(signs) > 1 + threshold:
        return Change(before, after, change, "SLOWER")
    if change.interval[1] < 1 and max(signs) < 1 / (1 + threshold):
        return Change(before, after, change, "faster")
    return Change(before, after, change, "within noise")


def _by_key(record: Record) -> dict[tuple[str, str, int], Measurement]:
    return {(m.case, m.impl, m.threads): m for m in record.measurements}


def changes(old: Record, new: Record, threshold: float) -> list[Change]:
    before, after = _by_key(old), _by_key(new)
    pairs = [(before[key], after[key]) for key in before if key in after]
    return [_judge(a, b, threshold) for a, b in pairs if {a.status, b.status} != {SKIPPED}]


def warnings(old: Record, new: Record) -> list[str]:
    found = []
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
    if lonely := _by_key(old).keys() ^ _by_key(new).keys():
        found.append(f"{len(lonely)} measurements are in only one of the files.")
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
