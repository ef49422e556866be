"""The metrics: each one's exact distance, and the tile steps that can stand in for it.

An exact distance is a compiled `distance(a, i, b, j)` between row i of `a` and row j of `b`, both
`Rows`. It alone defines the metric: a table entry without steps is searched row by row.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array
from kernels.search import extended, steps
from kernels.simd.arithmetic import convert, sqrt, sum_of
from kernels.simd.block import Block
from kernels.simd.memory import load, load_some, shape_of, store_some, zeros
from kernels.simd.packed import add_bits

_add_squared_gaps, _add_gaps = steps.EXACT_SQUARES.add, steps.FLOAT_GAPS.add

NARROW = 24  # the widest rows that are summed from left to right


class Rows(NamedTuple):
    """int32 words of bits, bytes, or floats."""

    values: Array
    # These two are empty unless the metric has `unit_rows`.
    scales: Array = np.empty(0)  # 1 / length, or 0 for a row of zeros
    whole_norms: Array = np.empty(0, np.int32)  # the squared length of whole numbers; else -1

    def part(self, rows: slice | Array) -> "Rows":
        values = self.values[rows] if isinstance(rows, slice) else self.values.take(rows, 0)
        values.setflags(write=False)
        if not len(self.scales):
            return Rows(values)
        return Rows(values, self.scales[rows], self.whole_norms[rows])

    def as_float64(self) -> Array:
        """The rows as the metric compares them: scaled to length 1 if they have norms."""
        if len(self.scales):
            return self.values * self.scales[:, None]
        return self.values.astype(np.float64, copy=False)


def _summed(add: Any, dtype: Any) -> Any:
    """The sum over two rows' columns that `add(total, x, y, *extra)` builds up in `dtype`.

    The order is the same on every CPU, and nothing is fused, so float sums have the same bits
    everywhere. Narrow float64 sums run from left to right, as the tile loop's do.
    """
    narrow, few_lanes = (NARROW, 1) if dtype == np.float64 else (8, 8)

    @inline
    def sum_in(total: Block, x: Array, i: int, y: Array, j: int, extra: Any) -> float:
        step = shape_of(total)[1]
        left = x.shape[1] % step
        whole = x.shape[1] - left
        for at in range(0, whole, step):
            xs, ys = load(x, (i, at), total), load(y, (j, at), total)
            total = add(total, convert(xs, total), convert(ys, total), *extra)
        if left:
            xs, ys = load_some(x, (i, whole), left, total), load_some(y, (j, whole), left, total)
            total = add(total, convert(xs, total), convert(ys, total), *extra)
        return np.float64(sum_of(total))

    @inline
    def row_sum(a: Rows, i: int, b: Rows, j: int, extra: Any = ()) -> float:
        if a.values.shape[1] <= narrow:
            return sum_in(zeros(dtype, 1, few_lanes), a.values, i, b.values, j, extra)
        return sum_in(zeros(dtype, 1, 16), a.values, i, b.values, j, extra)

    return row_sum


@inline
def _add_differing_bits(total: Block, x: Block, y: Block) -> Block:
    return add_bits(total, x ^ y)


@inline
def _add_products(total: Block, x: Block, y: Block) -> Block:
    return total + x * y


@inline
def _add_scaled_gaps(total: Block, x: Block, y: Block, x_scale: float, y_scale: float) -> Block:
    return _add_squared_gaps(total, x * x_scale, y * y_scale)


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


def _unchanged(scores: Array) -> Array:
    return scores


class Metric(NamedTuple):
    """Search ranks by a *score*, `norm(a - b) ** power`; `report` makes it a distance, in place."""

    distance: Any
    byte_distance: Any = None  # for rows of one integer type; without it, rows are always floats
    rough_add: Any = None  # what builds the same sum up, in any order and precision
    report: Callable[[Array], Array] = _unchanged
    integer_step: steps.Step | None = None
    float_step: steps.Step | None = None
    exact_step: steps.Step | None = None  # gives the bits of `distance` on narrow float64 rows
    power: int = 1
    unit_rows: bool = False  # whether rows are scaled to length 1 first
    extended: Any = None  # the same metric, as one on extended rows


_SQUARED = Metric(
    _summed(_add_squared_gaps, np.float64),
    _summed(_add_squared_gaps, np.int32),
    steps.FLOAT_SQUARES.add,
    integer_step=steps.BYTE_SQUARES,
    float_step=steps.FLOAT_SQUARES,
    exact_step=steps.EXACT_SQUARES,
    power=2,
    extended=Metric(extended.sum_of_squares, report=extended.as_squares),
)
_differing_bits = _summed(_add_differing_bits, np.int32)

METRICS = {
    "euclidean": _SQUARED._replace(
        report=_roots, extended=_SQUARED.extended._replace(report=extended.as_roots)
    ),
    "sqeuclidean": _SQUARED,
    "manhattan": Metric(
        _summed(_add_gaps, np.float64),
        _summed(_add_gaps, np.int32),
        _add_gaps,
        integer_step=steps.BYTE_GAPS,
        float_step=steps.FLOAT_GAPS,
        exact_step=steps.FLOAT_GAPS,
        extended=Metric(extended.sum_of_gaps),
    ),
    "cosine": _SQUARED._replace(
        distance=_unit_gap,
        byte_distance=_unit_gap_of_bytes,
        exact_step=None,
        report=lambda scores: np.multiply(scores, 0.5, out=scores),
        unit_rows=True,
        extended=None,
    ),
    "hamming": Metric(
        _differing_bits,
        _differing_bits,
        _add_differing_bits,
        report=lambda scores: scores.astype(np.int32, copy=False),
        integer_step=steps.HAMMING,
    ),
}

# On bits these scores are all the Hamming count.
BIT_METRICS = {
    name: METRICS["hamming"]._replace(report=METRICS[name].report)
    for name in ("hamming", "euclidean", "sqeuclidean", "manhattan")
}
