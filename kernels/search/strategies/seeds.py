"""Starting from low limits, by keeping all of a query's scores on a sample of the panels.

Visits take turns among some *groups*, and each lane of each group keeps its lowest score. The k-th
best of those lets just over k rows through, and they are offered first. They set a limit that few
others pass. If points are few, the sample is all of them, and that is the whole scan.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import Array, recycled_empty
from kernels.runtime.callbacks import call
from kernels.search.collectors.collector import SEED, SETTLE, Collector, offer_lanes
from kernels.search.selection.ordering import SPARE, put_in_order
from kernels.search.selection.shortlist import fold_minima, spread_runs
from kernels.search.strategies.hits import Hits, as_score
from kernels.simd.arithmetic import count_bits, lane_bits, min_of, minimum
from kernels.simd.memory import load, matrix_from, store, zeros
from kernels.tiles.loop import Sink, tile_loop
from kernels.tiles.microkernels import LANES, MicroKernel
from kernels.tiles.panels import Panels, Queries, panels_of

_HIT_COST, _KEEPING_COST = 160, 0.4  # in vector instructions
_CACHED_BYTES = 1 << 19  # of panels that every tile of queries reads anew


class _Sample(NamedTuple):
    scores: Array  # [row of the tile, visit * LANES + lane]
    visits: Array
    minima: Array
    numbers: Array  # for sorting those
    groups: int
    k: int
    effort: int  # SEED, if the scan is to offer these rows again


@inline
def _kth_of_minima(sample: _Sample, scores: Array) -> Any:
    like, stride = zeros(scores, 1, LANES), sample.groups * LANES
    for first in range(0, stride, LANES):
        least = load(scores, first, like)
        for at in range(first + stride, len(sample.visits) * LANES, stride):
            least = minimum(least, load(scores, at, like))
        store(sample.minima, first, least)
    if sample.k == 1:
        return min_of(least)
    count = fold_minima(sample.minima, stride, sample.k)
    put_in_order(sample.minima, sample.numbers, count, sample.k - 1, sample.k)
    return sample.minima[sample.k - 1]


@inline
def _offer_row(sample: _Sample, hits: Hits, scores: Array, query: int) -> None:
    like, candidates = zeros(scores, 1, LANES), hits.candidates
    limit = kth = _kth_of_minima(sample, scores)
    for turn in range(2):
        for visit in range(len(sample.visits)):
            own = load(scores, visit * LANES, like)
            if not lane_bits(own <= limit):
                continue
            first, offered = sample.visits[visit] * LANES, lane_bits(own <= kth) * turn
            lanes = lane_bits(own <= limit) & ~offered & (1 << min(LANES, hits.places - first)) - 1
            offer_lanes(candidates, query, scores[visit * LANES :], lanes, first, hits.rows)
            limit = min(limit, as_score(scores, candidates.lists.limits[query]))
        if turn == 0:
            call(candidates.drain, (query, sample.effort))
            limit = as_score(scores, candidates.lists.limits[query])
            if sample.effort == SEED or limit <= kth:
                return


@inline
def _keep(state: Any, address: int, rows: int, first_row: int, panel: int, visit: int) -> None:
    no_limits, (sample, hits) = state
    tile = matrix_from(address, no_limits, count_bits(rows), LANES)
    for row in range(len(tile)):
        own = load(tile, (row, 0), zeros(tile, 1, LANES))
        store(sample.scores, (row, visit * LANES), minimum(own, no_limits[0]))  # not NaN
    if visit == len(sample.visits) - 1:
        for row in range(len(tile)):
            _offer_row(sample, hits, sample.scores[row], np.uint64(first_row + row))


def sampled_rows(count: int, k: int, row_bytes: float, rescanning: float = 0) -> int:
    """Every doubling of the sample spares about k hits. `rescanning` is the cost of that, a pair."""
    worth = int(min(k * _HIT_COST / (_KEEPING_COST + rescanning), _CACHED_BYTES / row_bytes))
    wanted = max(worth, 8 * k, 2 * LANES)
    return count if count <= 2 * wanted else wanted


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
    groups = -(-2 * k // LANES)
    if not collector.is_blank or len(panels) * LANES < k:
        return panels
    rescanning = source.pair_cost * collector.needs_order
    size = sampled_rows(len(panels) * LANES, k, source.words.strides[0], rescanning) // LANES
    taken = spread_runs(size, len(panels))
    effort = SEED if collector.needs_order and size < len(panels) else SETTLE
    groups, dtype = min(groups, size), micro_kernel.score_type
    scores = recycled_empty((micro_kernel.rows, size * LANES + 16), dtype)
    minima = np.empty(groups * LANES + SPARE, dtype)
    sample = _Sample(scores, panels[taken], minima, np.arange(len(minima)), groups, k, effort)
    sink = Sink.of(_keep, (sample, hits), queries, micro_kernel)
    tile_loop(micro_kernel)(queries, points.in_one_run(size), sample.visits, sink)
    if effort == SEED:
        return panels
    panels[taken] = -1
    return panels[panels >= 0]
