"""Checking arguments, and allocating what kernels need."""

import ctypes
import math
import mmap
import weakref
from collections import deque
from functools import cache, partial
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from kernels.runtime.errors import InputError

type Array = NDArray[Any]

CACHE_LINE = 64
INT32_MAX = 2**31 - 1
EXACT_IN_FLOAT64 = 2**53  # every whole number up to this size

_FEW_BYTES, _CHUNK_BYTES = 1 << 16, 1 << 22
_spare_chunks: deque[mmap.mmap] = deque(maxlen=64)


def whole_number(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return int(value)


def positive(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a finite number above 0, not {value!r}")
    return float(value)


def not_negative(name: str, value: Any) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < math.inf:
        raise InputError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)


def one_of(name: str, value: Any, choices: Any) -> Any:
    if value not in list(choices):
        raise InputError(f"{name} must be one of {', '.join(map(str, choices))}; got {value!r}")
    return value


def frozen(array: Array, dtype: DTypeLike | None = None) -> Array:
    """A read-only, native, row-major form of `array`: one type, so one compilation, for all."""
    contiguous = np.ascontiguousarray(array, dtype or array.dtype.newbyteorder("="))
    view = contiguous.ravel().reshape(contiguous.shape)  # a lone row may have had any stride
    if not view.flags.aligned:
        view = view.copy()
    view.setflags(write=False)
    return view


def compilable(array: Array) -> Array:
    """`frozen(array)`, with a stand-in for the dtypes that blocks cannot hold."""
    if array.dtype == bool:
        stored = frozen(array).view(np.uint8)  # any byte but 0 is true; Pillow uses 255
        return stored if stored.max(initial=0) <= 1 else frozen(stored != 0).view(np.uint8)
    return frozen(array, {"e": np.float32, "g": np.float64}.get(array.dtype.char))


def refuse_entries(name: str, matrix: Array, wrong: Array, rule: str) -> None:
    """Raise an error that names the first entry of `matrix` where `wrong` is set."""
    if wrong.any():
        place = tuple(int(axis) for axis in np.unravel_index(wrong.argmax(), wrong.shape))
        raise InputError(f"{name} must {rule}, but {name}{list(place)} is {matrix[place]}")


def _aligned(allocate: Any, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    raw = allocate(math.prod(shape) * np.dtype(dtype).itemsize + CACHE_LINE, np.uint8)
    address = ctypes.addressof(ctypes.c_char.from_buffer(raw))  # quicker than raw.ctypes.data
    return np.ndarray(shape, dtype, raw, -address % CACHE_LINE)


# Arrays that start on a cache line, so that no vector load straddles two.
aligned_zeros, aligned_empty = partial(_aligned, np.zeros), partial(_aligned, np.empty)


def recycled_empty(shape: tuple[int, int], dtype: DTypeLike) -> Array:
    """Scratch whose memory, once it is let go, serves the next. Fresh pages are slow to touch."""
    if not _FEW_BYTES < shape[0] * shape[1] * np.dtype(dtype).itemsize <= _CHUNK_BYTES:
        return np.empty(shape, dtype)
    try:
        chunk = _spare_chunks.pop()
    except IndexError:
        chunk = mmap.mmap(-1, _CHUNK_BYTES, access=mmap.ACCESS_COPY)
    array: Array = np.ndarray(shape, dtype, chunk)  # all its views keep it alive
    weakref.finalize(array, _spare_chunks.append, chunk)
    return array


@cache
def largest(dtype: Any) -> Any:
    return np.inf if np.dtype(dtype).kind == "f" else np.iinfo(dtype).max


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
