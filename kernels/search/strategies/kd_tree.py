"""A k-d tree, for rows of a few columns.

Halving the points again and again along their widest column leaves runs of LEAF neighbours. Each
run has a bounding box, and so has each eight of those, up to the root:

    leaves[leaf, column, lane]             the points, in float64
    boxes[node, low or high, column, i]    the bounds of child 8 * node + 1 + i

A query measures its distance to eight boxes, or to a leaf's points, in the lanes of one block. Both
sums take the metric's own steps from left to right. So scores are final, and since rounding never
reverses an order, a box is never further away than any point in it.
"""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, aligned_empty, frozen
from kernels.runtime.parallel import run_all, split
from kernels.search import costs
from kernels.search.collectors.collector import Candidates, Collector, offer_lanes
from kernels.search.costs import Cost, Request
from kernels.search.rows import NARROW, Rows
from kernels.search.selection.ordering import SPARE, put_in_order
from kernels.search.strategies.strategy import Strategy
from kernels.simd.arithmetic import lane_bits, lowest_bit, maximum, min_of, minimum
from kernels.simd.block import Block
from kernels.simd.memory import full, load, scratch, store, zeros

LEAF = 32
_STACK = 256  # seven waiting nodes for each level


class _Tree(NamedTuple):
    leaves: Array
    boxes: Array
    order: Array  # the row at each place in the leaves


