"""Radius search: all of `case.search.points` within `case.radius` of each query.

The answer is indices and offsets. Those of query i are `indices[offsets[i] : offsets[i + 1]]`, in
any order. The distance is Euclidean.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


@numba.njit(fastmath=True)
def within(queries: np.ndarray, points: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    indices, offsets = [], [0]
    for query in queries:
        for j in range(len(points)):
            if np.square(query - points[j]).sum() <= radius**2:
                indices.append(j)
        offsets.append(len(indices))
    return np.array(indices), np.array(offsets)


def prepare_radius_search(case: Any) -> Callable[[], tuple[np.ndarray, np.ndarray]]:
    """Only the call that this returns is timed."""
    return lambda: within(case.search.queries, case.search.points, case.radius)
