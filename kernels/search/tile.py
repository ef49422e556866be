"""The one loop that scores queries against points.

Codes are rows of words: 32 bits, four signed bytes, or one float. Points are stored in panels,

    panels[p, w, lane] = word w of point p * LANES + lane

so one load brings a word of LANES points, and each lane sums one pair's score with no shuffling.
A tile keeps ROWS queries x LANES points of such sums in registers:

    total = step.add(total, a word of each point, the same word of each query)

Integer scores all take the form `term(query) + term(point) - 2 * total`, which is exact as long
as the score itself fits in an int32.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from kernels.arrays import Array
from kernels.jit import inline, kernel
from kernels.simd import target
from kernels.simd.arithmetic import fma, magnitude, sum_of
from kernels.simd.block import Block, BlockType
from kernels.simd.memory import load, load_some, shape_of, spread, zero_block, zeros
from kernels.simd.packed import BYTE_BIAS, add_bits, add_bytes, dot_bytes, min_bytes

_ONE_REGISTER = target.REGISTER_BYTES // 4
LANES = 2 * _ONE_REGISTER
ROWS = 6 if target.REGISTERS == 32 else 4


class Step(NamedTuple):
    """The arithmetic of one metric on one kind of code."""

    add: Callable[[Block, Block, Block], Block]
    finish: Callable[[Block, Block, Block], Block]
    point_term: Callable[[Block, Block], Block] | None = None
    query_term: Callable[[Block, Block], Block] | None = None


@inline
def _from_terms(total: Block, points: Block, queries: Block) -> Block:
    return points + queries - (total + total)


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
def _byte_products(total: Block, points: Block, queries: Block) -> Block:
    return dot_bytes(total, points, queries)


@inline
def _byte_squares(total: Block, words: Block) -> Block:
    return dot_bytes(total, words, words) - add_bytes(total - total, words) * BYTE_BIAS


@inline
def _byte_squares_unbiasing(total: Block, words: Block) -> Block:
    # `total` holds BYTE_BIAS * sum(query) too much, and is subtracted twice.
    return dot_bytes(total, words, words) + add_bytes(total - total, words) * BYTE_BIAS


@inline
def _byte_minima(total: Block, points: Block, queries: Block) -> Block:
    return add_bytes(total, min_bytes(points, queries))


@inline
def _byte_sum(total: Block, words: Block) -> Block:
    return add_bytes(total, words)


@inline
def _squared_gaps(total: Block, points: Block, queries: Block) -> Block:
    return fma(points - queries, points - queries, total)


@inline
def _absolute_gaps(total: Block, points: Block, queries: Block) -> Block:
    return total + magnitude(points - queries)


# |p xor q| = |p| + |q| - 2 |p and q|
HAMMING = Step(_shared_bits, _from_terms, _bit_count, _bit_count)
# (p - q)² = p² + q² - 2 p q
BYTE_SQUARES = Step(_byte_products, _from_terms, _byte_squares, _byte_squares_unbiasing)
# |p - q| = p + q - 2 min(p, q)
BYTE_GAPS = Step(_byte_minima, _from_terms, _byte_sum, _byte_sum)
FLOAT_SQUARES = Step(_squared_gaps, _as_summed)
FLOAT_GAPS = Step(_absolute_gaps, _as_summed)


@cache
def _term_kernel(term: Any) -> Any:
    @kernel
    def sum_terms(codes: Array, terms: Array) -> None:
        for row in range(len(codes)):
            total = zeros(codes, 1, _ONE_REGISTER)
            for word in range(0, codes.shape[1], _ONE_REGISTER):
                total = term(total, load_some(codes, (row, word), codes.shape[1] - word, total))
            terms[row] = sum_of(total)

    return sum_terms


def terms_of(codes: Array, term: Any) -> Array:
    terms = np.zeros(len(codes), codes.dtype)
    if term:
        _term_kernel(term)(codes, terms)
    return terms


@kernel
def interleave(codes: Array, panels: Array) -> None:
    for panel in range(len(panels)):
        rows = codes[panel * LANES : (panel + 1) * LANES]
        for first in range(0, codes.shape[1], 16):  # a cache line of each row at a time
            lines = panels[panel, first : first + 16]
            for lane in range(len(rows)):
                source = rows[lane, first:]
                for word in range(len(lines)):
                    lines[word, lane] = source[word]


@intrinsic
def _tile_of(_: Any, codes: Any) -> Any:
    """Zeros for a full tile. float64 sums take twice the registers, so they get half the rows."""
    return zero_block(BlockType(codes.dtype, ROWS * 32 // codes.dtype.bitwidth, LANES), codes)


@cache
def tile_loop(step: Step, collect: Any) -> Any:
    """A kernel that hands every tile of scores to `collect(state, scores, query, point)`."""
    add, finish = step.add, step.finish

    @inline
    def score(total: Block, queries: Any, row: int, points: Any, panel: int) -> Block:
        (codes, query_terms), (panels, point_terms) = queries, points
        for word in range(codes.shape[1]):
            words = load(panels, (panel, word, 0), total)
            total = add(total, words, spread(codes, (row, word), total))
        terms = load(point_terms, panel * LANES, total)
        return finish(total, terms, spread(query_terms, row, total))

    @kernel
    def scan(queries: Any, points: Any, first: int, stop: int, state: Any) -> None:
        """Score at least the points from `first` to `stop`: panels are never split."""
        codes = queries[0]
        many, one = _tile_of(codes), zeros(codes, 1, LANES)
        for panel in range(first // LANES, (stop + LANES - 1) // LANES):
            for row in range(0, len(codes), shape_of(many)[0]):
                if row + 1 < len(codes):
                    scores = score(many, queries, row, points, panel)
                    collect(state, scores, row, panel * LANES)
                else:
                    single = score(one, queries, row, points, panel)
                    collect(state, single, row, panel * LANES)

    return scan
