"""Telling how a search would be done, and why."""

from dataclasses import dataclass

from numpy.typing import ArrayLike

from kernels.search.arguments import given_points
from kernels.search.bits import Bits
from kernels.search.functions import posed
from kernels.search.index import Index
from kernels.search.selection.shortlist import check_k


@dataclass(frozen=True)
class Explanation:
    strategy: str  # the one that is taken
    estimates: dict[str, float]  # the cost model's seconds for each that was open, least first
    findings: tuple[str, ...]  # about the data

    def __str__(self) -> str:
        rows = (f"  {name:<12} {1e3 * time:>12,.2f} ms" for name, time in self.estimates.items())
        findings = (f"  {finding}" for finding in self.findings)
        return "\n".join([f"strategy: {self.strategy}", *findings, "estimates:", *rows])


def explain(
    queries: ArrayLike | Bits,
    points: ArrayLike | Bits | Index,
    k: int | None = None,
    metric: str = "euclidean",
) -> Explanation:
    """The strategy that `knn` would take or, without `k`, that `radius_search` would.

    `points` may be an `Index`, which has its own metric; then this is about its first and largest
    segment. Estimates are for the machine that the cost model was fitted on, so only compare them.
    """
    if isinstance(points, Index):
        count, (asked, segments, space, _) = len(points), points._posed(queries, None)
    else:
        given = given_points(points, None)
        count, (asked, segments, space) = len(given), posed(queries, given, metric, None)
    wanted = check_k(1 if k is None else k, count, "points") * (k is not None)
    segment = segments[0].suiting(asked, space)
    choice = segment.choice(asked, wanted)
    estimates = sorted(segment.estimates(choice).items(), key=lambda entry: entry[1])
    distinct = len(choice.labels.starts) - 1
    findings = (
        f"{distinct:,} distinct points are searched for all their copies" * (distinct > 0),
        choice.plan.finding,
        f"the index has {len(segments)} segments" * (len(segments) > 1),
    )
    return Explanation(
        choice.plan.strategy.name,
        {plan.strategy.name: seconds for plan, seconds in estimates},
        tuple(filter(None, findings)),
    )
