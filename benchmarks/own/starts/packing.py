"""Packing: rows of zeros and ones as bytes, in the order of `np.packbits`."""

from collections.abc import Callable

import numba
import numpy as np


@numba.njit(parallel=True)
def pack(bits: np.ndarray) -> np.ndarray:
    packed = np.zeros((len(bits), (bits.shape[1] + 7) // 8), np.uint8)
    for row in numba.prange(len(bits)):
        for column in range(bits.shape[1]):
            packed[row, column >> 3] |= (bits[row, column] != 0) << (7 - (column & 7))
    return packed


def prepare_packing(bits: np.ndarray) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    return lambda: pack(bits)
