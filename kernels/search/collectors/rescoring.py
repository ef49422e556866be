"""Exact scores for candidates whose scores were rough, or absent."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import CACHE_LINE, Array
from kernels.runtime.callbacks import Callback, bind
from kernels.search.casting import Cast
from kernels.search.data import sums_in_int32
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.selection.shortlist import Shortlist
from kernels.simd.memory import item_bytes, prefetch

# A pair that NaN, infinity or an entry out of range has spoilt scores beyond this, or NaN.
SUSPECT = 1e30
_AHEAD_BYTES = 4096  # of rows that are fetched before their turn
_CACHED_BYTES = 1 << 17  # of points, which need no fetching


class _State(NamedTuple):
    queries: Rows
    given: Rows  # as in `Cast`
    points: Rows
    scores: Array
    rows: Array
    suspect: Array  # two flags: some score was suspect; some score was NaN
    ahead: int  # rows


@cache
def _rescorer(own_distance: Any, given_distance: Any) -> Any:
    @inline
    def rescore(state: _State, query: int, count: int) -> None:
        """Replace the first `count` scores in a query's list."""
        points, values, rows = state.points, state.points.values, state.rows[query]
        ahead, fetched = state.ahead, min(values.shape[1], _AHEAD_BYTES // item_bytes(values))
        for hit in range(-ahead, count):
            if ahead and hit + ahead < count:
                for column in range(0, fetched, CACHE_LINE // item_bytes(values)):
                    prefetch(values, (rows[np.uint64(hit + ahead)], column))
            if hit < 0:
                continue
            if given_distance is not None and len(state.given.values):
                score = given_distance(state.given, query, points, rows[hit])
            else:
                score = own_distance(state.queries, query, points, rows[hit])
            if not abs(score) < SUSPECT:
                state.suspect[0] = True
                if score != score:
                    state.suspect[1], score = True, np.inf
            state.scores[query, hit] = score

    return rescore


def own_distance(metric: Metric, points: Rows) -> Any:
    """For queries in the dtype of the points."""
    is_whole = sums_in_int32(points.values.dtype, points.values.shape[1])
    return metric.byte_distance if is_whole else metric.distance


def rescorer(
    queries: Cast, points: Rows, metric: Metric, lists: Shortlist, suspect: Array
) -> Callback:
    """A callback `(query, count)`. It alone depends on both the metric and the points' dtype."""
    values = points.values
    given = metric.distance if metric.is_tuned and values.dtype != np.int32 else None
    ahead = min(8, 1 + _AHEAD_BYTES // values.strides[0]) if values.nbytes > _CACHED_BYTES else 0
    state = _State(queries.rows, queries.given, points, lists.values, lists.indices, suspect, ahead)
    return bind(_rescorer(own_distance(metric, points), given), state)
