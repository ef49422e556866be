"""The one matrix product: `out += a @ b`, skipping zeros in `a`.

A tile of `out`, GROUP rows by a few registers, stays in registers while it sums

    tile += a[rows, step] * b[step, columns]

over the steps at which any of those rows of `a` is not zero. Listing such steps costs a few
percent, so one loop serves dense floats, mostly blank images and ReLU outputs alike. `a` may hold
bytes, and may be a transposed view. Rows of `b` and `out` are padded: see `padded_width`.

One thread sums each entry in a fixed order, so its bits do not depend on how rows are shared.
"""

import numpy as np
from numpy.typing import DTypeLike

from kernels.jit import helper, inline, kernel
from kernels.runtime.arrays import CACHE_LINE, Array, aligned_zeros, round_up
from kernels.runtime.parallel import run_all, split
from kernels.simd import target
from kernels.simd.arithmetic import convert, fma, lane_bits, sum_of
from kernels.simd.block import Block
from kernels.simd.memory import (
    item_bytes,
    load,
    load_rows,
    load_some,
    prefetch,
    read_only,
    scratch,
    shape_of,
    spread,
    store,
    zero_bytes,
    zeros,
)
from kernels.simd.positions import append_positions

GROUP = 4
_GROUPS = 32  # with _DEPTH: how much of `a` passes a strip of `b` while that is in cache
_DEPTH = 1024
_SPAN = 32  # entries tested for zero at once
_SHORT = 16  # lines of `a` this short are not worth testing
_EIGHT_STEPS = np.arange(8, dtype=np.uint32)

# Tile widths in bytes. The widest fills half the registers, or three quarters if there are few.
_UNIT = min(32, target.REGISTER_BYTES)
_TWO, _THREE, _FOUR = 2 * _UNIT, 3 * _UNIT, 4 * _UNIT
_WIDEST = 4 * target.REGISTER_BYTES if target.REGISTERS == 32 else _THREE


def padded_width(columns: int, dtype: DTypeLike) -> int:
    """The row length that `b` and `out` need: whole vectors, and no stride that thrashes caches."""
    itemsize = np.dtype(dtype).itemsize
    size = round_up(columns * itemsize, 32)
    if size > 96:
        size = round_up(size, CACHE_LINE)
    return (size + CACHE_LINE * (size % 512 == 0)) // itemsize


