"""The one top-k: per row, a binary heap of (value, index) with the worst on top."""

import numpy as np
from numpy.typing import ArrayLike

from kernels.arrays import Array, as_matrix, frozen, refuse_entries, whole_number
from kernels.jit import helper, inline, kernel
from kernels.parallel import run_all, split
from kernels.simd.arithmetic import lane_bits, lowest_bit
from kernels.simd.memory import load_some, zeros

NOBODY = np.iinfo(np.int64).max
_LANES = 32


def empty_heaps(rows: int, k: int) -> tuple[Array, Array]:
    return np.full((rows, k), np.inf), np.full((rows, k), NOBODY)


@inline
def _before(value: float, index: int, other_value: float, other_index: int) -> bool:
    return (value < other_value) | ((value == other_value) & (index < other_index))


@inline
def _sink(values: Array, indices: Array, row: int, size: int, value: float, index: int) -> None:
    """Replace the top of the heap in the first `size` slots."""
    slot, one = np.uint64(0), np.uint64(1)
    heap, owners, end = values[np.uint64(row)], indices[np.uint64(row)], np.uint64(size)
    while slot + slot + one < end:
        left = slot + slot + one
        right = min(left + one, end - one)
        child = left + np.uint64(_before(heap[left], owners[left], heap[right], owners[right]))
        if not _before(value, index, heap[child], owners[child]):
            break
        heap[slot], owners[slot] = heap[child], owners[child]
        slot = child
    heap[slot], owners[slot] = value, index


@inline
def offer(values: Array, indices: Array, row: int, value: float, index: int) -> bool:
    """Keep (value, index) if it beats the worst of the row; tell whether it did."""
    better = _before(value, index, values[row, 0], indices[row, 0])
    if better:
        _sink(values, indices, row, values.shape[1], value, index)
    return better


@helper
def sort_heap(values: Array, indices: Array, row: int) -> None:
    for size in range(values.shape[1] - 1, 0, -1):
        value, index = values[row, size], indices[row, size]
        values[row, size], indices[row, size] = values[row, 0], indices[row, 0]
        _sink(values, indices, row, size, value, index)


@kernel
def sort_heaps(values: Array, indices: Array) -> None:
    for row in range(len(values)):
        sort_heap(values, indices, row)


@kernel
def _smallest(matrix: Array, values: Array, indices: Array) -> bool:
    """Offer every entry to its row's heap; stop with False at a NaN."""
    like = zeros(matrix, 1, _LANES)
    for row in range(len(matrix)):
        for start in range(0, matrix.shape[1], _LANES):
            count = min(_LANES, matrix.shape[1] - start)
            hits = (1 << count) - 1
            if indices[row, 0] != NOBODY:
                hits &= ~lane_bits(load_some(matrix, (row, start), count, like) >= values[row, 0])
            while hits:
                column = start + lowest_bit(hits)
                hits &= hits - 1
                if matrix[row, column] != matrix[row, column]:
                    return False
                offer(values, indices, row, matrix[row, column], column)
        sort_heap(values, indices, row)
    return True


def check_k(k: int, available: int, what: str) -> int:
    if whole_number("k", k) > available:
        raise ValueError(f"k={k} is more than the {available} {what}")
    return int(k)


def top_k(matrix: ArrayLike, k: int) -> tuple[Array, Array]:
    """The `k` smallest values of each row and their columns, ordered by value, then column."""
    given = as_matrix("matrix", matrix)
    k = check_k(k, given.shape[1], "columns")
    stand_ins = {"b1": np.uint8, "f2": np.float32, "f16": np.float64}
    entries = frozen(given, stand_ins.get(given.dtype.str[1:]))
    largest = np.inf if entries.dtype.kind == "f" else np.iinfo(entries.dtype).max
    values = np.full((len(entries), k), largest, entries.dtype)
    indices = np.full(values.shape, NOBODY)

    def select(rows: slice) -> None:
        if not _smallest(entries[rows], values[rows], indices[rows]):
            refuse_entries("matrix", entries, np.isnan(entries), "hold no NaN")

    run_all(select, split(len(entries), entries.shape[1] / 2 + 100 * k))
    return values.astype(given.dtype.newbyteorder("="), copy=False), indices
