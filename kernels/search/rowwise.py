"""Scoring pairs by the metric's definition, with no preparation at all.

Points are first *sifted*, eight at a time, by a rough sum along their rows. That sum also shows
NaN and infinity, so few queries read the points once, not once more to check them.
"""

from functools import cache
from typing import Any, NoReturn

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import INT32_MAX, Array
from kernels.runtime.errors import InputError
from kernels.runtime.finite import all_within
from kernels.search.metrics import Metric, Rows
from kernels.search.rows import check_rows, exact_distance, finite_bound
from kernels.search.screen import Screen
from kernels.search.shortlist import Shortlist, add, best_of, cut_back, new_shortlist
from kernels.simd.arithmetic import convert, lane_bits, lowest_bit, where
from kernels.simd.block import Block
from kernels.simd.memory import (
    load_some,
    load_some_of_rows,
    matrix_at,
    prefetch,
    spread,
    zeros,
)
from kernels.simd.squares import totals_of_rows

_RUN_BYTES, _LONGEST_RUN = 8192, 56  # a run of points has a bit for each in one integer
_EVERY_POINT = (1 << _LONGEST_RUN) - 1
_SUSPECT = 1 << 62  # this bit asks for the run to be checked


@inline
def _no_sieve(queries: Rows, row: int, points: Rows, first: int, count: int, cap: float) -> int:
    return _EVERY_POINT | _SUSPECT


@inline
def _scales(rows: Rows, first: int, like: Block) -> Block:
    """Those that float32 cannot hold, or that are zero, become NaN and so are never sifted out."""
    scales = spread(rows.scales, first, like)
    return where((scales > 1e-30) & (scales < 1e30), scales, np.nan)


@cache
def _sieve(add: Any, dtype: Any, unit_rows: bool) -> Any:
    bits = dtype == np.int32

    @inline
    def sum_eight(queries: Rows, row: int, points: Rows, first: int) -> Block:
        width, total, line = points.values.shape[1], zeros(dtype, 8, 8), zeros(dtype, 1, 8)
        eight = matrix_at(points.values, (first, 0), 8, width)
        if unit_rows:
            query_scale, point_scales = _scales(queries, row, line), _scales(points, first, total)
        for at in range(0, width, 8):
            for ahead in range(0, 64 if row == 0 else 0, 64 // eight.itemsize):
                prefetch(eight, (16, 8 * at + ahead))
            x = convert(load_some_of_rows(eight, (0, at), width - at, total), total)
            y = convert(load_some(queries.values, (row, at), width - at, total), total)
            total = add(total, x * point_scales, y * query_scale) if unit_rows else add(total, x, y)
        return totals_of_rows(total)

    @inline
    def sift(queries: Rows, row: int, points: Rows, first: int, count: int, cap: float) -> int:
        """A bit for each point that may be within `cap`."""
        # A float32 sum of n terms is within n roundings of the truth, underflow aside.
        rough_cap = cap * (1 + (points.values.shape[1] + 8) * 2.0**-23) + 1e-30 + 4e-6 * unit_rows
        unsifted = (1 << count) - (1 << (count - count % 8))
        wanted = unsifted | _SUSPECT if unsifted else 0
        for offset in range(0, count - 7, 8):
            totals = sum_eight(queries, row, points, first + offset)
            wanted |= lane_bits(~(totals > (min(cap, INT32_MAX) if bits else rough_cap))) << offset
            if not bits and lane_bits(~(totals < 1e30)):
                wanted |= _SUSPECT
        return wanted

    return sift


def _sieve_for(metric: Metric, queries: Rows, points: Rows) -> Any:
    if not metric.rough_add:
        return _no_sieve
    dtypes = queries.values, points.values
    dtype: Any = (
        np.int32 if points.values.dtype == np.int32 else np.result_type(*dtypes, np.float32).type
    )
    return _sieve(metric.rough_add, dtype, metric.unit_rows)


@cache
def row_loop(distance: Any, use: Any, sift: Any = _no_sieve) -> Any:
    """A kernel that calls `use(state, row, score, point)` on pairs, or stops at a fault."""

    @kernel
    def scan(
        queries: Rows, points: Rows, span: tuple[int, int], bound: float, caps: Array, state: Any
    ) -> bool:
        values, width = points.values, points.values.shape[1]
        size = min(_LONGEST_RUN, 8 * (1 + _RUN_BYTES // (8 * width * values.itemsize)))
        for first in range(span[0], span[1], size):
            count = min(size, span[1] - first)
            run = matrix_at(values, (first, 0), 1, count * width)[0]
            for row in range(np.uint64(len(queries.values))):
                wanted = sift(queries, row, points, first, count, caps[row])
                if bound and row == 0 and wanted & _SUSPECT and not all_within(run, bound):
                    return False
                wanted &= (1 << count) - 1
                while wanted:
                    point = first + lowest_bit(wanted)
                    wanted &= wanted - 1
                    score = distance(queries, row, points, point)
                    if score != score:
                        return False
                    use(state, row, score, point)
        return True

    return scan


def explain_fault(name: str, points: Rows) -> NoReturn:
    """Say why a row loop stopped."""
    check_rows(name, points)
    raise InputError("the metric gave NaN for a pair of rows; it must give every pair a number")


@inline
def _offer(lists: Shortlist, row: int, score: float, point: int) -> None:
    add(lists, row, score, point)
    if lists.counts[row] > lists.room:
        cut_back(lists, row)


class RowByRow(Screen):
    """The only screen whose points need not have been checked."""

    @property
    def pair_cost(self) -> float:
        return 4 + self.points.values[0].nbytes / 24

    def search(self, queries: Rows, span: slice, k: int) -> tuple[Array, Array]:
        count, points, metric = len(queries.values), self.points, self.metric
        lists = new_shortlist(count, k, np.float64)
        distance = exact_distance(metric, queries, points)
        scan = row_loop(distance, _offer, _sieve_for(metric, queries, points))
        for piece in self.pieces(span, count, 8):
            if not scan(queries, points, piece, finite_bound(points), lists.limits, lists):
                explain_fault("points", points)
        return best_of(lists)
