"""Checked rows: what callers pass, as bits, bytes or floats."""

import math
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import INT32_MAX, Array, frozen, refuse_entries
from kernels.runtime.errors import InputError
from kernels.runtime.finite import check_finite, holds_everywhere
from kernels.runtime.parallel import run_all, split
from kernels.search.bits import Bits, packed_rows
from kernels.search.definitions import dot
from kernels.search.extended import exceeds_float64, extend
from kernels.search.metrics import METRICS, Metric, metric_name
from kernels.search.rows import Rows

# Squares of larger numbers would overflow a float64.
LARGEST = 1e150
# Scores of wider byte rows would overflow an int32.
WIDEST_BYTES = INT32_MAX // 255**2
_ENTRIES_AT_ONCE = 1 << 16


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
        ordinary &= 1 / (LARGEST * LARGEST) <= square < LARGEST * LARGEST
        rows.scales[row] = 1 / math.sqrt(square) if square else 0.0
        whole = square < INT32_MAX and square == np.floor(square)
        for value in rows.values[row, : rows.values.shape[1] * whole]:
            whole &= value == np.floor(value)
        rows.whole_norms[row] = square if whole else -1
    return ordinary


def _fit_bytes(integers: Array) -> bool:
    return bool(0 <= integers.min(initial=0) <= integers.max(initial=0) <= 255)


def as_bytes(values: Array) -> Array:
    """`values` as uint8 if that loses nothing, and otherwise as they are."""
    if values.itemsize == 1:
        return values
    if values.dtype.kind != "f":
        return frozen(values, np.uint8) if _fit_bytes(values[:8]) and _fit_bytes(values) else values
    flat = values.reshape(-1)
    if not all(map(float.is_integer, flat[:: 1 + len(flat) // 16].tolist())):
        return values
    out = np.empty(values.size, np.uint8)
    exact = holds_everywhere(lambda part: _copy_as_bytes(flat[part], out[part]), flat.size)
    return frozen(out.reshape(values.shape)) if exact else values


def _as_numbers(matrix: Array, compact: bool) -> Array:
    """Bytes, float32 or float64, by the dtype alone unless `compact`."""
    if matrix.itemsize == 1:
        return frozen(matrix, np.int8 if matrix.dtype == np.int8 else np.uint8)
    if compact and matrix.dtype.kind != "f" and (whole := as_bytes(matrix)) is not matrix:
        return whole
    values = frozen(matrix, np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64)
    return as_bytes(values) if compact and matrix.dtype.kind == "f" else values


def _as_floats(name: str, matrix: Array) -> Array:
    """For a metric whose arithmetic is unknown, and might wrap around in integers."""
    if matrix.dtype.kind != "f" and exceeds_float64(matrix):
        raise InputError(
            f"{name} hold integers beyond 2**53, which this metric's floats would round"
        )
    return frozen(matrix, np.float32 if matrix.dtype.char == "f" else np.float64)


def check_rows(name: str, rows: Rows) -> Rows:
    is_float = isinstance(rows.values, np.ndarray) and rows.values.dtype.kind == "f"
    if is_float and not len(rows.scales):  # measuring them was a check
        check_finite(name, rows.values, LARGEST)
    return rows


def scores_show_faults(metric: Metric, rows: Rows) -> bool:
    """Whether every entry that `check_rows` refuses spoils a score. A zero hides a huge factor."""
    return metric.is_tuned and not (metric.is_product and rows.values.itemsize == 8)


def _with_norms(name: str, values: Array) -> Rows:
    count, width = values.shape
    rows = Rows(values, np.empty(count), np.empty(count, np.int32))
    most = 1 + _ENTRIES_AT_ONCE // width if values.itemsize == 1 else None  # to convert at a time

    def measure(share: slice) -> bool:
        part = rows.part(share)
        return bool(_measure(Rows(frozen(part.values, np.float32), *part[1:]) if most else part))

    if not all(run_all(measure, split(count, 20 + width / 2, most=most))):
        if values.dtype.kind == "f" and not (rows.scales > 1 / LARGEST).all():
            check_finite(name, values, LARGEST)
        tiny = (rows.scales == 0) | (rows.scales > LARGEST)  # their squares underflow
        if values[tiny].any():
            rule = f"have lengths of 0 or above {1 / LARGEST}"
            refuse_entries(name, values, tiny[:, None] & (values != 0), rule)
    return rows


class Space(NamedTuple):
    """How rows are read and compared."""

    name: str
    on_numbers: Metric
    width: int
    bits: bool = False
    extended: bool = False

    @staticmethod
    def of(metric: str, given: Any) -> Space:
        chosen = METRICS[name := metric_name(metric)]
        binary = isinstance(given, Bits) or given.dtype == bool
        bits = chosen.needs_bits or (binary and chosen.on_bits is not None)
        is_huge = bool(chosen.extended) and isinstance(given, np.ndarray) and exceeds_float64(given)
        return Space(name, chosen, given.shape[1], bits, is_huge)

    @property
    def metric(self) -> Metric:
        if self.bits:
            return self.on_numbers.on_bits or self.on_numbers
        return (self.extended and self.on_numbers.extended) or self.on_numbers

    @property
    def distance_type(self) -> type:
        return np.int32 if self.name == "hamming" else np.float64

    def including(self, name: str, given: Any) -> Space:
        """The space in which both this one's rows and `given` lose nothing."""
        if given.shape[1] != self.width:
            may_be_packed = self.bits and given.shape[1] == -(-self.width // 8)
            hint = "; give packed bytes to Bits.from_packed" * may_be_packed
            raise InputError(
                f"{name} have {given.shape[1]} columns, but points have {self.width}{hint}"
            )
        other = Space.of(self.name, given) if self.name in METRICS else self
        if other == self:
            return self
        return self._replace(
            bits=self.bits and other.bits, extended=self.extended or other.extended
        )

    def unchecked_rows(self, name: str, given: Any, compact: bool = False) -> Rows:
        """Rows that may still hold NaN or huge numbers. `compact` turns whole numbers to bytes."""
        if not isinstance(given, np.ndarray | Bits):
            return Rows(given)  # on a GPU, and read there
        if self.bits:
            return Rows(frozen(packed_rows(name, given).words))
        matrix, metric = np.asarray(given), self.metric
        if self.extended:
            return Rows(extend(name, matrix))
        values = _as_numbers(matrix, compact) if metric.is_tuned else _as_floats(name, matrix)
        return _with_norms(name, values) if metric.unit_rows else Rows(values)

    def rows(self, name: str, given: Any, compact: bool = False) -> Rows:
        return check_rows(name, self.unchecked_rows(name, given, compact))


def sums_in_int32(dtype: np.dtype, width: int) -> bool:
    """Whether int32 arithmetic is exact between such rows."""
    return bool(dtype == np.int32 or (dtype.itemsize == 1 and width <= WIDEST_BYTES))
