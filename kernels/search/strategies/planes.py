"""Counting differing bits on bit planes.

The tile loop spends three instructions on each register of bits. This layout needs about one.
Plane b of a panel holds bit b of PANEL points, one point per bit of a register:

    planes[panel, b] = [bit b of point 0, bit b of point 1, ...]

A query adds up only the planes where it has a one, which counts `|p and q|` for all those points
at once. The counts are kept in planes too, one per binary digit, so an addition is a full adder of
two instructions. Counters start at `1 + width - |p|` and planes are added at the twos digit, giving

    agreement = 1 + width - |p| + 2 |p and q| = 1 + width + |q| - distance

exactly. Queries go in twos, so that the planes they share are added once.
"""

from typing import Any

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array
from kernels.simd import target
from kernels.simd.arithmetic import sum_of
from kernels.simd.block import Block
from kernels.simd.memory import load, store, zeros
from kernels.simd.packed import add_bits, majority, parity
from kernels.simd.positions import append_positions

WORDS = target.REGISTER_BYTES // 4
PANEL = 32 * WORDS
BATCH = 32  # planes added between two visits to the higher digits
_PER_ENTRY = 4  # plane numbers in each uint64 of a list


@inline
def _transpose(planes: Array, first: int) -> None:
    """In each lane of 32 rows, swap bit c of row r with bit r of row c."""
    like, size, mask = zeros(planes, 1, WORDS), 16, 0x0000FFFF
    while size:
        for row in range(first, first + 32):
            if not row & size:
                low, high = load(planes, (row, 0), like), load(planes, (row + size, 0), like)
                swap = ((low >> size) ^ high) & mask
                store(planes, (row, 0), low ^ (swap << size))
                store(planes, (row + size, 0), high ^ swap)
        size >>= 1
        mask ^= mask << size


@kernel
def slice_rows(words: Array, rows: Array, ones: Array, panels: Array) -> None:
    """Each of these `rows` gets one more word, which becomes its counter's start."""
    last = words.shape[1]
    for panel in range(len(panels)):
        planes, own = panels[panel], rows[panel * PANEL : (panel + 1) * PANEL]
        for word in range(last + 1):
            for point in range(len(own)):
                row = np.uint64(own[point])
                value = words[row, word] if word < last else 32 * last + 1 - ones[row]
                planes[np.uint64(32 * word + point % 32), np.uint64(point // 32)] = value
            _transpose(planes, 32 * word)


@kernel
def list_planes(words: Array, lists: Array, sizes: Array, scratch: Array) -> None:
    """For each two queries, three lists of planes: shared, the first's own, the second's own."""
    blank = 32 * words.shape[1] + 31  # this plane is all zeros, and pads lists to whole batches
    for pair in range(len(lists)):
        first, second = words[2 * pair], words[min(2 * pair + 1, len(words) - 1)]
        listed, size = lists[pair], 0
        for part in range(3):
            count = 0
            for word in range(len(first)):
                shared = first[word] & second[word]
                bits = shared if part == 0 else shared ^ (first if part == 1 else second)[word]
                count = append_positions(scratch, 0, count, 32 * word, bits, 32)
            scratch[0, count : count + BATCH] = blank
            own, end = listed[size:], (count + BATCH - 1) // BATCH * BATCH
            for entry in range(end):
                own[entry] = scratch[0, entry]
            size += end
            sizes[pair, part] = size // _PER_ENTRY


@inline
def _one_plane(digits: Any, planes: Array, listed: Array, at: int, offset: int) -> Any:
    # Loads are the bottleneck, so one brings the numbers of several planes.
    plane = listed[np.uint64(at + offset // _PER_ENTRY)] >> np.uint64(offset % _PER_ENTRY * 16)
    return digits, load(planes, np.uint16(plane) * WORDS, zeros(planes, 1, WORDS))


def _doubled(add_half: Any, half: int) -> Any:
    """From an adder of `half` planes, one of twice as many with one more digit (Harley-Seal)."""

    @inline
    def add(digits: Any, planes: Array, listed: Array, at: int, offset: int) -> Any:
        lower, top = digits
        lower, a = add_half(lower, planes, listed, at, offset)
        lower, b = add_half(lower, planes, listed, at, offset + half)
        return (lower, parity(top, a, b)), majority(top, a, b)

    return add


_add_batch = _doubled(_doubled(_doubled(_doubled(_doubled(_one_plane, 1), 2), 4), 8), 16)


@inline
def add_planes(planes: Array, listed: Array, start: Array, sums: Array) -> None:
    """`sums` = `start` + twice the listed planes, digit by digit."""
    like = zeros(planes, 1, WORDS)
    store(sums, (0, 0), load(start, (0, 0), like))
    for digit in range(6, len(sums)):
        store(sums, (digit, 0), load(start, (digit, 0), like))
    d1, d2, d3 = load(start, (1, 0), like), load(start, (2, 0), like), load(start, (3, 0), like)
    digits = (((((0, d1), d2), d3), load(start, (4, 0), like)), load(start, (5, 0), like))
    for at in range(0, len(listed), BATCH // _PER_ENTRY):
        digits, carry = _add_batch(digits, planes, listed, at, np.int64(0))
        for digit in range(6, len(sums)):
            before = load(sums, (digit, 0), like)
            store(sums, (digit, 0), before ^ carry)
            carry &= before
    ((((_, d1), d2), d3), d4), d5 = digits
    for digit, value in ((1, d1), (2, d2), (3, d3), (4, d4), (5, d5)):
        store(sums, (digit, 0), value)


@inline
def how_many(points: Block) -> int:
    return sum_of(add_bits(points - points, points))


@inline
def leaders(points: Block, sums: Array, k: int) -> Block:
    """The k points of highest agreement, and any that tie with them."""
    sure, undecided = points - points, points
    for digit in range(len(sums) - 1, -1, -1):
        higher = undecided & load(sums, (digit, 0), points)
        enough = -np.int32(how_many(sure | higher) >= k)
        sure |= higher & ~enough
        undecided = (higher & enough) | ((undecided ^ higher) & ~enough)
    return sure | undecided
