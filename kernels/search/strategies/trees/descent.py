"""A query measures its distance to eight boxes, or to a leaf's points, in the lanes of one block.

Both sums take the metric's own steps from left to right. So scores are final, and since rounding
never reverses an order, a box is never further away than any point in it.
"""

from functools import cache
from typing import Any

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import Array
from kernels.search.collectors.collector import Candidates, offer_lanes
from kernels.search.strategies.trees.layout import LEAF, Tree
from kernels.simd.arithmetic import lane_bits, lowest_bit, maximum, min_of, minimum
from kernels.simd.memory import full, load, scratch, store, zeros

_STACK = 256  # seven waiting nodes for each level


@cache
def descent(step: Any) -> Any:
    @kernel
    def descend(queries: Array, tree: Tree, found: Candidates, start: int, stop: int) -> None:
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
