"""Bringing what callers pass into the narrowest exact form: bits, bytes or floats."""

import math
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import INT32_MAX, Array, frozen, one_of, refuse_entries
from kernels.runtime.errors import InputError
from kernels.runtime.finite import LARGEST_FLOAT, check_finite, holds_everywhere
from kernels.runtime.parallel import run_all, split
from kernels.search.bits import Bits, pack_bits
from kernels.search.extended import exceeds_float64, extend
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
        out[i] = np.uint8(np.int32(value if 0 <= value <= 255 else np.float32(0)))
        exact &= out[i] == value
    return exact


@kernel
def _measure(rows: Rows) -> bool:
    """Fill in the rows' norms, and tell whether all are far from overflow and underflow."""
    ordinary = True
    for row in range(np.uint64(len(rows.values))):
        square = dot(rows, row, rows, row)
        ordinary &= LARGEST**-2 <= square < LARGEST**2
        rows.scales[row] = 1 / math.sqrt(square) if square else 0.0
        whole = square < INT32_MAX and square == np.floor(square)
        for value in rows.values[row, : rows.values.shape[1] * whole]:
            whole &= value == np.floor(value)
        rows.whole_norms[row] = square if whole else -1
    return ordinary


def _as_bytes(values: Array) -> Array | None:
    """`values` as uint8, if that loses nothing."""
    flat, out = values.reshape(-1), np.empty(values.size, np.uint8)
    if _copy_as_bytes(flat[:64], out[:64]) and holds_everywhere(
        lambda part: _copy_as_bytes(flat[part], out[part]), flat.size
    ):
        return frozen(out.reshape(values.shape))
    return None


def _fit_bytes(integers: Array) -> bool:
    return bool(0 <= integers.min(initial=0) <= integers.max(initial=0) <= 255)


def _narrowest(matrix: Array) -> Array:
    if matrix.dtype.itemsize == 1:
        return frozen(matrix, np.int8 if matrix.dtype == np.int8 else np.uint8)
    if matrix.dtype.kind in "iu" and _fit_bytes(matrix[:8]) and _fit_bytes(matrix):
        return frozen(matrix, np.uint8)
    values = frozen(matrix, np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64)
    whole = _as_bytes(values)
    return values if whole is None else whole


def _as_floats(name: str, matrix: Array) -> Array:
    """For a metric whose arithmetic is unknown, and might wrap around in integers."""
    if matrix.dtype.kind != "f" and exceeds_float64(matrix):
        raise InputError(
            f"{name} hold integers beyond 2**53, which this metric's floats would round"
        )
    return frozen(matrix, np.float32 if matrix.dtype.char == "f" else np.float64)


def finite_bound(rows: Rows) -> float:
    """The largest magnitude that entries may have; 0 if they need no check."""
    needs_check = rows.values.dtype.kind == "f" and not len(rows.scales)
    return min(LARGEST, LARGEST_FLOAT[rows.values.itemsize]) if needs_check else 0.0


def check_rows(name: str, rows: Rows) -> Rows:
    if finite_bound(rows):
        check_finite(name, rows.values, LARGEST)
    return rows


def _with_norms(name: str, values: Array) -> Rows:
    rows = Rows(values, np.empty(len(values)), np.empty(len(values), np.int32))
    shares = split(len(values), 20 + values.shape[1] / 2)
    if not all(run_all(lambda part: _measure(rows.part(part)), shares)):
        if values.dtype.kind == "f" and not (rows.scales > 1 / LARGEST).all():
            check_finite(name, values, LARGEST)
        tiny = (rows.scales == 0) | (rows.scales > LARGEST)  # their squares underflow
        if values[tiny].any():
            rule = f"have lengths of 0 or above {1 / LARGEST}"
            refuse_entries(name, values, tiny[:, None] & (values != 0), rule)
    return rows


class Space(NamedTuple):
    """How rows are read and compared: fixed by the points, then applied to the queries."""

    metric: Metric
    width: int
    bits: bool = False
    extended: bool = False

    @staticmethod
    def of(metric: str, *given: Array | Bits) -> "Space":
        one_of("metric", metric, METRICS)
        binary = all(isinstance(rows, Bits) or rows.dtype == bool for rows in given)
        bits = metric == "hamming" or (binary and metric in BIT_METRICS)
        chosen, width = (BIT_METRICS if bits else METRICS)[metric], given[0].shape[1]
        for rows in given if chosen.extended else ():
            if isinstance(rows, np.ndarray) and exceeds_float64(rows):
                return Space(chosen.extended, width, extended=True)
        return Space(chosen, width, bits)

    def can_read(self, other: "Space") -> bool:
        """Whether rows that would by themselves be read in `other` lose nothing in this one."""
        return (other.bits or not self.bits) and (self.extended or not other.extended)

    def check_width(self, name: str, given: Any) -> None:
        if given.shape[1] != self.width:
            raise InputError(f"{name} have {given.shape[1]} columns, but points have {self.width}")

    def unchecked_rows(self, name: str, given: Array | Bits) -> Rows:
        """Rows that may still hold NaN or huge numbers."""
        self.check_width(name, given)
        if self.bits:
            return Rows(frozen(pack_bits(given).words))
        matrix = np.asarray(given)
        if self.extended:
            return Rows(extend(name, matrix))
        values = _narrowest(matrix) if self.metric.byte_distance else _as_floats(name, matrix)
        return _with_norms(name, values) if self.metric.unit_rows else Rows(values)

    def rows(self, name: str, given: Array | Bits) -> Rows:
        return check_rows(name, self.unchecked_rows(name, given))


def are_integers(a: Rows, b: Rows) -> bool:
    """Whether int32 arithmetic is exact between these rows."""
    dtype, width = a.values.dtype, a.values.shape[1]
    narrow = dtype.itemsize == 1 and width <= WIDEST_BYTES
    return bool(dtype == b.values.dtype and (narrow or dtype == np.int32))


def exact_distance(metric: Metric, a: Rows, b: Rows) -> Any:
    return (are_integers(a, b) and metric.byte_distance) or metric.distance
