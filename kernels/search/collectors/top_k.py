"""The k nearest points of each query."""

from functools import cached_property

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array
from kernels.runtime.parallel import Progress, run_with_progress
from kernels.search.collectors.collector import FINISH, GUESS, PEEK, Collector
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.schedule import Source, Task, collect, schedule
from kernels.search.selection.ordering import SHORT, put_in_order
from kernels.search.selection.shortlist import Shortlist, add, cut_back, new_shortlist

type Ranking = tuple[Array, Array]  # scores and indices; NaN scores fill rows that lack k points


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
    elif count >= k:
        cut_back(best, query)
    elif count and GUESS <= effort <= PEEK:
        put_in_order(best.values[query], best.indices[query], count, count - 1, count)
        best.limits[query] = best.values[query, count - 1]
    if effort == PEEK:  # just above, so that they pass when they come again
        best.counts[query], best.limits[query] = 0, np.nextafter(best.limits[query], np.inf)
    return best.limits[query]


@kernel
def _copy_best(best: Ranking, out: Ranking, rows: Array, k: int) -> None:
    """NumPy is slow to copy short rows."""
    for query in range(len(rows)):
        row = np.uint64(rows[query])
        for place in range(k):
            out[0][row, place], out[1][row, place] = best[0][query, place], best[1][query, place]


class TopK(Collector):
    accept, limit = _accept, _limit

    def __init__(self, metric: Metric, count: int, k: int, ceilings: Array | None) -> None:
        super().__init__(metric)
        self.k, self._count = k, count
        self._rankings: list[Ranking] = []
        if ceilings is not None:
            # Just above, since the points that set them may come later, and so lose ties.
            self.kept.limits[:], self._has_ceilings = np.nextafter(ceilings, np.inf), True

    @cached_property
    def kept(self) -> Shortlist:
        return new_shortlist(self._count, self.k, np.float64, max(5 * self.k // 2, SHORT // 2))

    def merge(self, scores: Array, rows: Array) -> None:
        first, members = self.labels.first, self.labels.members
        points = members.take(rows) if len(members) else rows
        self._rankings.append((scores, points + first if first else points))

    def search(self, queries: Rows, task: Task) -> TopK:
        """A query that a guessed limit has left short of k points is searched again, without."""
        self.may_guess = True
        collect(self, queries, task)
        if self.has_guessed and len(short := np.flatnonzero(self.kept.counts < self.k)):
            again = collect(TopK(self.metric, len(short), self.k, None), queries.part(short), task)
            again.finish_into(self.kept[:2], short)
        return self

    def finish(self) -> Ranking:
        if "kept" in vars(self):  # it is made only for a strategy that does not rank by itself
            self._rankings.append(own := blank_ranking(self._count, self.k))
            _copy_best(self.kept[:2], own, np.arange(self._count), self.k)
        return merged(self._rankings, self.k)

    def finish_into(self, out: Ranking, rows: slice | Array) -> None:
        rows = np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows
        _copy_best(self.finish() if self._rankings else self.kept[:2], out, rows, self.k)


def blank_ranking(count: int, k: int) -> Ranking:
    return np.empty((count, k)), np.empty((count, k), np.int64)


def merged(rankings: list[Ranking], k: int) -> Ranking:
    """Rankings of earlier points come first, so a stable sort keeps ties in order."""
    if len(rankings) == 1:
        return rankings[0]
    scores, indices = (np.concatenate(parts, axis=1) for parts in zip(*rankings, strict=True))
    places = scores.argsort(kind="stable")[:, :k]
    places += np.arange(0, scores.size, scores.shape[1])[:, None]
    return scores.take(places), indices.take(places)


def nearest(
    queries: Rows,
    sources: list[Source],
    metric: Metric,
    k: int,
    progress: Progress = None,
    ceilings: Array | None = None,
) -> Ranking:
    """The scores and indices of each query's k nearest. Those above its ceiling may be left out."""
    count, tasks = len(queries.values), schedule(queries, sources, k)

    def run(task: Task) -> TopK:
        block, own = queries.part(task.rows), None if ceilings is None else ceilings[task.rows]
        return TopK(metric, len(block.values), k, own).search(block, task)

    if tasks and tasks[0].rows is tasks[-1].rows:  # all have every query, and a share of points
        return merged(run_with_progress(lambda task: run(task).finish(), tasks, progress), k)
    out = blank_ranking(count, k)
    run_with_progress(lambda task: run(task).finish_into(out, task.rows), tasks, progress)
    return out
