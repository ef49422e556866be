"""Telling how a search would be done, and why."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from kernels.runtime.arrays import one_of
from kernels.runtime.errors import InputError
from kernels.search.answers import is_for_one_call
from kernels.search.arguments import given_rows, posed
from kernels.search.bits import Bits
from kernels.search.data import check_rows
from kernels.search.index import Index
from kernels.search.metrics import metric_name
from kernels.search.selection.shortlist import check_k
from kernels.search.strategies.exhaustive import Exhaustive


@dataclass(frozen=True)
class Explanation:
    strategy: str  # the one that is taken
    estimates: dict[str, float]  # the cost model's seconds for each that was open, least first
    findings: tuple[str, ...]  # about the data

    def __str__(self) -> str:
        rows = (f"  {name:<16} {1e3 * time:>12,.2f} ms" for name, time in self.estimates.items())
        findings = (f"  {finding}" for finding in self.findings)
        return "\n".join([f"strategy: {self.strategy}", *findings, "estimates:", *rows])


def explain(
    queries: ArrayLike | Bits,
    points: ArrayLike | Bits | Index,
    k: int | None = None,
    metric: str | None = None,
) -> Explanation:
    """The strategy that `knn` would take or, without `k`, that `radius_search` would.

    `metric` is "euclidean" by default. `points` may be an `Index`, which has its own; then this is
    about its first and largest segment. Estimates are for the machine that the cost model was
    fitted on, so only compare them.
    """
    if isinstance(points, Index):
        one_of("metric, for this index,", metric_name(metric or points.metric), [points.metric])
        asked, segments, space, _ = points._posed(queries, None)
    else:
        given = given_rows("points", points)
        asked, segments, space = posed(queries, given, metric or "euclidean", None)
    if not segments:
        raise InputError("there are no points, so there is no search to explain")
    wanted = 0 if k is None else check_k(k, sum(segment.count for segment in segments), "points")
    segment = segments[0].suiting(asked, space)
    check_rows("points", segment.points)
    choice = segment.choice(asked, wanted)
    estimates = sorted(segment.estimates(choice).items(), key=lambda entry: entry[1])
    seconds = {plan.strategy.name: time for plan, time in estimates}
    if wanted and is_for_one_call(asked, segments, space, wanted):
        return Explanation(Exhaustive.name, seconds, ("it is too small to repay any planning",))
    distinct = len(choice.labels.starts) - 1
    findings = (
        f"{distinct:,} distinct points are searched for all their copies" * (distinct > 0),
        choice.plan.finding,
        f"the index has {len(segments)} segments" * (len(segments) > 1),
    )
    return Explanation(choice.plan.strategy.name, seconds, tuple(filter(None, findings)))
