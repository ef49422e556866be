"""From whatever callers pass to NumPy arrays, with nothing dropped or rounded on the way."""

import sys
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernels.runtime.arrays import EXACT_IN_FLOAT64, Array, refuse_entries
from kernels.runtime.errors import InputError

_SCALARS = int, float, str, np.generic


def is_a(values: Any, module: str, kind: str) -> bool:
    """Nothing can be of a library's type unless that library has been imported."""
    return isinstance(values, getattr(sys.modules.get(module), kind, ()))


def unwrapped(name: str, values: Any) -> Any:
    """`values` without what `np.asarray` would trip over, or drop without a word."""
    if isinstance(values, list | tuple):
        plain = all(issubclass(kind, _SCALARS) for kind in set(map(type, values)))
        return values if plain else [unwrapped(name, row) for row in values]
    if type(values) is np.ndarray and values.dtype.kind != "V":
        return values
    if isinstance(values, np.ma.MaskedArray) and np.ma.is_masked(values):
        raise InputError(f"{name} has masked entries; fill or drop them first")
    is_tensor = is_a(values, "torch", "Tensor")
    from_sparse_library = "sparse" in type(values).__module__.split(".")
    if from_sparse_library or (is_tensor and "sparse" in str(values.layout)):
        raise InputError(f"{name} is sparse, and only dense arrays are supported")
    if is_tensor:
        is_short = values.is_floating_point() and values.element_size() < 4
        return (values.float() if is_short else values).numpy(force=True)
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "V" and np.can_cast(dtype, np.float32):
        return np.asarray(values).astype(np.float32)  # such as JAX's bfloat16
    return values


def unrounded(values: Any, array: Array) -> Array:
    """`array`, or a wider one if it has rounded large integers that `values` held beside floats."""
    is_mixed = getattr(values, "dtype", object) == np.dtype(object)  # lists and frames too
    if is_mixed and array.dtype == np.float64 and (large := abs(array) >= EXACT_IN_FLOAT64).any():
        entries = np.asarray(values.astype(object) if hasattr(values, "astype") else values, object)
        if any(isinstance(entry, Integral) for entry in entries[large]):
            return entries.astype(np.longdouble)
    return array


def _from_frame(frame: Any) -> Array:
    """Left to itself, pandas boxes every entry if it meets bools or nullable columns."""
    dtypes = [getattr(dtype, "numpy_dtype", dtype) for dtype in set(frame.dtypes)]
    numeric = all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)
    if dtypes and numeric and not frame.isna().to_numpy().any():
        return frame.to_numpy(np.result_type(*dtypes))
    return frame.to_numpy()


def _as_numpy(name: str, values: Any) -> Array:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise InputError(f"{name} must have rows of equal length: {error}") from None


def _each(test: Callable[[Any], bool], objects: Array) -> Array:
    return np.fromiter(map(test, objects.flat), bool, objects.size).reshape(objects.shape)


def _is_number(entry: Any) -> bool:
    if isinstance(entry, int):
        return -(2**63) <= entry < 2**64
    return isinstance(entry, float | np.floating | np.integer | np.bool)


def _unboxed(name: str, objects: Array) -> Array:
    rule = "hold real numbers of up to 64 bits, with none missing"
    refuse_entries(name, objects, ~_each(_is_number, objects), rule)
    return as_array(name, objects.tolist()).reshape(objects.shape)


def as_array(name: str, values: ArrayLike) -> Array:
    """`values` as an array of real numbers, without a copy if it is one."""
    if type(values) is np.ndarray and values.dtype.kind in "biuf":
        return values
    given = unwrapped(name, values)
    array = _from_frame(given) if is_a(given, "pandas", "DataFrame") else _as_numpy(name, given)
    if array.dtype == object:
        return _unboxed(name, array)
    if array.dtype.kind in "biuf":
        return unrounded(given, array)
    raise InputError(f"{name} must be an array of real numbers, not of {array.dtype}")


def as_matrix(name: str, values: ArrayLike) -> Array:
    matrix = as_array(name, values)
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(
            f"{name} must have one row per item and at least one column; got shape {matrix.shape}"
        )
    return matrix


def _is_missing(label: Any) -> bool:
    same = label == label  # pandas' NA is neither equal nor unequal to itself
    return label is None or (same is not True and same is not np.True_)


def as_labels(name: str, values: ArrayLike) -> Array:
    """`values` as an array of any type, with no entry missing or changed."""
    given = unwrapped(name, values)
    labels = entries = _as_numpy(name, given)
    if labels.dtype.kind in "biu":
        return labels
    if labels.dtype.kind == "T" or isinstance(given, list | tuple):
        entries = np.asarray(given, object)  # NumPy spells numbers and NaN out among words
    missing = _each(_is_missing, entries) if entries.dtype == object else entries != entries
    refuse_entries(name, entries, missing, "hold no NaN or missing value")
    return labels if entries is labels or (labels == entries).all() else entries
