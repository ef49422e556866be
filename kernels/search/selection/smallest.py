"""The smallest entries of each row of a matrix."""

import numpy as np
from numpy.typing import ArrayLike

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, compilable, refuse_entries
from kernels.runtime.parallel import run_all, split
from kernels.runtime.reading import as_matrix
from kernels.search.selection.ordering import SHORT, SPARE, carry_through, put_in_order
from kernels.search.selection.shortlist import (
    Seeding,
    Shortlist,
    check_k,
    cut_back,
    fold_minima,
    new_shortlist,
)
from kernels.simd.arithmetic import convert, count_bits, lane_bits, lowest_bit, minimum
from kernels.simd.memory import (
    full,
    load,
    load_rows,
    load_some,
    load_some_of_rows,
    matrix_at,
    scratch,
    store,
    store_some,
    zeros,
)
from kernels.simd.squares import transposed

_LANES = SPARE
_LANE_NUMBERS = np.arange(_LANES, dtype=np.int64)
_SHORT_ROWS = 48


@inline
def _add_lanes(lists: Shortlist, entries: Array, at: int, lanes: int) -> None:
    """Add column `at + i` for each set bit i of `lanes`."""
    count = np.uint64(lists.counts[0])
    if lanes > 0xFF and not lanes & (lanes + 1):  # a run from lane 0, as before any limit
        numbers, size = load(_LANE_NUMBERS, 0, zeros(entries, 1, _LANES)), count_bits(lanes)
        store(lists.values, (0, count), load_some(entries, at, size, numbers))
        store(lists.indices, (0, count), numbers + at)
        count, lanes = count + np.uint64(size), 0
    while lanes:
        column = at + lowest_bit(lanes)
        lanes &= lanes - 1
        lists.values[0, count], lists.indices[0, count] = entries[np.uint64(column)], column
        count += np.uint64(1)
    lists.counts[0] = count


@inline
def _seed(entries: Array, runs: Array, groups: int, lists: Shortlist) -> None:
    like = zeros(entries, 1, _LANES)
    for group in range(groups):
        minima = full(like, lists.limits[0])
        for run in runs[group::groups]:
            minima = minimum(load(entries, run * _LANES, like), minima)
        store(lists.values, (0, group * _LANES), minima)
    lists.counts[0] = fold_minima(lists.values[0], groups * _LANES, lists.k)
    for group in range(lists.counts[0]):
        lists.indices[0, group] = group
    cut_back(lists, np.uint64(0))
    lists.counts[0] = 0


@inline
def _skip(entries: Array, at: int, limit: float, ties_count: bool) -> int:
    """The next run of entries that is not wholly beyond the limit."""
    like, last = zeros(entries, 1, _LANES), len(entries) - _LANES
    if ties_count:
        while at <= last and not lane_bits(~(load(entries, at, like) > limit)):
            at += _LANES
    else:
        while at <= last and not lane_bits(~(load(entries, at, like) >= limit)):
            at += _LANES
    return at


@kernel
def _select(
    matrix: Array, runs: Array, groups: int, lists: Shortlist, values: Array, indices: Array
) -> bool:
    """Fill `values` and `indices`, with one shortlist for row after row. False tells of a NaN."""
    like, no_limit, width = zeros(matrix, 1, _LANES), lists.limits[0], matrix.shape[1]
    for row in range(len(matrix)):
        entries, ties_count = matrix[row], True
        lists.counts[0], lists.limits[0] = 0, no_limit
        if len(runs):
            _seed(entries, runs, groups, lists)
        at = 0
        while at < width:
            block, limit = load_some(entries, at, width - at, like), lists.limits[0]
            if lane_bits(~(block == block)):
                return False
            lanes = lane_bits(block <= limit if ties_count else block < limit)
            _add_lanes(lists, entries, at, lanes & (1 << min(_LANES, width - at)) - 1)
            if lists.counts[0] > lists.room:
                cut_back(lists, np.uint64(0))
                limit, ties_count = lists.limits[0], False  # later columns lose ties
            at = _skip(entries, at + _LANES, limit, ties_count)
        put_in_order(lists.values[0], lists.indices[0], lists.counts[0], 0, lists.k)
        for place in range(lists.k):
            values[row, place] = lists.values[0, place]
            indices[row, place] = lists.indices[0, place]
    return True


@kernel
def _select_in_lanes(matrix: Array, values: Array, indices: Array) -> bool:
    """For short rows, where most entries would be hits: each lane keeps one row's best in order."""
    (count, width), k, square = matrix.shape, values.shape[1], zeros(matrix, 8, 8)
    columns, best = matrix_at(scratch(matrix, 64), 0, 8, 8), matrix_at(scratch(matrix, 64), 0, 8, 8)
    where_from = matrix_at(scratch(np.int32, 64), 0, 8, 8)
    for row in range(0, count, 8):
        for first in range(0, width, 8):
            block = load_some_of_rows(matrix, (row, first), width - first, square)
            if lane_bits(~(block == block)):
                return False
            store(columns, (0, 0), transposed(block))
            for column in range(first, min(first + 8, width)):
                entries = load(columns, (column - first, 0), square)
                last = carry_through(best[: min(column, k)], where_from, 0, entries, column)
                if column < k:
                    store(best, (column, 0), last[0])
                    store(where_from, (column, 0), last[1])
        store_some(values, (row, 0), k, transposed(load_rows(best, (0, 0), square)))
        chosen = transposed(load_rows(where_from, (0, 0), square))
        store_some(indices, (row, 0), k, convert(chosen, indices))
    return True


def top_k(matrix: ArrayLike, k: int) -> tuple[Array, Array]:
    """The `k` smallest values of each row and their columns, ordered by value, then column."""
    given = as_matrix("matrix", matrix)
    (count, width), k = given.shape, check_k(k, given.shape[1], "columns")
    if given.itemsize > 8:  # blocks hold no long doubles, and rounding would make ties
        refuse_entries("matrix", given, np.isnan(given), "hold no NaN")
        columns = np.argsort(given, kind="stable")[:, :k]
        return np.take_along_axis(given, columns, axis=1), columns
    entries = compilable(given)
    values, indices = np.empty((count, k), entries.dtype), np.empty((count, k), np.int64)
    in_lanes = k <= 8 and width <= _SHORT_ROWS
    seeding = Seeding.of(width, k, _LANES, hit_cost=20)

    def select(rows: slice) -> None:
        out = values[rows], indices[rows]
        if in_lanes:
            complete = _select_in_lanes(entries[rows], *out)
        else:
            lists = new_shortlist(1, k, entries.dtype, max(2 * k, SHORT // 2))
            complete = _select(entries[rows], seeding.runs(), seeding.groups, lists, *out)
        if not complete:
            refuse_entries("matrix", entries, np.isnan(entries), "hold no NaN")

    run_all(select, split(count, width * k if in_lanes else width / 4 + 100 * k))
    return values.astype(given.dtype.newbyteorder("="), copy=False), indices
