"""Vote: the most frequent label in each row. Labels count from 0. Any of a tie will do."""

from collections.abc import Callable

import numba
import numpy as np


@numba.njit
def winners(labels: np.ndarray) -> np.ndarray:
    found = np.empty(len(labels), np.int64)
    for row in range(len(labels)):
        found[row] = np.bincount(labels[row]).argmax()
    return found


def prepare_vote(labels: np.ndarray) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    return lambda: winners(labels)
