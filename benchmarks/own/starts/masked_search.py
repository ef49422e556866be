"""Masked search: the k nearest of `case.whole.points` that `case.mask` allows.

The answer holds their indices among all points, in the shape (queries, k), nearest first.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


@numba.njit(parallel=True)
def nearest(queries: np.ndarray, points: np.ndarray, mask: np.ndarray, k: int) -> np.ndarray:
    allowed, indices = np.flatnonzero(mask), np.empty((len(queries), k), np.int64)
    rows = points[allowed].astype(np.float64)
    for i in numba.prange(len(queries)):
        indices[i] = allowed[np.argsort(np.square(rows - queries[i]).sum(axis=1))[:k]]
    return indices


def prepare_masked_search(case: Any) -> Callable[[], np.ndarray]:
    """An index of all points may be built here. The mask belongs in the timed call."""
    return lambda: nearest(case.whole.queries, case.whole.points, case.mask, case.whole.k)
