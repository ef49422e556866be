"""All points within a distance of each query.

Kernels cannot allocate. So a task that runs out of room goes on counting, and is run again with
the room that it needs, once all counts together are known to fit in memory.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array
from kernels.runtime.parallel import Progress, run_all, run_with_progress, split
from kernels.runtime.resources import spare_bytes
from kernels.search.collectors.collector import Collector
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.schedule import Source, Task, collect, schedule
from kernels.search.selection.ordering import SPARE, put_in_order

_LEAST_ROOM = 1 << 16
_PAIR_BYTES = 48  # twice three numbers: as found, and as trimmed or sorted
_SURELY_FITS = 1 << 20  # pairs


class Pairs(NamedTuple):
    """In no order."""

    queries: Array
    points: Array
    distances: Array

    def at(self, places: Array) -> tuple[Array, Array]:
        return self.queries[places], self.points[places]

    def without(self, queries: Array) -> Pairs:
        kept = ~np.isin(self.queries, queries)
        return Pairs(*(field[kept] for field in self))


class _Kept(NamedTuple):
    pairs: Pairs  # with scores for distances
    found: Array  # one number, which goes on past the room
    limit: float


@inline
def _accept(kept: _Kept, query: int, score: float, point: int) -> bool:
    pairs = kept.pairs
    at = np.uint64(min(kept.found[0], len(pairs.points) - 1))
    pairs.queries[at], pairs.points[at], pairs.distances[at] = query, point, score
    kept.found[0] += score <= kept.limit
    return score <= kept.limit


@inline
def _limit(kept: _Kept, query: int, effort: int) -> float:
    return kept.limit


class Radius(Collector):
    accept, limit = _accept, _limit

    def __init__(self, metric: Metric, limit: float, room: int) -> None:
        super().__init__(metric)
        pairs = Pairs(*(np.empty(room + 1, dtype) for dtype in (np.int64, np.int64, np.float64)))
        self.kept = _Kept(pairs, np.zeros(1, np.int64), limit)

    def finish(self) -> tuple[int, Pairs | None]:
        """How many pairs there are; and those, unless they overflowed."""
        count, (queries, points, scores) = int(self.kept.found[0]), self.kept.pairs
        if count >= len(points):
            return count, None
        distances = self.metric.report(scores[None, :count].copy())[0]
        return count, Pairs(queries[:count].copy(), points[:count].copy(), distances)


class Budget:
    """Counts the pairs of all tasks, and foresees from them how much room the next one needs."""

    def __init__(self, queries: int, radius: float) -> None:
        self._queries, self._radius = queries, radius
        self._counts: list[int] = []
        self._densest = 0.0

    @cached_property
    def _most(self) -> int:
        return spare_bytes() // _PAIR_BYTES

    def _fit(self, pairs: float) -> bool:
        return pairs <= _SURELY_FITS or pairs <= self._most

    def room_for(self, queries: int) -> int:
        is_hopeful = self._fit(self._densest * self._queries)
        return _LEAST_ROOM + is_hopeful * int(2 * self._densest * queries)

    def spend(self, pairs: int, queries: int) -> None:
        self._counts.append(pairs)
        self._densest = max(self._densest, pairs / queries)
        if not self._fit(total := sum(self._counts)):
            raise MemoryError(
                f"at least {total:,} pairs lie within a radius of {self._radius:g}, and memory "
                f"holds about {self._most:,}; take a smaller radius, or fewer queries at a time"
            )


def pairs_within(
    queries: Rows, sources: list[Source], metric: Metric, radius: float, progress: Progress
) -> list[Pairs]:
    """Every pair within `radius`, and perhaps a few that are just beyond it."""
    numbers, limit = np.arange(len(queries.values)), metric.score_within(radius)
    budget, tasks = Budget(len(numbers), radius), schedule(queries, sources, 0)

    def search(task: Task, room: int) -> tuple[int, Pairs | None]:
        count, pairs = collect(Radius(metric, limit, room), queries.part(task.rows), task).finish()
        return count, pairs and pairs._replace(queries=numbers[task.rows].take(pairs.queries))

    def attempt(task: Task) -> tuple[int, Pairs | None]:
        size = len(numbers[task.rows])
        count, pairs = search(task, budget.room_for(size))
        budget.spend(count, size)
        return count, pairs

    attempts = run_with_progress(attempt, tasks, progress)
    again = [(task, n) for task, (n, pairs) in zip(tasks, attempts, strict=True) if pairs is None]
    return [pairs for _, pairs in attempts + run_all(lambda job: search(*job), again) if pairs]


@kernel
def _place(pairs: Pairs, radius: float, ends: Array, distances: Array, indices: Array) -> None:
    """Append each pair within `radius` to its query's run; with no `indices`, only count them."""
    for pair in range(len(pairs.points)):
        query = np.uint64(pairs.queries[pair])
        if pairs.distances[pair] <= radius:
            if len(indices):
                at = np.uint64(ends[query])
                distances[at], indices[at] = pairs.distances[pair], pairs.points[pair]
            ends[query] += 1


@kernel
def _sort_runs(distances: Array, indices: Array, offsets: Array) -> None:
    for query in range(len(offsets) - 1):
        first, count = offsets[query], offsets[query + 1] - offsets[query]
        put_in_order(distances[first:], indices[first:], count, 0, count)


def by_query(
    found: list[Pairs], count: int, radius: float, dtype: type
) -> tuple[Array, Array, Array]:
    """The distances, indices and offsets of the pairs within `radius`."""
    found = [pairs._replace(distances=pairs.distances.astype(float, copy=False)) for pairs in found]
    offsets = np.zeros(count + 1, np.int64)
    for pairs in found:
        _place(pairs, radius, offsets[1:], np.empty(0), offsets[:0])
    total, ends = int(offsets.cumsum(out=offsets)[-1]), offsets[:-1].copy()
    distances, indices = np.empty(total + SPARE), np.empty(total + SPARE, np.int64)
    for pairs in found:
        _place(pairs, radius, ends, distances, indices)
    shares = split(count, 20 + 40 * total / max(1, count))
    run_all(
        lambda rows: _sort_runs(distances, indices, offsets[rows.start : rows.stop + 1]), shares
    )
    return distances[:total].astype(dtype, copy=False), indices[:total], offsets
