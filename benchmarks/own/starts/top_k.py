"""Top-k: the columns of the `case.k` least entries in each row of `case.values`, least first."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


@numba.njit(parallel=True)
def least(values: np.ndarray, k: int) -> np.ndarray:
    columns = np.empty((len(values), k), np.int64)
    for row in numba.prange(len(values)):
        columns[row] = np.argsort(values[row])[:k]
    return columns


def prepare_top_k(case: Any) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    return lambda: least(case.values, case.k)
