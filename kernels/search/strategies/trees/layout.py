"""Halving the points again and again along their widest column leaves runs of LEAF neighbours.

Each run has a bounding box, and so has each eight of those, up to the root:

    leaves[leaf, column, lane]             the points, in float64
    boxes[node, low or high, column, i]    the bounds of child 8 * node + 1 + i

Boxes are measured after the sorting, so a rough sorting costs only time.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, aligned_empty
from kernels.runtime.parallel import run_all, split, thread_count
from kernels.simd.arithmetic import (
    convert,
    lane_bits,
    lowest_bit,
    maximum,
    min_of,
    minimum,
)
from kernels.simd.block import Block
from kernels.simd.memory import load, load_some, prefetch, zeros

LEAF = 32
ROW_MASK = 2**32 - 1  # a key is a float64 whose lowest bits are a row's number
_SAMPLED = 16  # rows of a run, from which its widest column is guessed


class Tree(NamedTuple):
    leaves: Array
    boxes: Array
    order: Array  # the row at each place in the leaves


@inline
def _widest_column(values: Array, keys: Array) -> int:
    width, like, widest, column = values.shape[1], zeros(values, 1, 8), 0.0, 0
    for at in range(0, width, 8):
        low = high = load_some(values, (keys[0] & ROW_MASK, at), width - at, like)
        for place in range(1, _SAMPLED):
            row = keys[place * len(keys) // _SAMPLED] & ROW_MASK
            entries = load_some(values, (row, at), width - at, like)
            low, high = minimum(low, entries), maximum(high, entries)
        spans = convert(low, np.float64) - convert(high, np.float64)
        least = min_of(spans)
        if least < widest:
            widest, column = least, at + lowest_bit(lane_bits(spans == least))
    return column


@kernel
def _write_keys(values: Array, keys: Array, size: int) -> None:
    """Each run of `size` gets the entries of its widest column, less one of them for precision."""
    for first in range(0, len(keys), size):
        run = keys[first : first + size]
        column = np.uint64(_widest_column(values, run))
        origin = np.float64(values[run[0] & ROW_MASK, column])
        for place in range(len(run)):
            row = run[place] & ROW_MASK
            entry = np.float64(values[np.uint64(row), column] - origin)
            run[place] = entry.view(np.int64) & ~ROW_MASK | row


def _halve(values: Array, keys: Array, sizes: list[int], part: slice) -> None:
    own = keys[part]
    for size in sizes:
        _write_keys(values, own, size)
        left = len(own) % size
        whole, last = np.split(own.view(np.float64), [len(own) - left])
        whole.reshape(-1, size).partition(size // 2)
        if left > size // 2:
            last.partition(size // 2)


def in_runs(values: Array, length: int) -> Array:
    """The rows in an order in which each `length` of them lie close together."""
    count, keys = len(values), np.arange(len(values))
    sizes = [length << level for level in range(((count - 1) // length).bit_length(), 0, -1)]
    while sizes:
        # Once there are enough runs to share out, each is finished while it is in cache.
        is_last = sizes[0] <= max(4096, count // (2 * thread_count()))
        now, sizes = (sizes, []) if is_last else (sizes[:1], sizes[1:])
        shares = split(count, 10 * len(now), now[0], most=now[0] if is_last else None)
        run_all(partial(_halve, values, keys, now), shares)
    keys &= ROW_MASK
    return keys


@inline
def _enclose(boxes: Array, member: int, column: int, lows: Block, highs: Block) -> None:
    """Set a node's or a leaf's bounds in its parent."""
    parent, child = divmod(member - 1, 8)
    boxes[parent, 0, column, child], boxes[parent, 1, column, child] = min_of(lows), -min_of(-highs)


@kernel
def _fill_leaves(values: Array, tree: Tree, first: int, stop: int) -> None:
    (leaves, boxes, order), last = tree, len(values) - 1
    for leaf in range(first, stop):
        for lane in range(LEAF):
            prefetch(values, (order[min((leaf + 1) * LEAF + lane, last)], 0))
            point = values[order[min(leaf * LEAF + lane, last)]]
            for column in range(len(point)):
                leaves[leaf, column, lane] = point[column]
        for column in range(values.shape[1]):
            entries = load(leaves, (leaf, column, 0), zeros(leaves, 1, LEAF))
            _enclose(boxes, len(boxes) + leaf, column, entries, entries)


@kernel
def _fill_nodes(boxes: Array) -> None:
    for node in range(len(boxes) - 1, 0, -1):
        for column in range(boxes.shape[2]):
            lows = load(boxes, (node, 0, column, 0), zeros(boxes, 1, 8))
            _enclose(boxes, node, column, lows, load(boxes, (node, 1, column, 0), lows))


def tree_of(values: Array) -> Tree:
    leaf_count, width = -(-len(values) // LEAF), values.shape[1]
    inner = (8 ** max(1, -(-(leaf_count - 1).bit_length() // 3)) - 1) // 7
    leaves = aligned_empty((leaf_count, width, LEAF), np.float64)
    boxes = aligned_empty((inner, 2, width, 8), np.float64)
    boxes[:, 0], boxes[:, 1] = np.inf, -np.inf  # empty boxes are infinitely far
    tree = Tree(leaves, boxes, in_runs(values, LEAF))
    shares = split(leaf_count, LEAF * (10 + 2 * width))
    run_all(lambda part: _fill_leaves(values, tree, part.start, part.stop), shares)
    _fill_nodes(boxes)
    return tree
