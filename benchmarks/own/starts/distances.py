"""Distances: a matrix with a row for each of `case.queries`, and a column for each point."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


@numba.njit(parallel=True, fastmath=True)
def distances(queries: np.ndarray, points: np.ndarray, root: bool) -> np.ndarray:
    matrix = np.empty((len(queries), len(points)))
    for i in numba.prange(len(queries)):
        for j in range(len(points)):
            total = 0.0
            for column in range(points.shape[1]):
                total += (np.float64(queries[i, column]) - points[j, column]) ** 2
            matrix[i, j] = np.sqrt(total) if root else total
    return matrix


def prepare_distances(case: Any) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    if case.metric not in ("euclidean", "hamming"):  # bits come as bytes of 0 and 1
        raise NotImplementedError(f"has no {case.metric} metric")
    return lambda: distances(case.queries, case.points, case.metric == "euclidean")