@kernel
def _halve(values: Array, order: Array, keys: Array, size: int, runs: tuple[int, int]) -> None:
    """Split each run of `size` places along the column in which a sample of it is widest."""
    for first in range(runs[0] * size, runs[1] * size, size):
        count, widest, column = min(size, len(values) - first), -1.0, 0
        for candidate in range(values.shape[1] if count > size // 2 else 0):
            low, high = np.inf, -np.inf
            for place in range(first, first + count, count // 8):
                value = np.float64(values[order[place], candidate])
                low, high = min(low, value), max(high, value)
            if high - low > widest:
                widest, column = high - low, candidate
        for place in range(np.uint64(first), np.uint64(first + count)):
            keys[place] = values[np.uint64(order[place]), np.uint64(column)]
        put_in_order(keys[first:], order[first:], count, size // 2, size // 2)


@inline
def _enclose(boxes: Array, member: int, column: int, lows: Block, highs: Block) -> None:
    """Set a node's or a leaf's bounds in its parent."""
    parent, child = divmod(member - 1, 8)
    boxes[parent, 0, column, child], boxes[parent, 1, column, child] = min_of(lows), -min_of(-highs)


@kernel
def _fill(values: Array, order: Array, leaves: Array, boxes: Array) -> None:
    for leaf in range(len(leaves)):
        for lane in range(LEAF):
            point = values[order[min(leaf * LEAF + lane, len(values) - 1)]]
            for column in range(len(point)):
                leaves[leaf, column, lane] = point[column]
        for column in range(values.shape[1]):
            entries = load(leaves, (leaf, column, 0), zeros(leaves, 1, LEAF))
            _enclose(boxes, len(boxes) + leaf, column, entries, entries)
    for node in range(len(boxes) - 1, 0, -1):
        for column in range(values.shape[1]):
            lows = load(boxes, (node, 0, column, 0), zeros(boxes, 1, 8))
            _enclose(boxes, node, column, lows, load(boxes, (node, 1, column, 0), lows))


@cache
def _descent(step: Any) -> Any:
    @kernel
    def descend(queries: Array, tree: _Tree, found: Candidates, start: int, stop: int) -> None:
        (leaves, boxes, order), like, lists = tree, zeros(queries, 1, 8), found.lists
        nodes, bounds = scratch(np.int64, _STACK), scratch(like, _STACK)
        scores = scratch(like, LEAF)
        for row in range(np.uint64(start), np.uint64(stop)):
            query = queries[row]
            nodes[0], bounds[0], depth = 0, 0.0, 1  # the root
            while depth:
                depth -= 1
                node, leaf = nodes[depth], nodes[depth] - len(boxes)
                if bounds[depth] > lists.limits[row]:
                    continue
                if leaf >= 0:
                    sums = zeros(leaves, 1, LEAF)
                    for column in range(len(query)):
                        entries = load(leaves, (leaf, column, 0), sums)
                        sums = step(sums, entries, full(sums, query[column]))
                    store(scores, 0, sums)
                    real = (1 << min(LEAF, len(order) - leaf * LEAF)) - 1
                    lanes = lane_bits(sums <= lists.limits[row]) & real
                    offer_lanes(found, row, scores, lanes, leaf * LEAF, order)
                    continue
                total = like
                for column in range(len(query)):
                    low = load(boxes, (node, 0, column, 0), like)
                    high = load(boxes, (node, 1, column, 0), like)
                    own = full(like, query[column])
                    total = step(total, maximum(low, minimum(high, own)), own)
                store(scores, 0, total)
                near = lane_bits((total <= lists.limits[row]) & (total < np.inf))
                first = lane_bits(total == min_of(total)) & near
                for children in (near ^ first, first):  # the nearest goes on top
                    while children:
                        child = lowest_bit(children)
                        children &= children - 1
                        nodes[depth], bounds[depth] = 8 * node + 1 + child, scores[child]
                        depth += 1

    return descend


def _leaves_visited(count: int, width: int, k: int) -> float:
    """Roughly, by one query: a ball of k points meets its own leaf and those around it."""
    return min(count / LEAF + 1, 1.5 * (1 + 1.3 * (k / LEAF) ** (1 / width)) ** width)


@dataclass(eq=False)
class KdTree(Strategy):
    tree: _Tree

    name, needs = (
        "kd_tree",
        f"up to {NARROW} columns, and Euclidean, Manhattan or Chebyshev distance",
    )
    divisible, longest_block = False, 4096

    @classmethod
    def supports(cls, request: Request) -> bool:
        return request.narrow

    @classmethod
    def cost(cls, request: Request) -> Cost:
        batch, count, width, k = request.batch, request.point_count, request.width, request.wanted
        halvings, leaves = math.log2(count / LEAF + 1), _leaves_visited(count, width, k)
        building = {
            "halving call": halvings,
            "halved row": count * halvings,
            "boxed entry": count * width,
        }
        own = {
            "tree call": 1,
            "tree query": batch,
            "descended level": batch * halvings,
            "leaf": batch * leaves,
            "leaf column": batch * leaves * width,
        }
        nearby = request._replace(point_count=math.ceil(leaves * LEAF))
        return Cost(
            building | costs.checking(request), own | costs.ranking(request, nearby.hits(k))
        )

    @classmethod
    def build(cls, points: Rows, request: Request) -> "KdTree":
        values, (count, width) = points.values, points.values.shape
        order, keys = np.arange(count + SPARE), np.empty(count + SPARE)

        def halve(size: int, runs: slice) -> None:
            _halve(values, order, keys, size, (runs.start, runs.stop))

        leaf_count = -(-count // LEAF)
        halvings = (leaf_count - 1).bit_length()
        for size in (LEAF << level for level in range(halvings, 0, -1)):
            run_all(partial(halve, size), split(-(-count // size), 30 * size))
        inner = (8 ** max(1, -(-halvings // 3)) - 1) // 7
        leaves = aligned_empty((leaf_count, width, LEAF), np.float64)
        boxes = aligned_empty((inner, 2, width, 8), np.float64)
        boxes[:, 0], boxes[:, 1] = np.inf, -np.inf  # empty boxes are infinitely far
        _fill(values, order, leaves, boxes)
        return cls(points, request.metric, _Tree(leaves, boxes, order[:count]))

    @property
    def pair_cost(self) -> float:
        width = self.points.values.shape[1]
        return (500 + _leaves_visited(len(self), width, 8) * 20 * width) / len(self)

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        asked, descend = frozen(queries.values, np.float64), _descent(self.metric.add)
        found = collector.open_for_final_scores(in_order=False, eager=True)
        for piece in self.pieces(slice(0, len(asked)), len(self) // 8 + 1, 1):
            descend(asked, self.tree, found, *piece)
