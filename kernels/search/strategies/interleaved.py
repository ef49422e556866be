"""Many queries, few points and a small k: the tile loop with the two roles swapped.

With few points most scores are hits, and a shortlist pays for each by itself. Here each lane is a
*query*, and the k best of all lanes are kept in order, in k vectors:

    values[panel, place, lane] = the place-th best score so far of query panel * LANES + lane

A hit is carried through them, swapping wherever it is better, for a register of queries at once.
"""

from functools import cached_property
from typing import Any

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, aligned_empty, largest
from kernels.search import costs
from kernels.search.collectors.collector import Collector
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.selection.ordering import carry_through
from kernels.search.strategies.tiled import Tiled, final_kernel
from kernels.simd import target
from kernels.simd.arithmetic import count_bits, lane_bits
from kernels.simd.memory import load, matrix_from, shape_of, zero_bytes
from kernels.tiles.loop import Sink, tile_loop
from kernels.tiles.microkernels import LANES
from kernels.tiles.panels import Panels, Queries, Words, panels_of

_MOST_POINTS = 1 << 14  # so that a task stays short
_CHEAP_TO_CARRY = 2  # places: carrying through so few costs less than a mispredicted test
_REGISTER = target.REGISTER_BYTES


@inline
def _insert(state: Any, address: int, rows: int, first_point: int, panel: int, visit: int) -> None:
    limits, (all_values, all_indices) = state
    values, indices = all_values[np.uint64(panel)], all_indices[np.uint64(panel)]
    tile = matrix_from(address, limits, count_bits(rows), LANES)
    like, last = zero_bytes(values, 1, _REGISTER), len(values) - 1
    for row in range(len(tile)):
        for lane in range(0, LANES, shape_of(like)[1]):
            scores = load(tile, (row, lane), like)
            if last < _CHEAP_TO_CARRY or lane_bits(scores < load(values, (last, lane), like)):
                carry_through(values, indices, lane, scores, first_point + row)


@kernel
def _by_query(values: Array, indices: Array, scores: Array, rows: Array) -> None:
    for query in range(np.uint64(len(scores))):
        panel, lane = query // np.uint64(LANES), query % np.uint64(LANES)
        for place in range(scores.shape[1]):
            scores[query, place] = values[panel, place, lane]
            rows[query, place] = indices[panel, place, lane]


class Interleaved(Tiled):
    name, needs = "interleaved", f"at most {_MOST_POINTS:,} points, and {Tiled.needs}"
    divisible, longest_block = False, 8192

    @classmethod
    def supports(cls, request: Request) -> bool:
        return request.point_count <= _MOST_POINTS and super().supports(request)

    @classmethod
    def cost(cls, request: Request) -> Cost:
        plain = super().cost(request)
        if not request.k:
            return plain
        (micro_kernel, words), batch, k = final_kernel(request), request.batch, request.wanted
        registers = np.dtype(micro_kernel.word_type).itemsize / 4
        swapped = request._replace(batch=max(request.point_count, 2), point_count=batch)
        # A row is carried through a register of queries if it is a hit for any of them.
        hits = max(batch, LANES) * registers * request.hits(LANES / 2 / registers * k)
        own = {
            "interleaved call": 1,
            "interleaved pair": max(batch, LANES) * request.point_count * registers,
            "interleaved swap": hits * k,
            "interleaved result": batch * k,
        }
        packing = costs.packing(request.point_count + batch, words * registers)
        return plain._replace(scanning=own | packing | costs.tiling(swapped, micro_kernel, words))

    @cached_property
    def _as_queries(self) -> Queries:
        assert isinstance(self.codes, Words)
        return Queries.of(self.codes, self.micro_kernel)

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        k, micro_kernel = collector.quota, self.micro_kernel
        if not (0 < k <= len(self) and collector.takes_rankings):
            return super().scan(queries, span, collector)
        count, dtype = len(queries.values), micro_kernel.score_type
        visits = panels_of(0, count)
        values = aligned_empty((len(visits), k, LANES), dtype)
        values[:], indices = largest(dtype), aligned_empty(values.shape, np.int32)
        sink = Sink.of(_insert, (values, indices), self._as_queries, micro_kernel)
        panels = Panels.room_for(Words.of(queries.values, micro_kernel))
        tile_loop(micro_kernel)(self._as_queries, panels, visits, sink)
        scores, rows = np.empty((count, k)), np.empty((count, k), np.int64)
        _by_query(values, indices, scores, rows)
        collector.merge(scores, rows)
