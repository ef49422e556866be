"""Scoring pairs one at a time, by the metric's definition. It needs no preparation at all.

Few queries would read the points once to check them and once to score them, so this loop does
both, on a few rows at a time.
"""

from functools import cache
from typing import Any

import numpy as np

from kernels.arrays import INT32_MAX, Array
from kernels.finite import all_within
from kernels.jit import inline, kernel
from kernels.search.metrics import Rows
from kernels.search.rows import capped_distance, check_rows, finite_bound
from kernels.search.screen import Screen
from kernels.search.shortlist import Shortlist, add, best_of, cut_back, new_shortlist
from kernels.search.steps import HAMMING
from kernels.simd.arithmetic import lane_bits, lowest_bit
from kernels.simd.memory import load_some, load_some_of_rows, matrix_at, zeros
from kernels.simd.packed import add_bits
from kernels.simd.squares import totals_of_rows

_RUN_BYTES, _LONGEST_RUN = 2048, 56  # a run of points has a bit for each in one integer


@inline
def _every_row(queries: Array, row: int, run: Array, cap: float) -> int:
    return -1


@inline
def _sift_bits(queries: Array, row: int, run: Array, cap: float) -> int:
    """A bit for each point that may be within `cap`. Eight share the work of adding lanes up."""
    width, wanted, most = run.shape[1], -1 << len(run) // 8 * 8, np.int32(min(cap, INT32_MAX))
    for first in range(0, len(run) - 7, 8):
        points, total = matrix_at(run, (first, 0), 8, width), zeros(run, 8, 8)
        for word in range(0, width, 8):
            eight = load_some_of_rows(points, (0, word), width - word, total)
            total = add_bits(total, eight ^ load_some(queries, (row, word), width - word, total))
        wanted |= lane_bits(totals_of_rows(total) <= most) << first
    return wanted


@cache
def row_loop(distance: Any, use: Any, sift: Any = _every_row) -> Any:
    """A kernel that calls `use(state, row, score, point)` on each pair, or stops at a bad point."""

    @kernel
    def scan(
        queries: Rows, points: Rows, span: tuple[int, int], bound: float, caps: Array, state: Any
    ) -> bool:
        values, width = points.values, points.values.shape[1]
        size = min(_LONGEST_RUN, 8 * (1 + _RUN_BYTES // (8 * width * values.itemsize)))
        for first in range(span[0], span[1], size):
            run = values[first : min(first + size, span[1])]
            if bound and not all_within(matrix_at(run, (0, 0), 1, run.size)[0], bound):
                return False
            for row in range(np.uint64(len(queries.values))):
                wanted = sift(queries.values, row, run, caps[row]) & (1 << len(run)) - 1
                while wanted:
                    point = first + lowest_bit(wanted)
                    wanted &= wanted - 1
                    use(state, row, distance(queries, row, points, point, caps[row]), point)
        return True

    return scan


@inline
def _offer(lists: Shortlist, row: int, score: float, point: int) -> None:
    if score <= lists.limits[row]:
        add(lists, row, score, point)
        if lists.counts[row] > lists.room:
            cut_back(lists, row)


class RowByRow(Screen):
    """The only screen whose points need not have been checked."""

    @property
    def pair_cost(self) -> float:
        return 12 + self.points.values[0].nbytes / 16

    def search(self, queries: Rows, span: slice, k: int) -> tuple[Array, Array]:
        count, points = len(queries.values), self.points
        lists = new_shortlist(count, k, np.float64)
        sift = _sift_bits if self.metric.integer_step is HAMMING else _every_row
        scan = row_loop(capped_distance(self.metric, queries, points), _offer, sift)
        for piece in self.pieces(span, count, 1):
            if not scan(queries, points, piece, finite_bound(points), lists.limits, lists):
                check_rows("points", points)
        return best_of(lists)
