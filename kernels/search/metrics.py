"""The metrics: each one's exact distance, and the micro-kernels that can stand in for it.

An exact distance is a compiled `distance(a, i, b, j)` between row i of `a` and row j of `b`, both
`Rows`. It alone defines the metric: one with no micro-kernels is searched pair by pair.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array
from kernels.search import extended
from kernels.search.rows import NARROW, SUM_LANES, Rows
from kernels.simd.arithmetic import convert, sqrt, sum_of
from kernels.simd.block import Block
from kernels.simd.memory import load, load_some, store_some, zeros
from kernels.simd.packed import add_bits
from kernels.tiles import microkernels
from kernels.tiles.microkernels import MicroKernel, add_fused_squares, add_gaps, add_squares


def _summed(add: Any, dtype: Any) -> Any:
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
            return np.float64(sum_of(one))
        whole, left = width - width % SUM_LANES, width % SUM_LANES
        for at in range(0, whole, SUM_LANES):
            xs, ys = load(x, (i, at), total), load(y, (j, at), total)
            total = add(total, convert(xs, total), convert(ys, total), *extra)
        if left:
            xs, ys = load_some(x, (i, whole), left, total), load_some(y, (j, whole), left, total)
            total = add(total, convert(xs, total), convert(ys, total), *extra)
        return np.float64(sum_of(total))

    return row_sum


@inline
def _add_differing_bits(total: Block, x: Block, y: Block) -> Block:
    return add_bits(total, x ^ y)


@inline
def _add_products(total: Block, x: Block, y: Block) -> Block:
    return total + x * y


@inline
def _add_scaled_gaps(total: Block, x: Block, y: Block, x_scale: float, y_scale: float) -> Block:
    return add_squares(total, x * x_scale, y * y_scale)


dot = _summed(_add_products, np.float64)
_byte_dot = _summed(_add_products, np.int32)
_scaled_gaps = _summed(_add_scaled_gaps, np.float64)


@inline
def _gap_of_ratios(product: int, a: Rows, i: int, b: Rows, j: int) -> float:
    """2 - 2 cos from ratios of integers, so that equal angles tie exactly."""
    norms = max(1, np.int64(a.whole_norms[i]) * b.whole_norms[j])
    one_plus_cosine = 1.0 + math.sqrt(product * product / norms)
    if product <= 0:
        return 2.0 * one_plus_cosine
    return 2.0 * ((norms - product * product) / norms) / one_plus_cosine


@inline
def _unit_gap(a: Rows, i: int, b: Rows, j: int) -> float:
    """2 - 2 cos, as the squared distance between unit vectors, which cannot cancel."""
    if a.whole_norms[i] >= 0 and b.whole_norms[j] >= 0:
        return _gap_of_ratios(int(dot(a, i, b, j)), a, i, b, j)
    scales = a.scales[i], b.scales[j]
    return _scaled_gaps(a, i, b, j, scales) if scales[0] and scales[1] else 2.0


@inline
def _unit_gap_of_bytes(a: Rows, i: int, b: Rows, j: int) -> float:
    return _gap_of_ratios(int(_byte_dot(a, i, b, j)), a, i, b, j)


@inline
def _block_roots(scores: Block) -> Block:
    return sqrt(scores)


@kernel
def _take_roots(scores: Array) -> None:
    like, width = zeros(scores, 1, 8), scores.shape[1]
    for row in range(len(scores)):
        for at in range(0, width, 8):
            store_some(
                scores, (row, at), width - at, sqrt(load_some(scores, (row, at), width - at, like))
            )


def _roots(scores: Array) -> Array:
    """NumPy's square root uses short vectors, and would take longer than narrow distances do."""
    _take_roots(scores.reshape(1, -1) if scores.flags.c_contiguous else scores)
    return scores


def _unchanged(scores: Any) -> Any:
    return scores


def _squared(radius: float) -> float:
    """A little more, to miss neither a root that rounds down to `radius`, nor an underflow."""
    reach = max(radius, extended.SAFE_DISTANCE)
    return reach * reach * (1 + 2.0**-50)


@dataclass(frozen=True, eq=False)
class Metric:
    """Search ranks by a *score*, `norm(a - b) ** power`; `report` makes it a distance, in place."""

    distance: Any
    byte_distance: Any = None  # the same, quicker, for rows of one integer type
    add: Any = None  # `add(total, x, y)` builds the sum up, as `distance` does
    rough_add: Any = None  # the same but for the last place, and quicker
    report: Callable[[Array], Array] = _unchanged
    report_block: Any = None  # the same in registers, where it hides in the wait for memory
    score_within: Callable[[float], float] = _unchanged  # no distance up to this has a higher one
    integer_kernel: MicroKernel | None = None
    float32_kernel: MicroKernel | None = None
    float64_kernel: MicroKernel | None = None  # on narrow rows it gives the bits of `distance`
    matrix_kernel: MicroKernel | None = None  # the same but for the last place, and quicker
    power: int = 1
    unit_rows: bool = False  # whether rows are scaled to length 1 first
    extended: "Metric | None" = None  # the same metric, as one on extended rows

    @property
    def is_tuned(self) -> bool:
        """Otherwise nothing is known about `distance`, and its rows are always floats."""
        return self.integer_kernel is not None


_SQUARED = Metric(
    _summed(add_squares, np.float64),
    _summed(add_squares, np.int32),
    add_squares,
    add_fused_squares,
    score_within=lambda radius: max(radius, extended.SAFE_DISTANCE**2),
    integer_kernel=microkernels.BYTE_SQUARES,
    float32_kernel=microkernels.FLOAT32_SQUARES,
    float64_kernel=microkernels.FLOAT64_SQUARES,
    matrix_kernel=microkernels.FUSED_FLOAT64_SQUARES,
    power=2,
    extended=Metric(extended.sum_of_squares, report=extended.as_squares),
)
_differing_bits = _summed(_add_differing_bits, np.int32)

METRICS = {
    "euclidean": replace(
        _SQUARED,
        report=_roots,
        report_block=_block_roots,
        score_within=_squared,
        extended=Metric(extended.sum_of_squares, report=extended.as_roots, score_within=_squared),
    ),
    "sqeuclidean": _SQUARED,
    "manhattan": Metric(
        _summed(add_gaps, np.float64),
        _summed(add_gaps, np.int32),
        add_gaps,
        add_gaps,
        integer_kernel=microkernels.BYTE_GAPS,
        float32_kernel=microkernels.FLOAT32_GAPS,
        float64_kernel=microkernels.FLOAT64_GAPS,
        matrix_kernel=microkernels.FLOAT64_GAPS,
        extended=Metric(extended.sum_of_gaps),
    ),
    "cosine": replace(
        _SQUARED,
        distance=_unit_gap,
        byte_distance=_unit_gap_of_bytes,
        float64_kernel=None,
        report=lambda scores: np.multiply(scores, 0.5, out=scores),
        score_within=lambda radius: 2 * radius + 1e-300,  # halving a subnormal rounds
        unit_rows=True,
        extended=None,
    ),
    "hamming": Metric(
        _differing_bits,
        _differing_bits,
        rough_add=_add_differing_bits,
        report=lambda scores: scores.astype(np.int32, copy=False),
        integer_kernel=microkernels.HAMMING,
    ),
}

# On bits these scores are all the Hamming count.
BIT_METRICS = {
    name: replace(
        METRICS["hamming"], report=METRICS[name].report, score_within=METRICS[name].score_within
    )
    for name in ("hamming", "euclidean", "sqeuclidean", "manhattan")
}
