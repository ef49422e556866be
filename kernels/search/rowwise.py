"""Scoring pairs one at a time, by the metric's definition. It needs no preparation at all.

Few queries would read the points once to check them and once to score them, so this loop does
both, on a few rows at a time.
"""

from functools import cache
from typing import Any

import numpy as np

from kernels.arrays import Array
from kernels.finite import all_within
from kernels.jit import inline, kernel
from kernels.search.metrics import Rows
from kernels.search.rows import capped_distance, check_rows, finite_bound
from kernels.search.screen import Screen
from kernels.search.shortlist import Shortlist, add, best_of, cut_back, new_shortlist
from kernels.simd.memory import matrix_at

_RUN_BYTES = 2048


@cache
def row_loop(distance: Any, use: Any) -> Any:
    """A kernel that calls `use(state, row, score, point)` on each pair, or stops at a bad point."""

    @kernel
    def scan(
        queries: Rows, points: Rows, span: tuple[int, int], bound: float, caps: Any, state: Any
    ) -> bool:
        values, width = points.values, points.values.shape[1]
        run = max(1, _RUN_BYTES // (width * values.itemsize))
        for first in range(span[0], span[1], run):
            stop = min(first + run, span[1])
            if bound and not all_within(matrix_at(values, (first, 0), 1, (stop - first) * width)[0], bound):
                return False
            for row in range(np.uint64(len(queries.values))):
                for point in range(first, stop):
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
        scan = row_loop(capped_distance(self.metric, queries, points), _offer)
        for piece in self.pieces(span, count, 1):
            if not scan(queries, points, piece, finite_bound(points), lists.limits, lists):
                check_rows("points", points)
        return best_of(lists)
