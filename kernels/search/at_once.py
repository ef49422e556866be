"""A search so small that planning and collecting would outlast it is one call of one kernel."""

from functools import cache
from typing import Any

import numpy as np

from kernels.jit import brief_kernel, inline
from kernels.runtime.arrays import Array
from kernels.runtime.finite import all_within
from kernels.search.collectors.rescoring import SUSPECT, own_distance
from kernels.search.extended import SAFE_SCORE
from kernels.search.metrics import Metric
from kernels.search.rows import NARROW, Rows
from kernels.simd.memory import item_bytes, matrix_at

_MOST_NANOSECONDS = 40_000


@inline
def _are_ordinary(values: Array) -> bool:
    return all_within(matrix_at(values, (0, 0), 1, values.size)[0], SUSPECT)


@inline
def _has_underflowed(score: float, a: Array, b: Array) -> bool:
    differ = False
    for column in range(len(a) if item_bytes(a) == 8 and abs(score) < SAFE_SCORE else 0):
        differ |= a[column] != b[column]
    return differ


@cache
def _ranker(distance: Any, of_floats: bool) -> Any:
    @brief_kernel
    def rank(queries: Rows, points: Rows, scores: Array, indices: Array) -> bool:
        """False tells of a fault or an extreme, which is left to the whole search."""
        if of_floats and not (_are_ordinary(queries.values) and _are_ordinary(points.values)):
            return False
        for query in range(len(scores)):
            best, rows = scores[query], indices[query]
            for point in range(len(points.values)):
                score, place = distance(queries, query, points, point), min(point, len(best))
                if place == len(best) and score >= best[-1]:
                    continue
                if _has_underflowed(score, queries.values[query], points.values[point]):
                    return False
                place = min(place, len(best) - 1)
                while place and score < best[place - 1]:
                    best[place], rows[place], place = best[place - 1], rows[place - 1], place - 1
                best[place], rows[place] = score, point
        return True

    return rank


def nearest_at_once(
    queries: Rows, points: Rows, metric: Metric, k: int
) -> tuple[Array, Array] | None:
    """Scores and indices, of rows that need not be checked. None if it takes a whole search."""
    (count, width), dtype = queries.values.shape, points.values.dtype
    of_floats = dtype.kind == "f"
    pair = 4 + k / 4 + width / (2 if of_floats and width <= NARROW else 6)
    if count * len(points.values) * pair > _MOST_NANOSECONDS or queries.values.dtype != dtype:
        return None
    rank = _ranker(own_distance(metric, points), of_floats)
    found = np.empty((count, k)), np.empty((count, k), np.int64)
    return found if rank(queries, points, *found) else None
