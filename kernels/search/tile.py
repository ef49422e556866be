"""The one loop that scores queries against points.

Each lane sums one pair's score, with no shuffling. A tile keeps ROWS queries x LANES points of such
sums in registers:

    total = step.add(total, a word of each point in a panel, the same word of each query)
"""

from functools import cache
from typing import Any

import numpy as np
from numba.extending import intrinsic

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array
from kernels.search.panels import LANES, Panels, panel_filler, with_terms
from kernels.search.steps import Step
from kernels.simd import target
from kernels.simd.arithmetic import convert
from kernels.simd.block import Block, BlockType
from kernels.simd.memory import load, prefetch, shape_of, spread, store_some, zero_block, zeros

ROWS = 6 if target.REGISTERS == 32 else 4


@intrinsic
def _tile_of(_: Any, codes: Any) -> Any:
    """Zeros for a full tile. float64 sums take twice the registers, so they get half the rows."""
    return zero_block(BlockType(codes.dtype, ROWS * 32 // codes.dtype.bitwidth, LANES), codes)


@cache
def tile_loop(step: Step, collect: Any) -> Any:
    """A kernel that hands each tile to `collect(state, scores, first_row, panel, visit)`."""
    add, finish, fill = step.add, step.finish, panel_filler(step.point_term)
    scaled, last_words = step.scaled, 2 * step.scaled

    @inline
    def score_run(
        like: Block, queries: Any, row: int, points: Panels, visits: Array, first: int, state: Any
    ) -> None:
        (codes, query_terms), end = queries, queries[0].shape[1] - last_words
        # Wide panels take long to arrive, so four tiles each fetch a quarter of a coming one.
        coming = codes.shape[1] * (4 * points.run + row // ROWS % 4) // 4
        for visit in range(first, min(first + points.run, len(visits))):
            panel, total = visits[np.uint64(visit)], like
            slot = visit - first if len(points.source) else panel
            words = points.words[np.uint64(slot)]
            for word in range(end):
                prefetch(words, (coming, word * LANES // 4))
                total = add(total, load(words, (word, 0), like), spread(codes, (row, word), like))
            if scaled:
                theirs = load(words, (end, 0), like), load(words, (end + 1, 0), like)
                ours = spread(codes, (row, end), like), spread(codes, (row, end + 1), like)
            else:
                theirs, ours = load(points.terms, (slot, 0), like), spread(query_terms, row, like)
            collect(state, finish(total, theirs, ours), row, panel, visit)

    @kernel
    def scan(queries: Any, points: Panels, visits: Array, state: Any) -> None:
        """Score every query against the panels that `visits` lists."""
        count, many, one = len(queries[0]), _tile_of(queries[0]), zeros(queries[0], 1, LANES)
        for first in range(0, len(visits), points.run):
            for slot in range(min(points.run, len(visits) - first) if len(points.source) else 0):
                fill(points, slot, visits[first + slot])
            for row in range(0, count, shape_of(many)[0]):
                if row + 1 < count:
                    score_run(many, queries, row, points, visits, first, state)
                else:
                    score_run(one, queries, row, points, visits, first, state)

    return scan


def panels_of(first: int, stop: int) -> Array:
    """The panels that hold these points."""
    return np.arange(first // LANES, -(-stop // LANES))


@inline
def _keep(out: Array, scores: Block, row: int, panel: int, visit: int) -> None:
    store_some(out, (row, panel * LANES), out.shape[1] - panel * LANES, convert(scores, out))


def fill_scores(codes: Array, points: Panels, step: Step, out: Array) -> Array:
    """`out` becomes the score of every row of codes against every point."""
    queries, visits = with_terms(codes, step.query_term), panels_of(0, out.shape[1])
    tile_loop(step, _keep)(queries, points, visits, out)
    return out
