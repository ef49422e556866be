"""The arithmetic of each metric on each kind of code, for the tile loop.

A *word* of a code is 32 bits, four signed bytes, two int16, or one float. Integer scores all take
the form `term(query) + term(point) - 2 * total`, which is exact while the score fits an int32.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline
from kernels.simd.arithmetic import convert, fma, magnitude, reinterpret
from kernels.simd.block import Block
from kernels.simd.packed import BYTE_BIAS, add_bits, add_bytes, dot_bytes, dot_halves, min_bytes


class Step(NamedTuple):
    """The arithmetic of one metric on one kind of code."""

    add: Callable[[Block, Block, Block], Block]
    finish: Callable[[Block, Any, Any], Block]  # given the points' and the queries' terms
    point_term: Callable[[Block, Block], Block] | None = None
    query_term: Callable[[Block, Block], Block] | None = None
    scaled: bool = False  # whether the terms are instead the last two words of each code


@inline
def _from_terms(total: Block, points: Block, queries: Block) -> Block:
    return points + queries - (total + total)


@inline
def _from_scaled_terms(total: Block, points: Any, queries: Any) -> Block:
    spacings = reinterpret(points[0]) * (-2.0 * reinterpret(queries[0]))
    return fma(
        convert(total, np.float32), spacings, reinterpret(points[1]) + reinterpret(queries[1])
    )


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
def _half_products(total: Block, points: Block, queries: Block) -> Block:
    return total + dot_halves(points, queries)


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
def _unfused_squared_gaps(total: Block, points: Block, queries: Block) -> Block:
    return total + (points - queries) * (points - queries)


@inline
def _absolute_gaps(total: Block, points: Block, queries: Block) -> Block:
    return total + magnitude(points - queries)


# |p xor q| = |p| + |q| - 2 |p and q|
HAMMING = Step(_shared_bits, _from_terms, _bit_count, _bit_count)
# (p - q)² = p² + q² - 2 p q
BYTE_SQUARES = Step(_byte_products, _from_terms, _byte_squares, _byte_squares_unbiasing)
SCALED_SQUARES = Step(_half_products, _from_scaled_terms, scaled=True)
# |p - q| = p + q - 2 min(p, q)
BYTE_GAPS = Step(_byte_minima, _from_terms, _byte_sum, _byte_sum)
FLOAT_SQUARES = Step(_squared_gaps, _as_summed)
EXACT_SQUARES = Step(_unfused_squared_gaps, _as_summed)
FLOAT_GAPS = Step(_absolute_gaps, _as_summed)
