"""Jaccard: the `case.k` nearest `case.points` to each query. Rows are packed as by `np.packbits`.

The answer holds their indices, in the shape (queries, k), nearest first.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

ONES = np.bitwise_count(np.arange(256)).astype(np.int64)


@numba.njit(parallel=True)
def nearest(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    indices = np.empty((len(queries), k), np.int64)
    for i in numba.prange(len(queries)):
        distances = np.empty(len(points))
        for j in range(len(points)):
            differing = either = 0
            for byte in range(points.shape[1]):
                differing += ONES[queries[i, byte] ^ points[j, byte]]
                either += ONES[queries[i, byte] | points[j, byte]]
            distances[j] = differing / max(either, 1)
        indices[i] = np.argsort(distances)[:k]
    return indices


def prepare_jaccard(case: Any) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    return lambda: nearest(case.queries, case.points, case.k)
