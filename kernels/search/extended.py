"""Distances that plain float64 would lose: between huge integers, and between tiny floats.

Nanosecond timestamps are rounded before they can be subtracted, and gaps near 1e-170 vanish when
they are squared. Such rows are *extended*, and then searched pair by pair:

    [each entry's leading part, as a float64 | what that leaves of each entry]

A sum of squares that could have underflowed is taken again of magnified gaps. It is scored as
-1 / sum, which keeps its order and comes before all ordinary scores.
"""

from typing import Any

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import EXACT_IN_FLOAT64, Array, frozen, refuse_entries
from kernels.runtime.parallel import run_all, split

_SAFE_DISTANCE = 1e-140  # beside its square, whatever underflows is less than one rounding
_SAFE_ENTRY = _SAFE_DISTANCE * EXACT_IN_FLOAT64  # a safe distance from every other float64
_MAGNIFIER = 2.0**600  # gives the least float64 a square, and the safe distance a finite one
_SPARE_BITS = 64 - 53


def exceeds_float64(matrix: Array) -> bool:
    """Whether some entry may be no float64."""
    if matrix.dtype.kind == "f":
        return matrix.itemsize > 8 and bool(_split(matrix)[1].any())
    return matrix.itemsize == 8 and (
        matrix.min(initial=0) < -EXACT_IN_FLOAT64 or matrix.max(initial=0) > EXACT_IN_FLOAT64
    )


def _split(matrix: Array) -> tuple[Array, Array]:
    if matrix.dtype.kind != "f" and matrix.itemsize == 8:
        is_large = (matrix < -EXACT_IN_FLOAT64) | (matrix > EXACT_IN_FLOAT64)
        rest = np.fmod(matrix, 1 << _SPARE_BITS) * is_large
        return matrix - rest, rest
    with np.errstate(all="ignore"):  # NaN and infinity are refused with the leading parts
        leading = matrix.astype(np.float64)
        return leading, np.nan_to_num(matrix - leading, posinf=0, neginf=0)


def extend(name: str, matrix: Array) -> Array:
    leading, rest = _split(matrix)
    refuse_entries(name, matrix, (leading == 0) & (rest != 0), "be within the range of float64")
    return frozen(np.hstack([leading, rest], dtype=np.float64))


@inline
def _gap(x: Array, y: Array, column: int) -> float:
    rest = column + len(x) // 2
    return (x[column] - y[column]) + (x[rest] - y[rest])


@inline
def sum_of_gaps(a: Any, i: int, b: Any, j: int) -> float:
    total = 0.0
    for column in range(a.values.shape[1] // 2):
        total += abs(_gap(a.values[i], b.values[j], column))
    return total


@inline
def _squares(x: Array, y: Array, scale: float) -> float:
    total = 0.0
    for column in range(len(x) // 2):
        gap = _gap(x, y, column) * scale
        total += gap * gap
    return total


@inline
def sum_of_squares(a: Any, i: int, b: Any, j: int) -> float:
    total = _squares(a.values[i], b.values[j], 1.0)
    if total >= _SAFE_DISTANCE**2:
        return total
    return -1 / _squares(a.values[i], b.values[j], _MAGNIFIER)


def as_squares(scores: Array) -> Array:
    magnified = scores < 0
    scores[magnified] = -1 / scores[magnified] / _MAGNIFIER / _MAGNIFIER
    return scores


def as_roots(scores: Array) -> Array:
    magnified = scores < 0
    np.sqrt(abs(scores), out=scores)
    scores[magnified] = 1 / scores[magnified] / _MAGNIFIER
    return scores


@kernel
def _mark_unsafe(a: Array, b: Array, distances: Array, indices: Array | None, marks: Array) -> None:
    for row in range(len(distances)):
        differences = 0
        for place in range(distances.shape[1]):
            if distances[row, place] < _SAFE_DISTANCE:
                own, other = a[row], b[place if indices is None else indices[row, place]]
                for column in range(len(own)):
                    differences += own[column] != other[column]
        marks[row] = differences > 0


def _has_tiny_entries(values: Array) -> bool:
    return bool(((abs(values) < np.float64(_SAFE_ENTRY)) & (values != 0)).any())


def underflowed(a: Array, b: Array, distances: Array, indices: Array | None = None) -> Array | None:
    """The rows of `a` with a distance too small to trust, to a row of `b` that is not their copy.

    The columns of `distances` are all rows of `b`, or those in `indices`. None if there are none.
    """
    if max(a.itemsize, b.itemsize) < 8:
        return None
    inputs_are_quicker = 8 * (a.size + b.size) < distances.size
    if inputs_are_quicker and not (_has_tiny_entries(a) or _has_tiny_entries(b)):
        return None
    if distances.min(initial=1) >= _SAFE_DISTANCE:
        return None
    marks = np.empty(len(a), bool)

    def mark(rows: slice) -> None:
        chosen = None if indices is None else indices[rows]
        _mark_unsafe(a[rows], b, distances[rows], chosen, marks[rows])

    run_all(mark, split(len(a), distances.shape[1] * (1 + a.shape[1] / 8)))
    return np.flatnonzero(marks) if marks.any() else None
