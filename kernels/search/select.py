"""Keeping the k best points of each query while tiles of scores stream past.

Each query has a *limit*: a score below it is a hit. Whole tiles are compared with the limits in
registers, and scalar code runs only on a hit, which soon becomes rare.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.arrays import CACHE_LINE, Array, aligned_zeros
from kernels.jit import inline, kernel
from kernels.search.codes import root
from kernels.search.heap import empty_heaps, offer
from kernels.search.metrics import Rows
from kernels.search.tile import LANES, ROWS
from kernels.simd.arithmetic import lane_bits, lowest_bit, min_of, row_bits, where
from kernels.simd.block import Block
from kernels.simd.memory import load, prefetch, spread, store

_INT_MAX = 2**31 - 1
_QUEUE = 128
_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)


class Selection(NamedTuple):
    scores: Array  # a heap per query
    indices: Array
    limits: Array  # per row of codes
    span: Array  # the first point, the last + 1, the number of rows; tiles overhang these
    spill: Array  # room for a tile and a row


def new_selection(count: int, k: int, span: slice, dtype: Any) -> Selection:
    limits = np.full(count, _INT_MAX if dtype == np.int32 else np.inf, dtype)
    bounds = np.array([span.start, span.stop, count])
    return Selection(
        *empty_heaps(count, k), limits, bounds, aligned_zeros((ROWS + 1, LANES), dtype)
    )


class Rescoring(NamedTuple):
    """What lossy codes need besides: the true rows, and the bound that `codes` derives."""

    query_rows: Rows
    point_rows: Rows
    queries: Array  # the query of each row of codes
    order: Array  # the point at each place in the screen; empty if they are the same
    slope: float
    slack: Array
    power: int
    hits: Array  # the queue: (row, point)
    hit_scores: Array
    waiting: Array  # its length


def new_queue(dtype: Any) -> tuple[Array, Array, Array]:
    return np.empty((_QUEUE, 2), np.int64), np.empty(_QUEUE, dtype), np.zeros(1, np.int64)


def _collector(take: Any) -> Any:
    """A collector that calls `take(state, row, scores, first_point)` on each row with a hit."""

    @inline
    def collect(state: Any, scores: Block, first_row: int, first_point: int) -> None:
        limits, span, spill = state[0].limits, state[0].span, state[0].spill
        below = scores < spread(limits, first_row, scores)
        if not lane_bits(below):
            return
        store(spill, (0, 0), scores)
        lanes = load(_LANE_NUMBERS, 0, scores)
        first, stop = max(0, span[0] - first_point), min(LANES, span[1] - first_point)
        real = (lanes >= first) & (lanes < stop)
        rows = row_bits(below) & ((1 << min(ROWS, span[2] - first_row)) - 1)
        while rows:
            offset = lowest_bit(rows)
            rows &= rows - 1
            row = np.uint64(first_row + offset)
            take(
                state, row, where(real, load(spill, (offset, 0), scores), limits[row]), first_point
            )

    return collect


@inline
def _take_exact(state: Any, row: int, scores: Block, first_point: int) -> None:
    """Best first: each hit lowers the limit, which spares most of the others.

    Points come in index order, so a later one has to be strictly better.
    """
    selection = state[0]
    while True:
        score = min_of(scores)
        if score >= selection.limits[row]:
            return
        lane = lowest_bit(lane_bits(scores == score))
        offer(selection.scores, selection.indices, row, np.float64(score), first_point + lane)
        selection.limits[row] = min(selection.scores[row, 0], _INT_MAX)
        scores = where(load(_LANE_NUMBERS, 0, scores) == lane, _INT_MAX, scores)


collect_exact = _collector(_take_exact)


@cache
def rescorer(distance: Any) -> tuple[Any, Any]:
    """The collector for lossy scores, and the kernel that rescores the hits it leaves queued.

    Hits wait in a short queue, so that their rows can be fetched ahead of use.
    """

    @kernel
    def rescore(state: Any) -> None:
        selection, rescoring = state
        hits, values = rescoring.hits, rescoring.point_rows.values
        count, rescoring.waiting[0] = rescoring.waiting[0], 0
        for hit in range(count):
            ahead = hits[min(hit + 2, count - 1), 1]
            for column in range(
                0, min(values.shape[1], 1024 // values.itemsize), CACHE_LINE // values.itemsize
            ):
                prefetch(values, (ahead, column))
            row, point = np.uint64(hits[hit, 0]), hits[hit, 1]
            if rescoring.hit_scores[hit] >= selection.limits[row]:
                continue
            query = np.uint64(rescoring.queries[row])
            cap = selection.scores[query, 0]
            score = distance(rescoring.query_rows, query, rescoring.point_rows, point, cap)
            if offer(selection.scores, selection.indices, query, score, point):
                kth_distance = root(selection.scores[query, 0], rescoring.power)
                reach = rescoring.slope * kth_distance + rescoring.slack[query]
                limit = reach * reach if rescoring.power == 2 else reach
                if isinstance(selection.limits[row], np.int32):
                    limit = min(limit + 1, _INT_MAX)
                selection.limits[row] = limit

    @inline
    def take(state: Any, row: int, scores: Block, first_point: int) -> None:
        selection, rescoring = state
        store(selection.spill, (ROWS, 0), scores)
        lanes, count = lane_bits(scores < selection.limits[row]), np.uint64(rescoring.waiting[0])
        while lanes:
            lane = np.uint64(lowest_bit(lanes))
            lanes &= lanes - 1
            place = np.uint64(first_point) + lane
            point = rescoring.order[place] if len(rescoring.order) else np.int64(place)
            rescoring.hits[count, 0], rescoring.hits[count, 1] = row, point
            rescoring.hit_scores[count] = selection.spill[ROWS, lane]
            count += np.uint64(1)
        rescoring.waiting[0] = count
        if count > _QUEUE - LANES:
            rescore(state)

    return _collector(take), rescore


@cache
def row_loop(distance: Any) -> Any:
    """A kernel that needs no screen: it computes every distance from the rows."""

    @kernel
    def scan(queries: Rows, points: Rows, first: int, stop: int, heaps: Any) -> None:
        scores, indices = heaps
        for point in range(first, stop):
            for row in range(len(queries.values)):
                score = distance(queries, row, points, point, scores[row, 0])
                if score <= scores[row, 0]:
                    offer(scores, indices, row, score, point)

    return scan
