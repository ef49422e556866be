"""Partial sorting of (value, index) pairs, which compares a block of them at a time.

It is quicksort that skips the parts nobody asked for. Short parts are finished in registers: a
pair's place is the number of keys below its own. Indices differ, so no two pairs tie.
"""

from typing import Any

import numpy as np

from kernels.jit import helper, inline
from kernels.runtime.arrays import Array
from kernels.simd.arithmetic import (
    convert,
    count_bits,
    lane_bits,
    lowest_bit,
    min_of,
    minimum,
    reinterpret,
    row_maxima,
    row_minima,
    where,
)
from kernels.simd.block import Block
from kernels.simd.memory import full, load, scratch, store, zeros

SPARE = 32  # entries that are read, and ignored, after the last pair
SHORT = 32  # pairs that are sorted in registers
_LEADING_LANES, _FEW = 16, 10
_LANE_NUMBERS = np.arange(SHORT, dtype=np.int32)
_NOBODY = 2**63 - 1


@inline
def _before(value: float, index: int, other_value: float, other_index: int) -> bool:
    return (value < other_value) | ((value == other_value) & (index < other_index))


@helper
def _sort_by_counting(values: Array, indices: Array, low: int, high: int) -> None:
    """By keys of 32 bits, the lowest of which tell the lane. Insertion then mends near ties."""
    count, lanes = high - low, load(_LANE_NUMBERS, 0, zeros(values, 1, SHORT))
    old_values, old_indices = scratch(values, SHORT), scratch(indices, SHORT)
    store(old_values, 0, load(values, low, lanes))
    store(old_indices, 0, load(indices, low, lanes))
    bits = reinterpret(convert(load(values, low, lanes), np.float32))
    keys, each_key = (bits ^ (bits >> 31 & 0x7FFFFFFF)) & -SHORT | lanes, scratch(lanes, SHORT)
    store(each_key, 0, keys)
    for pair in range(count):
        place = np.uint64(low + count_bits(lane_bits(keys < each_key[pair]) & (1 << count) - 1))
        values[place], indices[place] = old_values[pair], old_indices[pair]
    for later in range(low + 1, high):
        at, one = np.uint64(later), np.uint64(1)
        value, index = values[at], indices[at]
        if value <= values[at - one]:
            while at > low and _before(value, index, values[at - one], indices[at - one]):
                values[at], indices[at], at = values[at - one], indices[at - one], at - one
            values[at], indices[at] = value, index


@inline
def _median_of_three(values: Array, indices: Array, low: int, high: int, seed: int) -> Any:
    """Of pairs at pseudo-random places, so that no natural order of the input is a bad one."""
    size = high - low
    a = np.uint64(low + ((seed & 0xFFFFF) * size >> 20))
    b = np.uint64(low + ((seed >> 20 & 0xFFFFF) * size >> 20))
    c = np.uint64(low + ((seed >> 40 & 0xFFFFF) * size >> 20))
    a_b = _before(values[a], indices[a], values[b], indices[b])
    b_c = _before(values[b], indices[b], values[c], indices[c])
    a_c = _before(values[a], indices[a], values[c], indices[c])
    return b if a_b == b_c else c if a_b == a_c else a


@inline
def _move_to_front(
    values: Array, indices: Array, low: int, high: int, value: Any, index: int
) -> int:
    """Move the pairs that come before (value, index) to `low` and on, and return where they end."""
    like, front = zeros(values, 1, SPARE), np.uint64(low)
    for at in range(low, high, SPARE):
        lanes = lane_bits(_before(load(values, at, like), load(indices, at, like), value, index))
        lanes &= (1 << min(SPARE, high - at)) - 1
        while lanes:
            pair = np.uint64(at + lowest_bit(lanes))
            lanes &= lanes - 1
            values[front], values[pair] = values[pair], values[front]
            indices[front], indices[pair] = indices[pair], indices[front]
            front += np.uint64(1)
    return int(np.int64(front))


@inline
def _partition(values: Array, indices: Array, low: int, high: int, pivot: int) -> int:
    """Move the pivot to its place, with all earlier pairs before it, and return that place."""
    value, index, last = values[pivot], indices[pivot], np.uint64(high - 1)
    values[pivot], indices[pivot] = values[last], indices[last]
    place = _move_to_front(values, indices, low, high - 1, value, index)
    values[last], indices[last] = values[place], indices[place]
    values[place], indices[place] = value, index
    return place


@inline
def _gather_leaders(values: Array, indices: Array, count: int, wanted: int) -> int:
    """Move a few more than the `wanted` best to the front, and return how many that was.

    The lanes' minima are different pairs, so the wanted-th of them lets enough through.
    """
    minima = load(values, 0, zeros(values, 1, _LEADING_LANES))
    for at in range(_LEADING_LANES, count - _LEADING_LANES + 1, _LEADING_LANES):
        minima = minimum(minima, load(values, at, minima))
    worst = row_maxima(minima)
    for _ in range(wanted - 1):
        minima = where(minima == row_minima(minima), worst, minima)
    return _move_to_front(values, indices, 0, count, min_of(minima), _NOBODY)


@helper
def _quicksort(values: Array, indices: Array, count: int, first: int, stop: int) -> None:
    if stop <= _FEW:
        count = _gather_leaders(values, indices, count, stop)
    waiting, depth, seed = scratch(np.int64, 128), 2, count
    waiting[0], waiting[1] = 0, count
    while depth:
        depth -= 2
        low, high = waiting[depth], waiting[depth + 1]
        while low < stop and high > first:
            if high - low <= SHORT:
                _sort_by_counting(values, indices, low, high)
                break
            seed = seed * 6364136223846793005 + 1442695040888963407
            pivot = _median_of_three(values, indices, low, high, seed >> 4)
            place = _partition(values, indices, low, high, pivot)
            # The longer side waits, so at most one side per bit of `count` does.
            if place - low < high - place:
                waiting[depth], waiting[depth + 1], high = place + 1, high, place
            else:
                waiting[depth], waiting[depth + 1], low = low, place, place + 1
            depth += 2


@helper
def put_in_order(values: Array, indices: Array, count: int, first: int, stop: int) -> None:
    """Rearrange `count` pairs so that those from `first` to `stop` are where a sort puts them.

    All earlier pairs come before those, and all later ones after, even if the range is empty.
    """
    if count > SHORT:
        _quicksort(values, indices, count, first, stop)
    elif count > 1:
        _sort_by_counting(values, indices, 0, count)


@inline
def carry_through(
    values: Array, indices: Array, lane: int, scores: Block, index: int
) -> tuple[Block, Block]:
    """Insertion sort for a block of columns at once, each sorted downwards.

    `scores` lose ties to earlier entries. The pairs that fall off the end are returned.
    """
    new, new_index = scores, full(load(indices, (0, lane), scores), index)
    for place in range(len(values)):
        old, old_index = load(values, (place, lane), new), load(indices, (place, lane), new)
        ahead = scores < old
        leaving = where(ahead, old_index, new_index)
        # Storing a `where` would become a masked store, which is very slow on AMD's older cores.
        store(values, (place, lane), minimum(new, old))
        store(indices, (place, lane), old_index + new_index - leaving)
        new, new_index = where(ahead, old, new), leaving
    return new, new_index
