"""The one loop that scores queries against points.

Each tile is compared with its queries' limits while it is in registers. Only a tile with a score
within its limit is written out and handed to a *sink*. That is a callback, so the loop is compiled
once for each micro-kernel, whatever becomes of the scores:

    sink(state, the tile's address, a bit for each such row, first row, panel, number of the visit)
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, largest
from kernels.runtime.callbacks import NO_CALLBACK, Callback, bind, call
from kernels.runtime.parallel import run_all, split
from kernels.simd.arithmetic import convert, count_bits, lane_bits, row_bits
from kernels.simd.block import Block
from kernels.simd.memory import (
    load,
    matrix_at,
    matrix_from,
    prefetch_run,
    scratch,
    spread,
    store,
    store_some,
    zeros,
)
from kernels.tiles.microkernels import LANES, MicroKernel
from kernels.tiles.panels import BLOCK_BYTES, Panels, Queries, Words, panel_filler, panels_of


class Sink(NamedTuple):
    limits: Array  # of each query, in the dtype of the scores
    callback: Callback

    @staticmethod
    def of(function: Any, state: Any, queries: Queries, micro_kernel: MicroKernel) -> Sink:
        """`function` gets `(limits, state)`. Until it lowers them, every tile reaches it."""
        dtype = micro_kernel.score_type
        limits: Array = np.empty(len(queries.words), dtype)
        limits.fill(largest(dtype))
        return Sink(limits, bind(function, (limits, state)))


@cache
def tile_loop(micro_kernel: MicroKernel) -> Any:
    tile, rows, size = micro_kernel.tile, micro_kernel.rows, micro_kernel.rows * LANES
    fill = panel_filler(micro_kernel.point_term)

    @inline
    def score_run(
        like: Block, queries: Queries, row: int, points: Panels, run: Array, first: int, sink: Sink
    ) -> None:
        codes, spilled = queries.words, matrix_at(scratch(sink.limits, size), 0, rows, LANES)
        # Wide panels take long to arrive, so four tiles each fetch a quarter of a coming one.
        # If all panels stay in cache, it is the coming queries that are fetched.
        ahead = points.words.strides[0] * (4 * points.ahead + row // rows % 4) // 4
        coming = np.int64(codes.ctypes.data) + (row + 2 * rows) * codes.strides[0]
        for visit in range(len(run)):
            slot = np.uint64(visit if len(points.source.words) else run[visit])
            panel, terms = points.words[slot], points.terms[slot]
            wanted = np.int64(panel.ctypes.data) + ahead if points.ahead else coming
            scores = tile(like, codes, queries.terms, row, panel, terms, wanted)
            within = ~(scores > spread(sink.limits, row, scores))  # NaN too, so that it is found
            if lane_bits(within):
                store(spilled, (0, 0), scores)
                hits = row_bits(within) & (1 << min(rows, len(codes) - row)) - 1
                call(sink.callback, (spilled.ctypes.data, hits, row, run[visit], first + visit))

    @kernel
    def scan(queries: Queries, points: Panels, visits: Array, sink: Sink) -> None:
        """Score every query against the panels that `visits` lists."""
        codes, (source, flips) = queries.words, points.source
        for first in range(0, len(visits), points.run):
            run = visits[first : first + points.run]
            for slot in range(len(run) if len(source) else 0):
                fill(source, flips, run[slot], points.words[slot], points.terms[slot])
            for row in range(0, len(codes), rows):
                if row + 1 < len(codes):
                    score_run(zeros(codes, rows, LANES), queries, row, points, run, first, sink)
                else:
                    score_run(zeros(codes, 1, LANES), queries, row, points, run, first, sink)

    return scan


def packed(
    count: int, micro_kernel: MicroKernel, codes_of: Callable[[slice], Words], cost: float
) -> Panels:
    """Panels of `count` rows. `codes_of` makes a few rows' codes at a time, at `cost` a row."""
    none = codes_of(slice(0))
    panels, nobody = Panels.room_for(none, count), Queries.of(none, micro_kernel)
    nowhere = Sink(np.empty(0, micro_kernel.score_type), NO_CALLBACK)

    def pack(rows: slice) -> None:
        """Streaming them in one run, past no queries, leaves them packed."""
        first, visits = rows.start // LANES, panels_of(0, rows.stop - rows.start)
        part = Panels(panels.words[first:], panels.terms[first:], len(visits), codes_of(rows))
        tile_loop(micro_kernel)(nobody, part, visits, nowhere)

    # With shorter tasks, threads would queue for the Python between their kernels.
    run_all(pack, split(count, cost + 20, LANES, most=max(1, int(2 * BLOCK_BYTES / cost))))
    return panels


@inline
def _as_they_are(scores: Block) -> Block:
    return scores


@cache
def _writer(report: Any) -> Any:
    @inline
    def write(state: Any, address: int, rows: int, first_row: int, panel: int, visit: int) -> None:
        (limits, out), column = state, panel * LANES
        tile = matrix_from(address, limits, count_bits(rows), LANES)
        for row in range(len(tile)):
            scores = convert(load(tile, (row, 0), zeros(tile, 1, LANES)), out)
            prefetch_run(out, (first_row + row, column + 4 * LANES), scores)
            store_some(out, (first_row + row, column), out.shape[1] - column, report(scores))

    return write


def fill_scores(
    codes: Words, points: Panels, micro_kernel: MicroKernel, out: Array, report: Any = None
) -> Array:
    """`out` becomes the score of every row of codes against every point, or `report` of it."""
    queries = Queries.of(codes, micro_kernel)
    sink = Sink.of(_writer(report or _as_they_are), out, queries, micro_kernel)
    tile_loop(micro_kernel)(queries, points, panels_of(0, out.shape[1]), sink)
    return out
