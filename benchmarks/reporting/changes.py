"""The report on a comparison: the verdict first, and what needs no look last."""

from collections import Counter
from collections.abc import Iterator

from benchmarks import compare
from benchmarks.compare import Change
from benchmarks.record import FAILED, OK, WRONG, Record
from benchmarks.reporting.text import Part, Table
from benchmarks.stability import UNSTABLE, instability
from experiments.runner.timing import duration

_HEADERS = ["Case", "Version", "Threads", "Before", "After", "Ratio", "95% interval", "Verdict"]


def _cells(change: Change) -> list[str]:
    before, after, found, verdict = change
    times = [duration(m.seconds) if m.status == OK else m.status for m in (before, after)]
    ratios = (found.short, found.range) if found else ("", "")
    return [before.case, before.impl, str(before.threads), *times, *ratios, verdict]


def _reasons(change: Change) -> Iterator[str]:
    for when, entry in (("before", change.before), ("after", change.after)):
        if entry.status in (WRONG, FAILED):
            yield f"{entry.impl} on {entry.case}, {when}: {entry.reason}"
        elif change.verdict == UNSTABLE and (reason := instability(entry)):
            yield f"{entry.impl} on {entry.case}, {when}: {reason}"


def report(old: Record, new: Record, found: list[Change]) -> Iterator[Part]:
    verdicts = Counter(change.verdict for change in found)
    yield [
        f"From {old.commit or 'an unknown commit'} to {new.commit or 'an unknown commit'}",
        f"Regressions: {sum(change.is_regression for change in found)}",
        f"Could not be compared: {sum(change.is_undecided for change in found)}"
        + f" ({verdicts[UNSTABLE]} {UNSTABLE})" * bool(verdicts[UNSTABLE]),
    ]
    notable = [change for change in found if change.verdict != compare.SAME]
    notable.sort(key=lambda change: (not change.is_regression, not change.is_undecided))
    yield Table(_HEADERS, list(map(_cells, notable)))
    same = [_cells(change) for change in found if change.verdict == compare.SAME]
    yield Table(_HEADERS, same, folded_as=f"{len(same)} {compare.SAME}")
    yield [reason for change in notable for reason in _reasons(change)]
    yield compare.warnings(old, new)
