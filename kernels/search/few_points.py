"""Many queries, few points and a small k: the tile loop with the two roles swapped.

With few points most scores are hits, and a shortlist pays for each by itself. Here each lane is a
*query*, and the k best of all lanes are kept in order, in k vectors:

    values[panel, place, lane] = the place-th best score so far of query panel * LANES + lane

A hit is carried through them, swapping wherever it is better, for a register of queries at once.
"""

from typing import Any

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, aligned_empty
from kernels.search.lossless import Lossless, lossless_codes
from kernels.search.metrics import Rows
from kernels.search.ordering import carry_through
from kernels.search.panels import LANES, streamed, with_terms
from kernels.search.screen import lazy
from kernels.search.shortlist import largest
from kernels.search.tile import ROWS, panels_of, tile_loop
from kernels.simd import target
from kernels.simd.arithmetic import lane_bits, lowest_bit, row_bits
from kernels.simd.block import Block
from kernels.simd.memory import load, matrix_at, scratch, shape_of, store, zero_bytes

MOST_POINTS = 1 << 14  # so that a task stays short
_TILE, _REGISTER = ROWS * LANES, target.REGISTER_BYTES


@inline
def _collect(state: Any, scores: Block, first_point: int, panel: int, visit: int) -> None:
    values, indices, count = state[0][np.uint64(panel)], state[1][np.uint64(panel)], state[2]
    last, like = len(values) - 1, zero_bytes(values, 1, _REGISTER)
    below = scores < load(values, (last, 0), scores)
    if not lane_bits(below):
        return
    spilled = matrix_at(scratch(scores, _TILE), 0, ROWS, LANES)
    store(spilled, (0, 0), scores)
    rows = row_bits(below) & ((1 << min(ROWS, count - first_point)) - 1)
    while rows:
        row = lowest_bit(rows)
        rows &= rows - 1
        for lane in range(0, LANES, shape_of(like)[1]):
            part = load(spilled, (row, lane), like)
            if lane_bits(part < load(values, (last, lane), like)):
                carry_through(values, indices, lane, part, first_point + row)


@kernel
def _by_query(values: Array, indices: Array, scores: Array, neighbours: Array) -> None:
    for query in range(np.uint64(len(scores))):
        panel, lane = query // np.uint64(LANES), query % np.uint64(LANES)
        for place in range(scores.shape[1]):
            scores[query, place] = values[panel, place, lane]
            neighbours[query, place] = indices[panel, place, lane]


class FewPoints(Lossless):
    divisible, longest_block = False, 8192

    @lazy
    def _side(self) -> tuple[Array, Array]:
        return with_terms(lossless_codes(self.points, self.integers), self.step.query_term)

    def search(self, queries: Rows, span: slice, k: int) -> tuple[Array, Array]:
        codes = lossless_codes(queries, self.integers)
        visits, shape = panels_of(0, len(codes)), (len(codes), k)
        values = aligned_empty((len(visits), k, LANES), codes.dtype)
        values[:], indices = largest(codes.dtype), aligned_empty(values.shape, np.int32)
        state = values, indices, span.stop
        tile_loop(self.step, _collect)(self._side, streamed(codes), visits, state)
        scores, neighbours = np.empty(shape), np.empty(shape, np.int64)
        _by_query(values, indices, scores, neighbours)
        return scores, neighbours
