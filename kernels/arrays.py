"""Checking what callers pass, and allocating what kernels need."""

import ctypes
import math
from functools import partial
from numbers import Integral, Real
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Array: TypeAlias = NDArray[Any]

CACHE_LINE = 64
INT32_MAX = 2**31 - 1


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < least:
        raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def not_negative(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise ValueError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Any) -> Any:
    if value not in list(choices):
        raise ValueError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r}")
    return value


def as_matrix(name: str, values: ArrayLike) -> Array:
    """`values` as a two-dimensional array of real numbers, without a copy."""
    matrix = np.asarray(values)
    if matrix is not values and np.ma.is_masked(values):
        raise ValueError(f"{name} has masked entries; fill or drop them first")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must be a dense array of real numbers, not of {matrix.dtype}")
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise ValueError(
            f"{name} must have one row per item and at least one column; got shape {matrix.shape}"
        )
    return matrix


def frozen(array: Array, dtype: DTypeLike | None = None) -> Array:
    """A read-only, native, row-major form of `array`: one type, so one compilation, for all."""
    view = np.ascontiguousarray(array, dtype or array.dtype.newbyteorder("=")).view()
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view


def compilable(array: Array) -> Array:
    """`frozen(array)`, with a stand-in for the dtypes that blocks cannot hold."""
    if array.dtype == bool:
        return frozen(array).view(np.uint8)
    return frozen(array, {"e": np.float32, "g": np.float64}.get(array.dtype.char))


def refuse_entries(name: str, matrix: Array, wrong: Array, rule: str) -> None:
    """Raise an error that names the first entry of `matrix` where `wrong` is set."""
    if wrong.any():
        place = tuple(int(axis) for axis in np.unravel_index(wrong.argmax(), wrong.shape))
        raise ValueError(f"{name} must {rule}, but {name}{list(place)} is {matrix[place]}")


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    raw = allocate(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))  # quicker than raw.ctypes.data
    return np.ndarray(shape, dtype, raw, -address % CACHE_LINE)


# Arrays that start on a cache line, so that no vector load straddles two.
aligned_zeros, aligned_empty = partial(_aligned, np.zeros), partial(_aligned, np.empty)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
