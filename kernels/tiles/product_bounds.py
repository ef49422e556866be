"""Micro-kernels that bound minus an inner product from below, for rows of any length.

A product errs with the lengths of its two rows, whatever its own size. So the margin cannot be a
query's, as it is for distances: each pair takes its own off its score. Whatever overflows scores
minus infinity, and is left to the exact product.

Integer codes are rows rounded to a grid of their own, and end in a trailer of four words:

    spacing   of the grid, in float32
    error     at least the distance from the row to its rounded form
    length    at least that of either
    bias      what the byte product adds to a sum with this row as the query, in int32

    |q . p - rounded q . rounded p| <= error_q * length_p + error_p * length_q
"""

from typing import Any

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import Array
from kernels.simd.arithmetic import convert, fma, maximum, sqrt
from kernels.simd.block import Block
from kernels.simd.memory import spread
from kernels.tiles.microkernels import (
    CODE_SQUARES,
    MicroKernel,
    half_products,
    subtract_fused_products,
    sum_code_products,
    tile_of,
    trailing,
    word_by_word,
)

SPACING, ERROR, LENGTH, BIAS, TRAILER = range(5)
# Added to lengths and errors. Its square is far above all that underflows in a float32 sum.
LEAST_LENGTH = 1e-16


@inline
def _below_rounded(total: Block, panel: Array, codes: Array, row: int, word: int) -> Block:
    spacings = trailing(total, panel, codes, row, word + SPACING)
    errors = trailing(total, panel, codes, row, word + ERROR)
    lengths = trailing(total, panel, codes, row, word + LENGTH)
    steps = convert(total - spread(codes, (row, word + BIAS), total), np.float32)
    margin = fma(errors[0], lengths[1], errors[1] * lengths[0])
    return maximum(-fma(steps, spacings[0] * spacings[1], margin), -np.inf)


@inline
def _add_own_squares(total: Block, words: Block) -> Block:
    return fma(words, words, total)


@inline
def _with_lengths(total: Block, points: Block, queries: Block) -> Any:
    return total, (sqrt(points) + LEAST_LENGTH) * (sqrt(queries) + LEAST_LENGTH)


_float_sums = word_by_word(subtract_fused_products, _with_lengths)


@inline
def _below_float_sums(
    total: Block, codes: Array, terms: Array, row: int, panel: Array, own: Array, ahead: int
) -> Block:
    """Twice the 2**-24 of each term, of making float32 of either row, and of these last steps."""
    sums, lengths = _float_sums(total, codes, terms, row, panel, own, ahead)
    return maximum(sums - lengths * ((codes.shape[1] + 8) * 2.0**-23), -np.inf)


FLOAT32 = MicroKernel(
    "float32",
    _below_float_sums,
    np.float32,
    np.float32,
    point_term=_add_own_squares,
    query_term=_add_own_squares,
)
INT16 = MicroKernel(
    "int16", word_by_word(half_products, _below_rounded, TRAILER), score_type=np.float32
)
BYTES = MicroKernel(
    CODE_SQUARES.name, tile_of(sum_code_products, _below_rounded, TRAILER), score_type=np.float32
)
