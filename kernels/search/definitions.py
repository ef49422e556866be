"""Each metric's exact score: a compiled `score(a, i, b, j)` of row i of `a` and row j of `b`."""

import math
from typing import Any

import numpy as np

from kernels.jit import inline
from kernels.search.rows import NARROW, SUM_LANES, Rows
from kernels.simd.arithmetic import convert, largest_size_of, sum_of
from kernels.simd.block import Block
from kernels.simd.memory import load, load_some, zeros
from kernels.simd.packed import add_bits
from kernels.tiles.microkernels import add_gaps, add_squares, keep_widest_gap


def _summed(add: Any, dtype: Any, across: Any = sum_of) -> Any:
    """The sum over two rows' columns that `add(total, x, y, *extra)` builds up in `dtype`.

    The order is the same on every CPU, and nothing is fused, so float sums have the same bits
    everywhere. Narrow float64 sums run from left to right, as a micro-kernel's do.
    """
    narrow = NARROW if dtype == np.float64 else 0

    @inline
    def row_sum(a: Rows, i: int, b: Rows, j: int, extra: Any = ()) -> float:
        x, y, width = a.values, b.values, a.values.shape[1]
        one, total = zeros(dtype, 1, 1), zeros(dtype, 1, SUM_LANES)
        if narrow and width <= narrow:
            for at in range(width):
                x1, y1 = load(x, (i, at), one), load(y, (j, at), one)
                one = add(one, convert(x1, one), convert(y1, one), *extra)
            return np.float64(across(one))
        whole, left = width - width % SUM_LANES, width % SUM_LANES
        for at in range(0, whole, SUM_LANES):
            xs, ys = load(x, (i, at), total), load(y, (j, at), total)
            total = add(total, convert(xs, total), convert(ys, total), *extra)
        if left:
            xs, ys = load_some(x, (i, whole), left, total), load_some(y, (j, whole), left, total)
            total = add(total, convert(xs, total), convert(ys, total), *extra)
        return np.float64(across(total))

    return row_sum


@inline
def add_differing_bits(total: Block, x: Block, y: Block) -> Block:
    return add_bits(total, x ^ y)


@inline
def _add_either_bits(total: Block, x: Block, y: Block) -> Block:
    return add_bits(total, x | y)


@inline
def _subtract_products(total: Block, x: Block, y: Block) -> Block:
    return total - x * y


@inline
def _add_products(total: Block, x: Block, y: Block) -> Block:
    return total + x * y


@inline
def _add_scaled_gaps(total: Block, x: Block, y: Block, x_scale: float, y_scale: float) -> Block:
    return add_squares(total, x * x_scale, y * y_scale)


def _for_floats_and_bytes(add: Any, across: Any = sum_of) -> tuple[Any, Any]:
    return _summed(add, np.float64, across), _summed(add, np.int32, across)


SQUARES = _for_floats_and_bytes(add_squares)
GAPS = _for_floats_and_bytes(add_gaps)
WIDEST_GAP = _for_floats_and_bytes(keep_widest_gap, largest_size_of)
MINUS_PRODUCT = _for_floats_and_bytes(_subtract_products)
dot, _byte_dot = _for_floats_and_bytes(_add_products)
differing_bits = _summed(add_differing_bits, np.int32)
_either_bits = _summed(_add_either_bits, np.int32)
_scaled_gaps = _summed(_add_scaled_gaps, np.float64)


@inline
def differing_share(a: Rows, i: int, b: Rows, j: int) -> float:
    """Of the bits that are set in either row."""
    return differing_bits(a, i, b, j) / max(1.0, _either_bits(a, i, b, j))


@inline
def _gap_of_ratios(product: int, a: Rows, i: int, b: Rows, j: int) -> float:
    """2 - 2 cos from ratios of integers, so that equal angles tie exactly."""
    norms = max(1, np.int64(a.whole_norms[i]) * b.whole_norms[j])
    one_plus_cosine = 1.0 + math.sqrt(product * product / norms)
    if product <= 0:
        return 2.0 * one_plus_cosine
    return 2.0 * ((norms - product * product) / norms) / one_plus_cosine


@inline
def unit_gap(a: Rows, i: int, b: Rows, j: int) -> float:
    """2 - 2 cos, as the squared distance between unit vectors, which cannot cancel."""
    if a.whole_norms[i] >= 0 and b.whole_norms[j] >= 0:
        return _gap_of_ratios(int(dot(a, i, b, j)), a, i, b, j)
    scales = a.scales[i], b.scales[j]
    return _scaled_gaps(a, i, b, j, scales) if scales[0] and scales[1] else 2.0


@inline
def unit_gap_of_bytes(a: Rows, i: int, b: Rows, j: int) -> float:
    return _gap_of_ratios(int(_byte_dot(a, i, b, j)), a, i, b, j)
