"""The GPU's data layout and schedule, in plain Python that also runs without one.

A tensor-core operand is spread over a warp: lane 4 * g + t holds some bytes of row g. Which bytes
does not matter to a dot product, as long as both sides agree. So both are packed alike, in

    packed[row // 8, word // 16, 4 * (row % 8) + word % 16 // 4, word % 4]

and one coalesced 16-byte load per lane brings 64 bytes of eight rows.
"""

import math
from collections.abc import Iterator
from typing import Any

TILE = 128  # rows are padded to this; a block of threads scores TILE queries x TILE points
CHUNK_WORDS = 16
MOST_K = 1024
GROWTH = 8

# What a source row holds.
BYTES, SIGNED_BYTES, PACKED_BITS, LOOSE_BITS = range(4)


def word_of(row: Any, word: int, kind: int) -> tuple[int, int]:
    """One word of a row of uint8, and its part of the row's term: squares, or a count of ones.

    The term is negative if a loose bit is neither 0 nor 1.
    """
    value = term = 0
    if kind == LOOSE_BITS:
        for bit in range(min(32, len(row) - 32 * word)):
            entry = 0 | row[32 * word + bit]
            value |= (entry & 1) << (bit ^ 7)  # in the order of np.packbits
            term += entry if entry < 2 else -(1 << 32)
        return value, term
    for place in range(min(4, len(row) - 4 * word)):
        # Adding 128 to both sides changes no distance.
        entry = row[4 * word + place] ^ (128 if kind == SIGNED_BYTES else 0)
        value |= entry << (8 * place)
        if kind == PACKED_BITS:
            for bit in range(8):
                term += entry >> bit & 1
        else:
            term += entry * entry
    return value, term


def scattering_stride(count: int) -> int:
    """Place p holds point `p * stride % count`, so any first stage is a fair sample of all."""
    stride = max(1, round(0.6180339887 * count))
    while math.gcd(stride, count) != 1:
        stride += 1
    return stride


def list_capacity(k: int) -> int:
    """A stage adds about (GROWTH - 1) * k entries; this leaves room for any likely excess."""
    return 2 * TILE + 3 * GROWTH * k


def stages(count: int, k: int, cautious: bool) -> Iterator[tuple[int, int]]:
    """Ranges of places. Cautious stages are so short that no list can overflow."""
    first, safe = 0, (list_capacity(k) - k) // TILE * TILE
    while first < count:
        size = safe if cautious or not first else (GROWTH - 1) * first
        yield first, min(first + size, count)
        first += size
