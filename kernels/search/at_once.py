"""A search so small that planning and collecting would outlast it is one call of one kernel."""

from functools import cache
from typing import Any

import numpy as np

from kernels.jit import brief_kernel, inline
from kernels.runtime.arrays import Array, frozen
from kernels.runtime.finite import all_within
from kernels.search.collectors.rescoring import SUSPECT
from kernels.search.collectors.top_k import Ranking, blank_ranking
from kernels.search.extended import SAFE_SCORE
from kernels.search.metrics import Metric
from kernels.search.rows import NARROW, Rows
from kernels.simd.memory import matrix_at

_MOST_NANOSECONDS = 40_000


@inline
def _are_ordinary(values: Array) -> bool:
    return all_within(matrix_at(values, (0, 0), 1, values.size)[0], SUSPECT)


@inline
def _has_underflowed(score: float, a: Array, b: Array) -> bool:
    differ = False
    for column in range(len(a) if abs(score) < SAFE_SCORE else 0):
        differ |= a[column] != b[column]
    return differ


@cache
def _ranker(distance: Any, can_underflow: bool, of_bits: bool, of_floats: bool) -> Any:
    @brief_kernel
    def rank(queries: Rows, points: Rows, scores: Array, indices: Array) -> bool:
        """False tells of a fault or an extreme, which is left to the whole search."""
        if not (of_bits or _are_ordinary(queries.values)):
            return False
        if of_floats and not _are_ordinary(points.values):
            return False
        for query in range(len(scores)):
            best, rows = scores[query], indices[query]
            for point in range(len(points.values)):
                score, place = distance(queries, query, points, point), min(point, len(best))
                if place == len(best) and score >= best[-1]:
                    continue
                if can_underflow and _has_underflowed(
                    score, queries.values[query], points.values[point]
                ):
                    return False
                place = min(place, len(best) - 1)
                while place and score < best[place - 1]:
                    best[place], rows[place], place = best[place - 1], rows[place - 1], place - 1
                best[place], rows[place] = score, point
        return True

    return rank


def is_tiny(queries: Rows, points: Rows, metric: Metric, k: int) -> bool:
    count, width = points.values.shape
    pair = 4 + k / 4 + width / (2 if width <= NARROW else 6)
    return len(queries.values) * count * pair <= _MOST_NANOSECONDS and metric.is_tuned


def nearest_at_once(queries: Rows, points: Rows, metric: Metric, k: int) -> Ranking | None:
    """The rows need not have been checked. None if it takes a whole search after all."""
    of_floats = points.values.dtype.kind == "f"
    if not metric.needs_bits and queries.values.dtype.char != "d":  # so that one kernel serves all
        queries = Rows(frozen(queries.values, np.float64), *queries[1:])
    rank = _ranker(metric.distance, metric.can_underflow, metric.needs_bits, of_floats)
    found = blank_ranking(len(queries.values), k)
    return found if rank(queries, points, *found) else None
