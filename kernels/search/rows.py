"""Bringing what callers pass into the narrowest exact form: bits, bytes or floats."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.arrays import INT32_MAX, Array, frozen, one_of, refuse_entries
from kernels.finite import LARGEST_FLOAT, check_finite, holds_everywhere
from kernels.jit import inline, kernel
from kernels.parallel import run_all, split
from kernels.search.bits import Bits, pack_bits
from kernels.search.metrics import BIT_METRICS, METRICS, Metric, Rows, dot

# Squares of larger numbers would overflow a float64.
LARGEST = 1e150
# Scores of wider byte rows would overflow an int32.
WIDEST_BYTES = INT32_MAX // 255**2


@kernel
def _copy_as_bytes(flat: Array, out: Array) -> bool:
    exact = True
    for i in range(len(flat)):
        value = flat[i]
        out[i] = np.uint8(np.int32(value if 0 <= value <= 255 else value * 0))
        exact &= out[i] == value
    return exact


@kernel
def _sum_squares(rows: Rows) -> None:
    for row in range(len(rows.values)):
        rows.squared_norms[row] = dot(rows, row, rows, row)
        rows.whole[row] = rows.squared_norms[row] < 2**31
        for value in rows.values[row]:
            if value != np.floor(value):
                rows.whole[row] = False
                break


def _as_bytes(values: Array) -> Array | None:
    """`values` as uint8, if that loses nothing."""
    flat, out = values.reshape(-1), np.empty(values.size, np.uint8)
    if _copy_as_bytes(flat[:64], out[:64]) and holds_everywhere(
        lambda part: _copy_as_bytes(flat[part], out[part]), flat.size
    ):
        return frozen(out.reshape(values.shape))
    return None


def _narrowest(matrix: Array) -> Array:
    if matrix.dtype.itemsize == 1:
        return frozen(matrix, np.int8 if matrix.dtype == np.int8 else np.uint8)
    if matrix.dtype.kind in "iu" and 0 <= matrix.min(initial=0) <= matrix.max(initial=0) <= 255:
        return frozen(matrix, np.uint8)
    values = frozen(matrix, np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64)
    whole = _as_bytes(values)
    return values if whole is None else whole


def finite_bound(rows: Rows) -> float:
    """The largest magnitude that entries may have; 0 if they need no check."""
    needs_check = rows.values.dtype.kind == "f" and not len(rows.squared_norms)
    return min(LARGEST, LARGEST_FLOAT[rows.values.itemsize]) if needs_check else 0.0


def check_rows(name: str, rows: Rows) -> Rows:
    if finite_bound(rows):
        check_finite(name, rows.values, LARGEST)
    return rows


def _with_norms(name: str, values: Array) -> Rows:
    rows = Rows(values, np.empty(len(values)), np.empty(len(values), bool))
    run_all(lambda part: _sum_squares(rows.part(part)), split(len(values), values.shape[1] / 2))
    if not rows.squared_norms.max(initial=0) < LARGEST**2:
        check_finite(name, values, LARGEST)
    if (tiny := rows.squared_norms < LARGEST**-2).any():  # their squares underflow
        rule = f"have lengths of 0 or above {1 / LARGEST}"
        refuse_entries(name, values, tiny[:, None] & (values != 0), rule)
    return rows


class Space(NamedTuple):
    """How rows are read and compared: fixed by the points, then applied to the queries."""

    metric: Metric
    width: int
    bits: bool

    @staticmethod
    def of(metric: str, *given: Array | Bits) -> "Space":
        one_of("metric", metric, METRICS)
        binary = all(isinstance(rows, Bits) or rows.dtype == bool for rows in given)
        bits = metric == "hamming" or (binary and metric in BIT_METRICS)
        return Space((BIT_METRICS if bits else METRICS)[metric], given[0].shape[1], bits)

    def check_width(self, name: str, given: Any) -> None:
        if given.shape[1] != self.width:
            raise ValueError(f"{name} have {given.shape[1]} columns, but points have {self.width}")

    def unchecked_rows(self, name: str, given: Array | Bits) -> Rows:
        """Rows that may still hold NaN or huge numbers."""
        self.check_width(name, given)
        if self.bits:
            return Rows(frozen(pack_bits(given).words))
        values = _narrowest(given.unpack() if isinstance(given, Bits) else given)
        return _with_norms(name, values) if self.metric.unit_rows else Rows(values)

    def rows(self, name: str, given: Array | Bits) -> Rows:
        return check_rows(name, self.unchecked_rows(name, given))


def are_integers(a: Rows, b: Rows) -> bool:
    """Whether int32 arithmetic is exact between these rows."""
    dtype, width = a.values.dtype, a.values.shape[1]
    narrow = dtype.itemsize == 1 and width <= WIDEST_BYTES
    return bool(dtype == b.values.dtype and (narrow or dtype == np.int32))


@cache
def _capped(exact: Any, rough: Any) -> Any:
    @inline
    def distance(a: Rows, i: int, b: Rows, j: int, cap: float) -> float:
        if rough is not None and a.values.shape[1] >= 8 and cap < 1e37:
            # A float32 sum of n terms is within n roundings of the truth, underflow aside.
            margin = cap * (a.values.shape[1] + 8) * 2.0**-23 + 1e-30
            if rough(a, i, b, j) > cap + margin:
                return np.inf
        return exact(a, i, b, j)

    return distance


def capped_distance(metric: Metric, a: Rows, b: Rows) -> Any:
    """The exact distance with one more argument, a cap: above that it may answer infinity."""
    single = np.result_type(a.values, b.values) == np.float32
    exact = (are_integers(a, b) and metric.byte_distance) or metric.distance
    return _capped(exact, metric.rough_distance if single else None)
