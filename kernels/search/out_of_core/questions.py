"""A search in three steps, whose end is the same to the last bit as that of one whole search."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernels.runtime.arrays import Array
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import Progress
from kernels.search import answers
from kernels.search.arguments import given_rows, posed
from kernels.search.bits import Bits
from kernels.search.collectors.radius import Budget, Pairs, by_query
from kernels.search.collectors.top_k import Ranking, merged
from kernels.search.data import Space
from kernels.search.extended import SAFE_SCORE
from kernels.search.rows import Rows
from kernels.search.segments import Segment


class Question(ABC):
    """It holds no points and nothing compiled, so it can be sent to other processes."""

    k = 1  # about how many points a block gives for each query

    def __init__(self, queries: Any, points: Any, metric: str, strategy: str | None) -> None:
        self.queries = given_rows("queries", queries, strategy)
        self._metric, self._strategy = metric, strategy
        dtype = bool if isinstance(points, Bits) else points.dtype
        self._no_points = given_rows("points", np.empty((0, points.shape[1]), dtype))
        self._space().rows("queries", self.queries)  # their faults are no block's

    def _space(self) -> Space:
        return Space.of(self._metric, self._no_points).including("queries", self.queries)

    def search(self, block: Any, first: int, progress: Progress = None) -> Any:
        """The part of the answer that lies in `block`, whose rows start at point `first`."""
        try:
            given = given_rows("points", block, self._strategy)
            asked, segments, space = posed(self.queries, given, self._metric, self._strategy, first)
            return self._search(asked, segments, space, progress)
        except InputError as error:
            raise InputError(f"counting from row {first:,} of the points: {error}") from None

    @abstractmethod
    def _search(
        self, asked: Rows, segments: Sequence[Segment], space: Space, progress: Progress
    ) -> Any: ...

    @abstractmethod
    def merge(self, parts: list[Any]) -> Any:
        """One part from several, which are in the order of their points."""

    @abstractmethod
    def finish(self, whole: Any) -> tuple[Array, ...]: ...


class _Met(NamedTuple):
    firsts: frozenset[int]  # of the blocks
    best: Array  # their lowest scores for each query


class Nearest(Question):
    """Parts hold scores, since two of those may be reported as one distance.

    It remembers the best scores of whatever blocks it has met, so that later ones start from low
    limits. That changes their parts, but not the merged answer.
    """

    def __init__(
        self, queries: Any, points: Any, metric: str, strategy: str | None, k: int
    ) -> None:
        super().__init__(queries, points, metric, strategy)
        self.k = k
        self._met = _Met(frozenset(), np.empty((len(self.queries), 0)))

    def _search(
        self, asked: Rows, segments: Sequence[Segment], space: Space, progress: Progress
    ) -> Ranking:
        (segment,), best = segments, self._met.best
        ceilings = best[:, -1] if best.shape[1] == self.k else None
        # Extended rows score tiny squares on a scale of their own, and any block may be extended.
        is_squared = space.on_numbers.can_underflow and not space.bits
        if is_squared and ceilings is not None:
            ceilings = np.maximum(ceilings, SAFE_SCORE)
        k = min(self.k, segment.count)
        scores, indices, _ = answers.best_scores(
            asked, segments, space, k, None, progress, ceilings
        )
        if is_squared:
            scores[scores == 0] = -np.inf
        self._remember(segment.first, scores)
        return scores, indices

    def _remember(self, first: int, scores: Array) -> None:
        """A block must not count twice. One that a race among threads drops only costs time."""
        firsts, best = self._met
        if first not in firsts:
            best = np.sort(np.hstack([best, np.fmin(scores, np.inf)]))[:, : self.k]
            self._met = _Met(firsts | {first}, best)

    def merge(self, parts: list[Ranking]) -> Ranking:
        return merged(parts, self.k)

    def finish(self, whole: Ranking) -> tuple[Array, Array]:
        metric = self._space().metric
        return (metric.extended or metric).report(whole[0]), whole[1]


class Within(Question):
    def __init__(
        self, queries: Any, points: Any, metric: str, strategy: str | None, radius: float
    ) -> None:
        super().__init__(queries, points, metric, strategy)
        self._radius = radius

    def _search(
        self, asked: Rows, segments: Sequence[Segment], space: Space, progress: Progress
    ) -> list[Pairs]:
        return answers.near_pairs(asked, segments, space, self._radius, None, progress)

    def merge(self, parts: list[list[Pairs]]) -> list[Pairs]:
        found, count = [pairs for part in parts for pairs in part], max(1, len(self.queries))
        Budget(count, self._radius).spend(sum(len(pairs.points) for pairs in found), count)
        return found

    def finish(self, whole: list[Pairs]) -> tuple[Array, Array, Array]:
        return by_query(whole, len(self.queries), self._radius, self._space().distance_type)
