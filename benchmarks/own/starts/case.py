"""A case of your own: inputs of several sizes, a reference, and any number of versions.

Each version is called with the inputs, and its answer must agree with the reference's.
"""

import numba
import numpy as np

SIZES = [10_000, 1_000_000]


def inputs(size: int) -> tuple[np.ndarray, np.ndarray]:
    """Seeded, since each version's process makes its own."""
    random = np.random.default_rng(0)
    return random.random(size), random.random(size)


def reference(a: np.ndarray, b: np.ndarray) -> float:
    return np.square(a - b).sum()


def multiply_adds(a: np.ndarray, b: np.ndarray) -> tuple[int, str]:
    """Optional, for the share of the peak: how many, and on float32, float64, bytes or bits."""
    return len(a), "float64"


def loop(a: np.ndarray, b: np.ndarray) -> float:
    total = 0.0
    for i in range(len(a)):
        total += (a[i] - b[i]) ** 2
    return total


VERSIONS = {
    "mine": numba.njit(loop, fastmath=True),
    "in order": numba.njit(loop),
    "numpy": reference,
}
