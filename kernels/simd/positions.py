"""Listing the set bits of a mask without a branch per bit."""

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import Array
from kernels.simd.memory import load, store, zeros

_BITS = np.unpackbits(np.arange(256, dtype=np.uint8)[:, None], axis=1, bitorder="little")
_POSITIONS = np.argsort(1 - _BITS, axis=1, kind="stable").astype(np.uint32)
_COUNTS = _BITS.sum(axis=1, dtype=np.uint8)


@inline
def append_positions(lists: Array, row: int, count: int, first: int, mask: int, bits: int) -> int:
    """Append `first + i` to a uint32 list for each set bit i, and return its new length.

    The list needs eight spare entries.
    """
    eight = zeros(lists, 1, 8)
    for shift in range(0, bits, 8):
        byte = np.uint8(mask >> shift)
        store(lists, (row, count), load(_POSITIONS, (byte, 0), eight) + (first + shift))
        count += _COUNTS[byte]
    return count