def step_lists() -> Array:
    """Scratch for one thread. A row lists a group's steps and ends with their count.

    The last few rows mark which entries of a transposed `a` are not zero.
    """
    return np.empty((_GROUPS + GROUP * _GROUPS // _SPAN, _DEPTH + _SPAN + 16), np.uint32)


@inline
def _nonzero_bits(a: Array, row: int, step: int, count: int) -> int:
    return lane_bits(~(load_some(a, (row, step), count, zeros(a, 1, _SPAN)) == 0))


@inline
def _fetch_span(a: Array, row: int, step: int, along_rows: bool) -> None:
    for offset in range(0, _SPAN if item_bytes(a) > 1 else 0, CACHE_LINE // item_bytes(a)):
        prefetch(a, (row + offset, step) if along_rows else (row, step + offset))


@inline
def _list_all_steps(a: Array, steps: Array) -> None:
    eight = zeros(steps, 1, 8)
    for group in range((len(a) + GROUP - 1) // GROUP):
        for step in range(0, a.shape[1], 8):
            store(steps, (group, step), load(_EIGHT_STEPS, 0, eight) + step)
        steps[group, -1] = a.shape[1]


@inline
def _list_steps_of_rows(a: Array, steps: Array) -> None:
    rows, depth = a.shape
    for group in range((rows + GROUP - 1) // GROUP):
        count = 0
        for step in range(0, depth, _SPAN):
            live = 0
            for offset in range(GROUP):
                row = min(group * GROUP + offset, rows - 1)
                _fetch_span(a, row + GROUP, step, False)
                live |= _nonzero_bits(a, row, step, depth - step)
            count = append_positions(steps, group, count, step, live, _SPAN)
        steps[group, -1] = count


@inline
def _list_steps_of_transposed(a: Array, steps: Array) -> None:
    """Here memory runs down the rows of `a`, so one load tests one step of eight groups."""
    rows, depth = a.shape
    like, marks = zeros(steps, 1, _SPAN), steps[_GROUPS:]
    for step in range(depth):
        for span in range((rows + _SPAN - 1) // _SPAN):
            _fetch_span(a, span * _SPAN, step + 8, True)
            marks[span, step] = _nonzero_bits(a, span * _SPAN, step, rows - span * _SPAN)
    for row in range(0, rows, GROUP):
        count, own_bits = 0, ((1 << GROUP) - 1) << row % _SPAN
        for step in range(0, depth, _SPAN):
            live = lane_bits(
                load_some(marks, (row // _SPAN, step), depth - step, like) & own_bits != 0
            )
            count = append_positions(steps, row // GROUP, count, step, live, _SPAN)
        steps[row // GROUP, -1] = count


@inline
def _fetch_ahead(a: Array, row: int) -> None:
    """Fetch one group's share of the next part of `a`. Bytes go by too fast to wait for memory."""
    ahead = GROUP * _GROUPS
    if a.strides[1] == 1:
        for offset in range(row + ahead, row + ahead + GROUP):
            for step in range(0, a.shape[1], CACHE_LINE):
                prefetch(a, (offset, step))
    else:
        for step in range(row * _DEPTH // ahead, (row + GROUP) * _DEPTH // ahead):
            for offset in range(ahead + CACHE_LINE - 1, 2 * ahead, CACHE_LINE):
                prefetch(a, (offset, step))


@inline
def _add_strip(like: Block, a: Array, b: Array, out: Array, column: int, steps: Array) -> int:
    for row in range(0, len(a), GROUP):
        if item_bytes(a) == 1 and column == 0:
            _fetch_ahead(a, row)
        listed = steps[np.uint64(row // GROUP)]
        total = load_rows(out, (row, column), like)
        for entry in range(listed[-1]):
            step = listed[np.uint64(entry)]
            total = fma(spread(a, (row, step), like), load(b, (step, column), like), total)
        store(out, (row, column), total)
    return column + shape_of(like)[1]


@inline
def _add_to_column(a: Array, b: Array, out: Array) -> None:
    """A tile would use one lane for one column, so here the lanes run along the memory of `a`."""
    (rows, depth), like, column = a.shape, zeros(out, 1, _SPAN), scratch(out, _DEPTH)
    if a.strides[1] == item_bytes(a):
        for step in range(depth):
            column[step] = b[step, 0]
        for row in range(rows):
            total = like
            for step in range(0, depth, _SPAN):
                _fetch_span(a, row + 2, step, False)
                entries = convert(load_some(a, (row, step), depth - step, like), like)
                total = fma(entries, load_some(column, step, depth - step, like), total)
            out[row, 0] += sum_of(total)
        return
    for row in range(rows):
        column[row] = out[row, 0]
    for step in range(depth):
        for row in range(0, rows, _SPAN):
            _fetch_span(a, row, step + 8, True)
            entries = convert(load_some(a, (row, step), rows - row, like), like)
            store(column, row, fma(entries, b[step, 0], load(column, row, like)))
    for row in range(rows):
        out[row, 0] = column[row]


@helper
def _add_part(a: Array, b: Array, out: Array, columns: int, steps: Array) -> None:
    if columns == 1:
        _add_to_column(a, b, out)
        return
    by_rows = a.strides[1] == item_bytes(a)
    if (a.shape[1] if by_rows else len(a)) <= _SHORT:
        _list_all_steps(a, steps)
    elif by_rows:
        _list_steps_of_rows(a, steps)
    else:
        _list_steps_of_transposed(a, steps)
    column = 0
    while column < columns:
        left = (columns - column) * item_bytes(out)
        if left > _WIDEST - _UNIT:
            column = _add_strip(zero_bytes(out, GROUP, _WIDEST), a, b, out, column, steps)
        elif left > _THREE:
            column = _add_strip(zero_bytes(out, GROUP, _FOUR), a, b, out, column, steps)
        elif left > _TWO:
            column = _add_strip(zero_bytes(out, GROUP, _THREE), a, b, out, column, steps)
        elif left > _UNIT:
            column = _add_strip(zero_bytes(out, GROUP, _TWO), a, b, out, column, steps)
        else:
            column = _add_strip(zero_bytes(out, GROUP, _UNIT), a, b, out, column, steps)


@inline
def add_product(a: Array, b: Array, out: Array, columns: int, steps: Array) -> None:
    """`out[:, :columns] += a @ b[:, :columns]`. The padding after `columns` may be summed too."""
    for step in range(0, a.shape[1], _DEPTH):
        for row in range(0, len(a), GROUP * _GROUPS):
            stop = min(row + GROUP * _GROUPS, len(a))
            part = read_only(a[row:stop, step : step + _DEPTH])
            _add_part(part, b[step:], out[row:stop], columns, steps)


@kernel
def _multiply(a: Array, b: Array, out: Array, columns: int, steps: Array) -> None:
    add_product(a, b, out, columns, steps)


def padded(matrix: Array, dtype: DTypeLike) -> Array:
    rows, columns = matrix.shape
    result = aligned_zeros((rows, padded_width(columns, dtype)), dtype)
    result[:, :columns] = matrix
    return result


def multiply(a: Array, b: Array, columns: int) -> Array:
    """`a @ b` for a padded `b`, on the kernels' own threads; the result is padded too."""
    a, out = np.ascontiguousarray(a), aligned_zeros((len(a), b.shape[1]), b.dtype)

    def add_rows(rows: slice) -> None:
        _multiply(a[rows], b, out[rows], columns, step_lists())

    run_all(add_rows, split(len(a), b.nbytes / target.REGISTER_BYTES, GROUP))
    return out
