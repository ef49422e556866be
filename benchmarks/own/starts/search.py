"""Search: the indices of the `case.k` nearest `case.points` to each of `case.queries`.

They have the shape (queries, k), nearest first. Ties may come in any order.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


@numba.njit(fastmath=True)
def squared_distance(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for column in range(len(a)):
        total += (np.float64(a[column]) - b[column]) ** 2
    return total


@numba.njit(parallel=True)
def nearest(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    indices = np.empty((len(queries), k), np.int64)
    for i in numba.prange(len(queries)):
        distances = np.empty(len(points))
        for j in range(len(points)):
            distances[j] = squared_distance(queries[i], points[j])
        indices[i] = np.argsort(distances)[:k]
    return indices


def prepare_search(case: Any) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed. Build an index here only if `case.indexed`."""
    if case.metric not in ("euclidean", "hamming"):  # bits come as bytes of 0 and 1
        raise NotImplementedError(f"has no {case.metric} metric")
    return lambda: nearest(case.queries, case.points, case.k)
