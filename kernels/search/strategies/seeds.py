"""Starting from low limits, by keeping all of a query's scores on a sample of the panels.

Visits take turns among some *groups*, and each lane of each group keeps its lowest score. The r-th
best of those lets just over r rows through, and they are offered first. They set a limit that few
others pass. If points are few, the sample is all of them, r is k, and that is the whole scan.

Otherwise r is as many neighbours as the sample is likely to hold at most, often far fewer than k.
The limit is then a *guess*, and the collector finds out if it was too low.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import Array, recycled_empty
from kernels.runtime.callbacks import call
from kernels.search.collectors.collector import GUESS, PEEK, SETTLE, Collector, offer_lanes
from kernels.search.costs import Request, Work
from kernels.search.selection.ordering import SPARE, put_in_order
from kernels.search.selection.shortlist import fold_minima
from kernels.search.strategies.hits import Hits, as_score
from kernels.simd.arithmetic import count_bits, lane_bits, min_of, minimum
from kernels.simd.memory import load, matrix_from, scratch, store, zeros
from kernels.tiles.loop import Sink, tile_loop
from kernels.tiles.microkernels import LANES, MicroKernel
from kernels.tiles.panels import Panels, Queries, panels_of

_HIT_COST, _KEEPING_COST = 160, 0.4  # in vector instructions
_CACHED_BYTES = 1 << 19  # of panels that every tile of queries reads anew


class Minima(NamedTuple):
    """Room to find about the r-th best of some scores."""

    values: Array
    numbers: Array  # for sorting those
    rank: int  # r

    @staticmethod
    def of(rank: int, panels: int, dtype: type) -> Minima:
        size = min(-(-2 * rank // LANES), panels) * LANES + SPARE
        return Minima(np.empty(size, dtype), np.arange(size), rank)


class _Sample(NamedTuple):
    scores: Array  # [row of the tile, visit * LANES + lane]
    visits: Array
    minima: Minima
    effort: int  # PEEK, if the scan is to offer these rows again


@inline
def rth_of_minima(minima: Minima, scores: Array, panels: int) -> Any:
    (values, numbers, rank), like, stride = minima, zeros(scores, 1, LANES), len(minima[0]) - SPARE
    for first in range(0, stride, LANES):
        least = load(scores, first, like)
        for at in range(first + stride, panels * LANES, stride):
            least = minimum(least, load(scores, at, like))
        store(values, first, least)
    if rank == 1:
        return min_of(least)
    put_in_order(values, numbers, fold_minima(values, stride, rank), rank - 1, rank)
    return values[rank - 1]


@inline
def _offer(sample: _Sample, hits: Hits, row: int, query: int, rth: Any, is_first: bool) -> None:
    """First those up to the r-th, and then the others."""
    scores, candidates = sample.scores[row], hits.candidates
    limit = rth if is_first else as_score(scores, candidates.lists.limits[query])
    for visit in range(len(sample.visits) if is_first or limit > rth else 0):
        own = load(scores, visit * LANES, zeros(scores, 1, LANES))
        if lane_bits(own <= limit):
            first, offered = sample.visits[visit] * LANES, 0 if is_first else lane_bits(own <= rth)
            lanes = lane_bits(own <= limit) & ~offered & (1 << min(LANES, hits.places - first)) - 1
            offer_lanes(candidates, query, scores[visit * LANES :], lanes, first, hits.rows)
            limit = min(limit, as_score(scores, candidates.lists.limits[query]))


@inline
def _keep(state: Any, address: int, rows: int, first_row: int, panel: int, visit: int) -> None:
    no_limits, (sample, hits) = state
    tile, rths = matrix_from(address, no_limits, count_bits(rows), LANES), scratch(no_limits, 64)
    for row in range(len(tile)):
        own = load(tile, (row, 0), zeros(tile, 1, LANES))
        store(sample.scores, (row, visit * LANES), minimum(own, no_limits[0]))  # not NaN
    if visit < len(sample.visits) - 1:
        return
    # Each step is taken for all rows before the next, so that their waits overlap.
    for row in range(len(tile)):
        rths[row] = rth_of_minima(sample.minima, sample.scores[row], len(sample.visits))
    for turn in range(1 if sample.effort == PEEK else 2):
        for row in range(len(tile)):
            _offer(sample, hits, row, np.uint64(first_row + row), rths[row], turn == 0)
        for row in range(len(tile) if turn == 0 else 0):
            call(hits.candidates.drain, (first_row + row, sample.effort))


def _sampled_rows(count: int, k: int, row_bytes: float, rescanning: float = 0) -> int:
    """Every doubling of the sample spares about k hits. `rescanning` costs so much a pair."""
    worth = int(min(k * _HIT_COST / (_KEEPING_COST + rescanning), _CACHED_BYTES / row_bytes))
    wanted = max(worth, 2 * k, 2 * LANES)
    return count if count <= 2 * wanted else wanted


def _likely_most(k: int, share: float) -> int:
    """Of k neighbours, a `share` of the points holds more for about one query in 10,000."""
    return min(k, math.ceil(k * share + 3.7 * math.sqrt(k * share) + 2))


def seeding(request: Request, row_bytes: float, rescanning: float = 0) -> tuple[Work, float, float]:
    """The work of keeping scores; and for a query its seeds, and the points within their limit."""
    k, count = request.wanted, request.point_count
    sampled = _sampled_rows(count, k, row_bytes, rescanning)
    seeds = _likely_most(k, sampled / count)
    return (
        {"kept score": request.batch * sampled},
        seeds * (sampled < count),
        seeds * count / sampled,
    )


def seed(
    queries: Queries,
    points: Panels,
    micro_kernel: MicroKernel,
    span: slice,
    collector: Collector,
    hits: Hits,
) -> Array:
    """Return the panels of `span` that are still to be scanned."""
    panels, k, source = panels_of(span.start, span.stop), collector.k, points.source
    if not collector.is_blank or len(panels) * LANES < k:
        return panels
    rescanning = source.pair_cost * collector.needs_order
    size = _sampled_rows(len(panels) * LANES, k, source.words.strides[0], rescanning) // LANES
    taken = np.arange(1, 2 * size, 2) * len(panels) // (2 * size)
    rank, effort = k, SETTLE
    if collector.takes_guesses and size < len(panels):
        rank, effort = _likely_most(k, size / len(panels)), PEEK if collector.needs_order else GUESS
        collector.has_guessed = True
    # A spare cache line keeps the rows from sharing cache sets.
    scores = recycled_empty((micro_kernel.rows, size * LANES + 16), micro_kernel.score_type)
    sample = _Sample(scores, panels[taken], Minima.of(rank, size, micro_kernel.score_type), effort)
    sink = Sink.of(_keep, (sample, hits), queries, micro_kernel)
    tile_loop(micro_kernel)(queries, points.in_one_run(size), sample.visits, sink)
    if effort == PEEK:
        return panels
    panels[taken] = -1
    return panels[panels >= 0]
