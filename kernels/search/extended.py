"""Distances that plain float64 would lose: between huge integers, and between tiny floats.

Nanosecond timestamps are rounded before they can be subtracted, and gaps near 1e-170 vanish when
they are squared. Such rows are *extended*, and then searched pair by pair:

    [each entry's leading part, as a float64 | what that leaves of each entry]

A sum of squares that could have underflowed is taken again of magnified gaps. It is scored as
-1 / sum, which keeps its order and comes before all ordinary scores.
"""

from collections.abc import Callable

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import EXACT_IN_FLOAT64, Array, frozen, refuse_entries
from kernels.runtime.finite import holds_everywhere
from kernels.runtime.parallel import run_all, split
from kernels.search.rows import NARROW, SUM_LANES, Rows
from kernels.simd.arithmetic import sum_of
from kernels.simd.memory import load, scratch, store, zeros

SAFE_DISTANCE = 1e-140  # beside its square, whatever underflows is less than one rounding
SAFE_SCORE = SAFE_DISTANCE * SAFE_DISTANCE
_SAFE_ENTRY = SAFE_DISTANCE * EXACT_IN_FLOAT64  # a safe distance from every other float64
_MAGNIFIER = 2.0**600  # gives the least float64 a square, and the safe distance a finite one
_SPARE_BITS = 64 - 53
_ENTRIES_AT_ONCE = 1 << 16
_NONE = np.empty(0, np.int64)

# Tells which two rows the distances at some places, counted flat, lie between.
type PairsAt = Callable[[Array], tuple[Array, Array]]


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
    rest = len(x) // 2 + column
    return (x[column] - y[column]) + (x[rest] - y[rest])


@inline
def _sum(x: Array, y: Array, scale: float, power: int) -> float:
    """In the order of the plain sums, so that a row's distances do not depend on its company."""
    width, like, totals = len(x) // 2, zeros(x, 1, SUM_LANES), scratch(x, SUM_LANES)
    store(totals, 0, like)
    for column in range(width):
        gap = _gap(x, y, column) * scale
        totals[column % SUM_LANES if width > NARROW else 0] += gap * gap if power == 2 else abs(gap)
    return sum_of(load(totals, 0, like))


@inline
def sum_of_gaps(a: Rows, i: int, b: Rows, j: int) -> float:
    return _sum(a.values[i], b.values[j], 1.0, 1)


@inline
def widest_gap(a: Rows, i: int, b: Rows, j: int) -> float:
    x, y, widest = a.values[i], b.values[j], 0.0
    for column in range(len(x) // 2):
        widest = max(widest, abs(_gap(x, y, column)))
    return widest


@inline
def sum_of_squares(a: Rows, i: int, b: Rows, j: int) -> float:
    total = _sum(a.values[i], b.values[j], 1.0, 2)
    if total >= SAFE_SCORE:
        return total
    return -1 / _sum(a.values[i], b.values[j], _MAGNIFIER, 2)


def as_squares(scores: Array) -> Array:
    magnified = scores < 0
    scores[magnified] = -1 / scores[magnified] / _MAGNIFIER / _MAGNIFIER
    return scores


def as_roots(scores: Array) -> Array:
    magnified = scores < 0
    np.sqrt(abs(scores), out=scores)
    scores[magnified] = 1 / scores[magnified] / _MAGNIFIER
    return scores


def _has_tiny_entries(values: Array) -> bool:
    return bool(((abs(values) < _SAFE_ENTRY) & (values != 0)).any())


def _not_copies(a: Array, rows: Array, b: Array, others: Array) -> list[Array]:
    def differing(part: slice) -> Array:
        entries = np.flatnonzero(a.take(rows[part], 0) != b.take(others[part], 0))
        return rows[part][entries // a.shape[1]]

    width = a.shape[1]
    return run_all(differing, split(len(rows), 4 * width, most=1 + _ENTRIES_AT_ONCE // width))


def underflowed(
    a: Array, b: dict[int, Array], distances: Array, safe: float, pairs_at: PairsAt
) -> Array:
    """The rows of `a` with a distance or score under `safe` to a row of `b` that is no copy.

    `b` comes in parts, each under the number of its first row.
    """
    found, sides = [_NONE], [side for side in (a, *b.values()) if side.dtype.itemsize == 8]
    if not sides:
        return _NONE
    inputs_are_quicker = sum(side.size for side in sides) <= a.size + distances.size // 8 + 2048
    if inputs_are_quicker and not any(map(_has_tiny_entries, sides)):
        return _NONE
    flat = distances.reshape(-1)
    if holds_everywhere(lambda part: flat[part].min() >= safe, flat.size):
        return _NONE
    rows, others = pairs_at(np.flatnonzero(distances < safe))
    for first, part in b.items():
        own = (others >= first) & (others < first + len(part))
        found += _not_copies(a, rows[own], part, others[own] - first)
    return np.unique(np.concatenate(found))
