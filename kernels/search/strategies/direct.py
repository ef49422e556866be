"""Rough sums along the rows as they lie, eight points by two queries, with no preparation.

The sums also show NaN and infinity, so few queries read the points once, not twice.
"""

from functools import cache
from typing import Any

import numpy as np

from kernels.jit import inline, kernel, macro
from kernels.runtime.arrays import Array, round_up
from kernels.search import costs
from kernels.search.collectors.collector import IN_ORDER, Bound, Candidates, Collector, offer_lanes
from kernels.search.collectors.rescoring import SUSPECT
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.strategies.exhaustive import Exhaustive
from kernels.simd import target
from kernels.simd.arithmetic import convert, lane_bits, where
from kernels.simd.block import Block
from kernels.simd.memory import (
    item_bytes,
    load_rows,
    load_some_of_rows,
    matrix_at,
    prefetch_run,
    scratch,
    spread,
    store,
    zeros,
)
from kernels.simd.squares import totals_of_rows

_AHEAD_BYTES = 4096

type _Two = tuple[Block, Block]


@macro
def _part(rows: Rows, first: int, count: int) -> Rows:
    values = matrix_at(rows.values, (first, 0), count, rows.values.shape[1])
    return Rows(values, rows.scales[first:], rows.whole_norms)


@inline
def _scales(rows: Rows, first: int, like: Block) -> Block:
    """Those that float32 cannot hold, or that are zero, become NaN and so make a sum suspect."""
    scales = spread(rows.scales, first, like)
    return where((scales > 1 / SUSPECT) & (scales < SUSPECT), scales, np.nan)


@cache
def _sifter(add: Any, dtype: type, unit_rows: bool, lanes: int) -> Any:
    # The sums of two queries take half of the registers.
    height = target.REGISTERS * target.REGISTER_BYTES // (4 * lanes * np.dtype(dtype).itemsize)
    height = min(8, max(2, height))

    @inline
    def columns(rows: Rows, row: int, at: int, count: int, like: Block) -> Block:
        some = convert(load_some_of_rows(rows.values, (row, at), count, like), like)
        return some * _scales(rows, row, like) if unit_rows else some

    @inline
    def step(totals: _Two, two: Rows, eight: Rows, row: int, at: int, count: int) -> _Two:
        (first, second), one = totals, zeros(dtype, 1, lanes)
        x = columns(eight, row, at, count, first)
        first = add(first, x, columns(two, 0, at, count, one))
        if len(two.values) > 1:
            second = add(second, x, columns(two, 1, at, count, one))
        return first, second

    @inline
    def sum_up(two: Rows, eight: Rows, sums: Array, coming: int, stride: int) -> int:
        """`sums[i]` and `sums[8 + i]` get the lanes of point i."""
        values, width = eight.values, eight.values.shape[1]
        whole, like = width - width % lanes, zeros(dtype, height, lanes)
        for row in range(0, 8, height):
            totals = like, like
            if whole < width:
                totals = step(totals, two, eight, row, whole, width - whole)
            for at in range(0, whole, lanes):
                prefetch_run(values, (0, coming), like)
                totals, coming = step(totals, two, eight, row, at, lanes), coming + stride
            store(sums, (row, 0), totals[0])
            store(sums, (8 + row, 0), totals[1])
        return coming

    @kernel
    def sift(queries: Rows, points: Rows, first: int, stop: int, candidates: Candidates) -> None:
        count, limits, square = len(queries.values), candidates.lists.limits, zeros(dtype, 8, 8)
        sums, spilled = matrix_at(scratch(dtype, 256), 0, 16, lanes), scratch(np.float64, 8)
        # Coming points are fetched at an even pace, so that memory and arithmetic overlap.
        stride = -(-height * lanes // ((count + 1) // 2))
        for new in range(first, stop, 8):
            row = min(new, len(points.values) - 8)  # the last eight overlap those before
            eight = _part(points, row, 8)
            coming = eight.values.size + _AHEAD_BYTES // item_bytes(eight.values)
            for query in range(count):
                if query % 2 == 0 and query + 1 < count:
                    coming = sum_up(_part(queries, query, 2), eight, sums, coming, stride)
                elif query % 2 == 0:
                    sum_up(_part(queries, query, 1), eight, sums, coming, stride)
                total = load_rows(sums, (query % 2 * 8, 0), square)
                if lanes > 8:
                    total += load_rows(sums, (query % 2 * 8, 8), square)
                scores = convert(totals_of_rows(total), spilled)
                scores = where(scores < SUSPECT, scores, 0.0)
                hits = lane_bits(scores <= limits[np.uint64(query)]) & -(1 << new - row)
                if hits:
                    store(spilled, 0, scores)
                    offer_lanes(candidates, np.uint64(query), spilled, hits, row, IN_ORDER)

    return sift


def _lanes(width: int, dtype: Any) -> int:
    return 16 if target.AVX512 and width > 8 and dtype != np.float64 else 8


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
        lanes, is_bytes = _lanes(request.width, request.dtype), request.dtype.itemsize == 1
        words = round_up(request.width, lanes) * max(1, request.dtype.itemsize // 4)
        loads = (request.batch + 1) // 2 * request.point_count  # of a row
        own = {
            "direct call": 1,
            "sifted row": pairs,
            "sifted bit word" if is_bits else "sifted word": pairs * words,
            "converted word": loads * words * (is_bytes or request.metric.unit_rows),
            "ragged bytes": loads * (is_bytes and request.width % lanes > 0),
        }
        hits = request.hits(request.wanted + (8 if is_bits else 64))
        scoring = costs.rescoring(request, 0 if is_bits else min(hits, 2 * request.wanted))
        reading = costs.reading(request, request.row_bytes)
        return Cost({}, own | scoring | {"distant row": 0} | costs.ranking(request, hits) | reading)

    @property
    def pair_cost(self) -> float:
        return 1 + self.points.values.strides[0] / 48

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        if len(self) < 8:
            return super().scan(queries, span, collector)
        (count, width), metric = queries.values.shape, self.metric
        dtype: Any = np.float32 if queries.values.itemsize == 1 else queries.values.dtype.type
        if dtype == np.int32:
            candidates = collector.open_for_final_scores(in_order=True)
        else:
            candidates = collector.open_for_rough_scores(_bound(count, width, metric.unit_rows))
        sift = _sifter(metric.rough_add, dtype, metric.unit_rows, _lanes(width, dtype))
        for piece in self.pieces(span, count, 8):
            sift(queries, self.points, *piece, candidates)
