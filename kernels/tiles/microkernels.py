"""Micro-kernels: the arithmetic of each metric on each kind of code.

A row's *code* is a run of *words*: 32 bits, four signed bytes, two int16, or one float. A
micro-kernel scores a *tile*, some queries against the LANES points of one panel, in registers:

    scores[r, lane] = tile(zeros, codes, terms, first_row, panel, panel_terms, ahead)

    codes[first_row + r, w]   word w of a query; rows past the end stand for the last one
    panel[w, lane]            word w of a point
    terms, panel_terms        what depends on one row alone, summed while it is packed
    ahead                     an address from which a quarter of a panel is worth prefetching

The loop, the packing and all that becomes of the scores follow from a `MicroKernel`'s fields.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import Array
from kernels.simd import target
from kernels.simd.arithmetic import (
    add_squared_gap,
    convert,
    fma,
    larger_size,
    magnitude,
    maximum,
    reinterpret,
)
from kernels.simd.block import Block
from kernels.simd.memory import load, matrix_from, prefetch, spread
from kernels.simd.packed import (
    BYTE_BIAS,
    HAS_SMALL_PRODUCTS,
    SMALL,
    SMALL_STEPS,
    add_bits,
    add_bytes,
    add_halves,
    dot_bytes,
    dot_halves,
    dot_small_bytes,
    min_bytes,
    widest_byte_gaps,
)

LANES = 2 * target.REGISTER_BYTES // 4
ROWS = 6 if target.REGISTERS == 32 else 4  # of two registers each, with some left for operands


@dataclass(frozen=True, eq=False)
class MicroKernel:
    name: str  # under which the cost model prices a word
    tile: Callable[..., Block]
    word_type: type = np.int32
    score_type: type = np.int32
    rows: int = ROWS
    depth: int = 1  # codes are padded with zeros to a multiple of this many words
    point_term: Callable[[Block, Block], Block] | None = None  # each adds one word to a total
    query_term: Callable[[Block, Block], Block] | None = None
    # Beyond a rounding for each word, a score's root is off by at most `error * (|q| + |p|)`.
    error: float = 0.0


def _step(add: Any) -> Any:
    @inline
    def step(total: Block, codes: Array, row: int, panel: Array, word: int, ahead: int) -> Block:
        prefetch(matrix_from(ahead, panel, 1, 1), (0, word * (LANES // 4)))
        return add(total, load(panel, (word, 0), total), spread(codes, (row, word), total))

    return step


def _each_word(add: Any) -> Any:
    step = _step(add)

    @inline
    def sum_up(total: Block, codes: Array, row: int, panel: Array, end: int, ahead: int) -> Block:
        for word in range(end):
            total = step(total, codes, row, panel, word, ahead)
        return total

    return sum_up


def tile_of(sum_up: Any, finish: Any, trailer: int = 0) -> Any:
    """A tile whose every lane sums one pair, with no shuffling.

    It ends with `finish(total, the points' terms, the queries' terms)`. Or, if codes end in a
    `trailer` of so many words that are not summed, with `finish(total, panel, codes, row, word)`.
    """

    @inline
    def tile(
        total: Block, codes: Array, terms: Array, row: int, panel: Array, own: Array, ahead: int
    ) -> Block:
        end = codes.shape[1] - trailer
        total = sum_up(total, codes, row, panel, end, ahead)
        if trailer:
            return finish(total, panel, codes, row, end)
        return finish(total, load(own, 0, total), spread(terms, row, total))

    return tile


def word_by_word(add: Any, finish: Any, trailer: int = 0) -> Any:
    return tile_of(_each_word(add), finish, trailer)


@inline
def _from_terms(total: Block, points: Block, queries: Block) -> Block:
    return points + queries - (total + total)


@inline
def _as_share_of_union(shared: Block, points: Block, queries: Block) -> Block:
    union = points + queries - shared
    return convert(union - shared, np.float64) / convert(maximum(union, 1), np.float64)


@inline
def trailing(like: Block, panel: Array, codes: Array, row: int, word: int) -> tuple[Block, Block]:
    """A float32 from the trailers of the points, and one from those of the queries."""
    return reinterpret(load(panel, (word, 0), like)), reinterpret(spread(codes, (row, word), like))


@inline
def _from_scaled_terms(total: Block, panel: Array, codes: Array, row: int, word: int) -> Block:
    spacings = trailing(total, panel, codes, row, word)
    squares = trailing(total, panel, codes, row, word + 1)
    step = spacings[0] * (-2.0 * spacings[1])
    return fma(convert(total, np.float32), step, squares[0] + squares[1])


@inline
def _as_summed(total: Block, points: Block, queries: Block) -> Block:
    return total


@inline
def _shared_bits(total: Block, points: Block, queries: Block) -> Block:
    return add_bits(total, points & queries)


@inline
def _bit_count(total: Block, words: Block) -> Block:
    return add_bits(total, words)


@inline
def byte_products(total: Block, points: Block, queries: Block) -> Block:
    return dot_bytes(total, points, queries)


@inline
def _byte_squares(total: Block, words: Block) -> Block:
    return dot_bytes(total, words, words) - add_bytes(total - total, words) * BYTE_BIAS


def _squares_unbiasing(bias: int) -> Any:
    @inline
    def term(total: Block, words: Block) -> Block:
        # A tile's total holds bias * sum(query) too much, and is subtracted twice.
        sums = add_bytes(total - total, words)
        return dot_bytes(total, words, words) + sums * (2 * bias - BYTE_BIAS)

    return term


@inline
def _small_products(halves: Block, points: Block, queries: Block) -> Block:
    return dot_small_bytes(halves, points, queries)


_small_step = _step(_small_products)


@inline
def _sum_small_products(
    total: Block, codes: Array, row: int, panel: Array, end: int, ahead: int
) -> Block:
    zero = total
    for first in range(0, end, SMALL_STEPS):
        halves = _small_step(zero, codes, row, panel, first, ahead)
        for word in range(first + 1, min(first + SMALL_STEPS, end)):
            halves = _small_step(halves, codes, row, panel, word, ahead)
        total = add_halves(total, halves)
    return total


@inline
def half_products(total: Block, points: Block, queries: Block) -> Block:
    return total + dot_halves(points, queries)


@inline
def _byte_minima(total: Block, points: Block, queries: Block) -> Block:
    return add_bytes(total, min_bytes(points, queries))


@inline
def _byte_sum(total: Block, words: Block) -> Block:
    return add_bytes(total, words)


@inline
def _byte_gaps(widest: Block, points: Block, queries: Block) -> Block:
    return widest_byte_gaps(widest, points, queries)


@inline
def _widest_of_four(widest: Block, points: Block, queries: Block) -> Block:
    low = maximum(widest & 255, widest >> 8 & 255)
    return maximum(low, maximum(widest >> 16 & 255, widest >> 24 & 255))


@inline
def add_fused_squares(total: Block, points: Block, queries: Block) -> Block:
    return add_squared_gap(total, points, queries)


@inline
def add_squares(total: Block, points: Block, queries: Block) -> Block:
    return total + (points - queries) * (points - queries)


@inline
def add_gaps(total: Block, points: Block, queries: Block) -> Block:
    return total + magnitude(points - queries)


@inline
def keep_widest_gap(total: Block, points: Block, queries: Block) -> Block:
    return larger_size(total, magnitude(points - queries))


@inline
def subtract_fused_products(total: Block, points: Block, queries: Block) -> Block:
    return fma(-points, queries, total)


def _in_integers(name: str, add: Any, point_term: Any, query_term: Any) -> MicroKernel:
    """`term(query) + term(point) - 2 * total`, which is exact while it fits an int32."""
    tile = word_by_word(add, _from_terms)
    return MicroKernel(name, tile, point_term=point_term, query_term=query_term)


def _in_floats(add: Any, dtype: type) -> MicroKernel:
    size = np.dtype(dtype).itemsize
    tile = word_by_word(add, _as_summed)
    return MicroKernel(f"float{8 * size}", tile, dtype, dtype, rows=ROWS * 4 // size)


# |p xor q| = |p| + |q| - 2 |p and q|
HAMMING = _in_integers("bit", _shared_bits, _bit_count, _bit_count)
# |p xor q| / |p or q|, rounded once, so that equal shares tie
JACCARD = replace(
    HAMMING, tile=word_by_word(_shared_bits, _as_share_of_union), score_type=np.float64
)
# (p - q)² = p² + q² - 2 p q
BYTE_SQUARES = _in_integers(
    "byte product", byte_products, _byte_squares, _squares_unbiasing(BYTE_BIAS)
)
# Lossy byte codes need not fill a byte, so they are kept small where that is quicker.
if HAS_SMALL_PRODUCTS:
    LARGEST_CODE, CODE_BIAS, sum_code_products = SMALL, SMALL, _sum_small_products
    CODE_SQUARES = MicroKernel(
        "small product",
        tile_of(sum_code_products, _from_terms),
        point_term=_byte_squares,
        query_term=_squares_unbiasing(SMALL),
    )
else:
    LARGEST_CODE, CODE_BIAS, sum_code_products = 127, BYTE_BIAS, _each_word(byte_products)
    CODE_SQUARES = BYTE_SQUARES
# |p - q| = p + q - 2 min(p, q)
BYTE_GAPS = _in_integers("byte gap", _byte_minima, _byte_sum, _byte_sum)
WIDEST_BYTE_GAP = MicroKernel("byte gap", word_by_word(_byte_gaps, _widest_of_four))
# Each code ends with two float32: its grid's spacing, and its squared length. The score's terms
# take three roundings at most and add up to (|q| + |p|)², so it errs by under 2**-22 of that.
INT16_SQUARES = MicroKernel(
    "int16",
    word_by_word(half_products, _from_scaled_terms, trailer=2),
    score_type=np.float32,
    error=math.sqrt(2.0**-22),
)
FLOAT32_SQUARES = _in_floats(add_fused_squares, np.float32)
FLOAT32_GAPS = _in_floats(add_gaps, np.float32)
FLOAT64_SQUARES = _in_floats(add_squares, np.float64)
FUSED_FLOAT64_SQUARES = _in_floats(add_fused_squares, np.float64)
FLOAT64_GAPS = _in_floats(add_gaps, np.float64)
FLOAT32_WIDEST_GAP = _in_floats(keep_widest_gap, np.float32)
FLOAT64_WIDEST_GAP = _in_floats(keep_widest_gap, np.float64)
FUSED_FLOAT64_PRODUCTS = _in_floats(subtract_fused_products, np.float64)
