"""Collectors: what becomes of the tiles of scores that stream out of the tile loop.

A first pass over a sample of the panels keeps each lane's minimum, to seed the queries' limits. In
the real pass a score within its limit is a *hit*, and joins the query's shortlist. Whole tiles are
compared in registers, so scalar code runs only on a hit, which the seed has made rare.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array
from kernels.search.panels import LANES
from kernels.search.shortlist import Shortlist, add_lanes, cut_back, seed_limit
from kernels.search.tile import ROWS
from kernels.simd.arithmetic import lane_bits, lowest_bit, minimum, row_bits
from kernels.simd.block import Block
from kernels.simd.memory import load, load_rows, matrix_at, scratch, spread, store

_TILE = ROWS * LANES


class Hits(NamedTuple):
    lists: Shortlist
    queries: Array  # the query of each row of codes
    limits: Array  # that query's limit
    first: int  # the points that count; panels overhang them
    stop: int


def all_queries(lists: Shortlist, span: slice) -> Hits:
    return Hits(lists, np.arange(len(lists.counts)), lists.limits, span.start, span.stop)


def collector(make_room: Any) -> Any:
    """Collects into `state[0]`, and calls `make_room(state, query)` when a list is full."""

    @inline
    def collect(state: Any, scores: Block, first_row: int, panel: int, visit: int) -> None:
        hits = state[0]
        within = scores <= spread(hits.limits, first_row, scores)
        if not lane_bits(within):
            return
        spilled, point = scratch(scores, _TILE), panel * LANES
        store(matrix_at(spilled, 0, ROWS, LANES), (0, 0), scores)
        real = (1 << min(LANES, hits.stop - point)) - (1 << max(0, hits.first - point))
        rows = row_bits(within) & ((1 << min(ROWS, len(hits.queries) - first_row)) - 1)
        while rows:
            row, at = np.uint64(first_row + lowest_bit(rows)), lowest_bit(rows) * LANES
            rows &= rows - 1
            query = np.uint64(hits.queries[row])
            lanes = lane_bits(load(spilled, at, scores) <= hits.limits[row]) & real
            if add_lanes(hits.lists, query, spilled, at, lanes, point):
                make_room(state, query)
                hits.limits[row] = hits.lists.limits[query]

    return collect


@inline
def _keep_best(state: Any, query: int) -> None:
    """Points come in index order, so later ones lose ties."""
    lists = state[0].lists
    cut_back(lists, query)
    kth = lists.limits[query]
    lists.limits[query] = kth - 1 if isinstance(kth, np.int32) else np.nextafter(kth, -1.0)


collect_exact = collector(_keep_best)


@inline
def collect_minima(state: Any, scores: Block, row: int, panel: int, visit: int) -> None:
    """Visits take turns among the groups; `minima[row]` has LANES entries for each."""
    minima, groups = state[:2]
    at = np.uint32(np.uint32(visit) % np.uint32(groups)) * LANES
    if visit >= groups:
        scores = minimum(scores, load_rows(minima, (row, at), scores))
    store(minima, (row, at), scores)


@kernel
def seed_limits(lists: Shortlist, groups: int) -> None:
    for row in range(len(lists.counts)):
        seed_limit(lists, np.uint64(row), groups * LANES)
