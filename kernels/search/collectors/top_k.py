"""The k nearest points of each query."""

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import Array
from kernels.runtime.lazy import lazy
from kernels.runtime.parallel import run_all
from kernels.search.collectors.collector import FINISH, SEED, Collector
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.schedule import Source, Task, collect, schedule
from kernels.search.selection.ordering import SHORT, put_in_order
from kernels.search.selection.shortlist import Shortlist, add, cut_back, new_shortlist

Ranking = tuple[Array, Array]  # scores and indices; NaN scores fill the rows that lack k points


@inline
def _accept(best: Shortlist, query: int, score: float, point: int) -> bool:
    add(best, query, score, point)
    if best.counts[query] <= best.room:
        return score <= best.limits[query]
    cut_back(best, query)
    return score < best.limits[query] or point <= best.indices[query, best.k - 1]


@inline
def _limit(best: Shortlist, query: int, effort: int) -> float:
    count, k = best.counts[query], best.k
    if effort == FINISH:
        put_in_order(best.values[query], best.indices[query], count, 0, k)
        for place in range(count, k):
            best.values[query, place] = np.nan
        if count >= k:
            best.counts[query], best.limits[query] = k, best.values[query, k - 1]
    else:
        cut_back(best, query)
    if effort == SEED:
        best.counts[query] = 0
    return best.limits[query]


class TopK(Collector):
    accept, limit = _accept, _limit

    def __init__(self, metric: Metric, count: int, k: int) -> None:
        super().__init__(metric)
        self.k, self._count = k, count
        self._rankings: list[Ranking] = []

    @lazy
    def kept(self) -> Shortlist:
        return new_shortlist(self._count, self.k, np.float64, max(5 * self.k // 2, SHORT - 1))

    def merge(self, scores: Array, rows: Array) -> None:
        first, members = self.labels.first, self.labels.members
        points = members.take(rows) if len(members) else rows
        self._rankings.append((scores, points + first if first else points))

    def finish(self) -> Ranking:
        if "kept" in vars(self):
            best = slice(self._count), slice(self.k)
            self._rankings.append((self.kept.values[best], self.kept.indices[best]))
        return _merged(self._rankings, self.k)


def _merged(rankings: list[Ranking], k: int) -> Ranking:
    """Rankings of earlier points come first, so a stable sort keeps ties in order."""
    if len(rankings) == 1:
        return rankings[0]
    scores, indices = (np.concatenate(parts, axis=1) for parts in zip(*rankings, strict=True))
    places = scores.argsort(kind="stable")[:, :k]
    places += np.arange(0, scores.size, scores.shape[1])[:, None]
    return scores.take(places), indices.take(places)


def nearest(queries: Rows, sources: list[Source], metric: Metric, k: int) -> Ranking:
    """The scores and indices of each query's k nearest."""
    count, tasks = len(queries.values), schedule(queries, sources, k)

    def rank(task: Task) -> Ranking:
        block = queries.part(task.rows)
        return collect(TopK(metric, len(block.values), k), block, task).finish()

    if tasks and tasks[0].rows is tasks[-1].rows and isinstance(tasks[0].rows, slice):
        scores, indices = _merged(run_all(rank, tasks), k)
        return np.ascontiguousarray(scores), np.ascontiguousarray(indices)
    scores, indices = np.empty((count, k)), np.empty((count, k), np.int64)

    def fill(task: Task) -> None:
        scores[task.rows], indices[task.rows] = rank(task)

    run_all(fill, tasks)
    return scores, indices
