"""Rough sums along the rows as they lie, eight points at a time, with no preparation at all.

The sums also show NaN and infinity, so few queries read the points once, not twice.
"""

from functools import cache
from typing import Any

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import CACHE_LINE, round_up
from kernels.search import costs
from kernels.search.collectors.collector import IN_ORDER, Bound, Candidates, Collector, offer_lanes
from kernels.search.collectors.rescoring import SUSPECT
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.strategies.exhaustive import Exhaustive
from kernels.simd.arithmetic import convert, lane_bits, where
from kernels.simd.block import Block
from kernels.simd.memory import (
    item_bytes,
    load_some,
    load_some_of_rows,
    matrix_at,
    prefetch,
    scratch,
    spread,
    store,
    zeros,
)
from kernels.simd.squares import totals_of_rows

_RUN_BYTES = 8192  # of points that stay in cache for all queries


@inline
def _scales(rows: Rows, first: int, like: Block) -> Block:
    """Those that float32 cannot hold, or that are zero, become NaN and so make a sum suspect."""
    scales = spread(rows.scales, first, like)
    return where((scales > 1 / SUSPECT) & (scales < SUSPECT), scales, np.nan)


@cache
def _sifter(add: Any, dtype: type, unit_rows: bool) -> Any:
    @kernel
    def sift(queries: Rows, points: Rows, first: int, stop: int, candidates: Candidates) -> None:
        values, width, limits = points.values, points.values.shape[1], candidates.lists.limits
        size, spilled = 8 * (1 + _RUN_BYTES // (8 * values.strides[0])), scratch(np.float64, 8)
        for run in range(first, stop, size):
            for query in range(np.uint64(len(queries.values))):
                for new in range(run, min(run + size, stop), 8):
                    row = min(new, len(values) - 8)  # the last eight overlap those before
                    eight, total = matrix_at(values, (row, 0), 8, width), zeros(dtype, 8, 8)
                    if unit_rows:
                        own = _scales(queries, query, zeros(dtype, 1, 8))
                        theirs = _scales(points, row, total)
                    for at in range(0, width, 8):
                        for line in range(item_bytes(values) if query == 0 else 0):
                            prefetch(eight, (16, 8 * at + line * CACHE_LINE // item_bytes(values)))
                        xs = load_some_of_rows(eight, (0, at), width - at, total)
                        ys = load_some(queries.values, (query, at), width - at, total)
                        x, y = convert(xs, total), convert(ys, total)
                        total = add(total, x * theirs, y * own) if unit_rows else add(total, x, y)
                    sums = convert(totals_of_rows(total), spilled)
                    sums = where(sums < SUSPECT, sums, 0.0)
                    lanes = lane_bits(sums <= limits[query]) & -(1 << new - row)
                    if lanes:
                        store(spilled, 0, sums)
                        offer_lanes(candidates, query, spilled, lanes, row, IN_ORDER)

    return sift


def _bound(count: int, width: int, unit_rows: bool) -> Bound:
    """A float32 sum takes a rounding of 2**-24 for each term, and a few within one.

    Squares that round up from below the least normal number add less than 1e-15 to its root.
    Scaling a row to length 1 takes two roundings, which move each of the two rows by 2**-23.
    """
    return Bound(1 + (width + 8) * 2.0**-23, np.full(count, 1e-15 + 2.0**-21 * unit_rows))


class Direct(Exhaustive):
    name, needs = "direct", "a Euclidean, Manhattan, cosine or Hamming metric"

    @classmethod
    def supports(cls, request: Request) -> bool:
        return request.metric.rough_add is not None

    @classmethod
    def cost(cls, request: Request) -> Cost:
        pairs, is_bits = request.batch * (request.point_count + 4), request.dtype == np.int32
        words = round_up(request.width, 8) * max(1, request.dtype.itemsize / 4)
        own = {
            "direct call": 1,
            "sifted row": pairs,
            "sifted bit word" if is_bits else "sifted word": pairs * words,
        }
        hits = request.hits(request.wanted + (8 if is_bits else 64))
        scoring = costs.rescoring(request, 0 if is_bits else request.hits(request.wanted))
        reading = costs.reading(request, request.row_bytes)
        return Cost({}, own | scoring | {"distant row": 0} | costs.ranking(request, hits) | reading)

    @property
    def pair_cost(self) -> float:
        return 4 + self.points.values.strides[0] / 24

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        if len(self) < 8:
            return super().scan(queries, span, collector)
        (count, width), metric = queries.values.shape, self.metric
        dtype: Any = np.float32 if queries.values.itemsize == 1 else queries.values.dtype.type
        if dtype == np.int32:
            candidates = collector.open_for_final_scores(in_order=True)
        else:
            candidates = collector.open_for_rough_scores(_bound(count, width, metric.unit_rows))
        sift = _sifter(metric.rough_add, dtype, metric.unit_rows)
        for piece in self.pieces(span, count, 8):
            sift(queries, self.points, *piece, candidates)
