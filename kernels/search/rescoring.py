"""Turning hits on lossy codes into exact neighbours.

Hits wait in their shortlist, and are rescored best first: the k best codes already bring the limit
close to its final value, which rules most of the others out unread.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import helper, inline, kernel
from kernels.runtime.arrays import CACHE_LINE, INT32_MAX, Array
from kernels.search.codes import root
from kernels.search.hits import collect_minima, collector
from kernels.search.metrics import Rows
from kernels.search.ordering import SPARE, put_in_order
from kernels.search.panels import LANES
from kernels.search.shortlist import Shortlist, add, cut_back, fold_minima
from kernels.simd.arithmetic import convert, lane_bits, lowest_bit, minimum, reinterpret
from kernels.simd.block import Block
from kernels.simd.memory import load, prefetch, zeros

_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
_ANY = -1  # number of rounds
_AHEAD_BYTES = 4096  # of rows that are fetched before their turn


class Rescoring(NamedTuple):
    queries: Rows
    points: Rows
    order: Array  # the point at each place in the screen; empty if they are the same
    best: Shortlist  # of exact scores
    slope: float  # these three give the bound that `codes` derives
    slack: Array
    power: int


@inline
def _point_at(rescoring: Rescoring, place: int) -> int:
    return rescoring.order[np.uint64(place)] if len(rescoring.order) else place


@inline
def _fetch(values: Array, row: int) -> None:
    size = values.itemsize
    for column in range(0, min(values.shape[1], _AHEAD_BYTES // size), CACHE_LINE // size):
        prefetch(values, (row, column))


@inline
def _drop_excluded(lists: Shortlist, rescoring: Rescoring, query: int, done: int) -> None:
    """Lower the limit on codes, and drop the hits beyond it and the first `done`."""
    kth_distance = root(rescoring.best.limits[query], rescoring.power)
    reach = rescoring.slope * kth_distance + rescoring.slack[query]
    limit = reach * reach if rescoring.power == 2 else reach
    if isinstance(lists.limits[query], np.int32):
        limit = min(limit, INT32_MAX)
    count, lists.counts[query], lists.limits[query] = lists.counts[query], 0, limit
    scores, places, like = lists.values[query], lists.indices[query], zeros(lists.values, 1, SPARE)
    for at in range(done, count, SPARE):
        lanes = lane_bits(load(scores, at, like) <= lists.limits[query])
        lanes &= (1 << min(SPARE, count - at)) - 1
        while lanes:
            hit = np.uint64(at + lowest_bit(lanes))
            lanes &= lanes - 1
            add(lists, query, scores[hit], places[hit])


@inline
def collect_labelled_minima(state: Any, scores: Block, row: int, panel: int, visit: int) -> None:
    """As `collect_minima`, of rough scores whose lowest bits say which point they belong to."""
    groups, label_mask = state[1:]
    labels = load(_LANE_NUMBERS, 0, scores) + np.uint32(visit) // np.uint32(groups) * LANES
    rough = reinterpret(minimum(convert(scores, np.float32), 1e38))
    collect_minima(state, rough & ~label_mask | labels, row, panel, visit)


class Rescorer(NamedTuple):
    collect: Any
    seed: Any  # sets the limits from labelled minima
    finish: Any  # rescores the hits that are still waiting


@cache
def rescorer(distance: Any) -> Rescorer:
    @helper
    def rescore(state: Any, query: int, may_wait: int, rounds: int) -> None:
        """Take ever larger batches of the best hits, for `rounds` or until `may_wait` are left."""
        lists, rescoring = state[0].lists, state[1]
        best, places, batch = rescoring.best, lists.indices[query], lists.k
        ahead = min(8, 1 + _AHEAD_BYTES // rescoring.points.values.strides[0])
        while lists.counts[query] > may_wait and rounds:
            count = lists.counts[query]
            if count > batch + 2:
                put_in_order(lists.values[query], places, count, batch, batch)
                count = batch
            for hit in range(-ahead, count):
                if hit + ahead < count:
                    _fetch(rescoring.points.values, _point_at(rescoring, places[hit + ahead]))
                if hit >= 0:
                    point = _point_at(rescoring, places[hit])
                    score = distance(rescoring.queries, query, rescoring.points, point)
                    add(best, query, score, point)
                    if best.counts[query] > best.room:
                        cut_back(best, query)
            cut_back(best, query)
            _drop_excluded(lists, rescoring, query, count)
            batch, rounds = 3 * batch + 4, rounds - 1

    @kernel
    def seed(state: Any, minima: Array, groups: int, label_mask: int, visits: Array) -> None:
        lists, best = state[0].lists, state[1].best
        for query in range(len(minima)):
            # Only a lone group is ever folded, so a slot still tells its group.
            lists.counts[query] = fold_minima(minima[query], groups * LANES, lists.k)
            for slot in range(lists.counts[query]):
                turn, lane = divmod(np.uint32(minima[query, slot] & label_mask), np.uint32(LANES))
                lists.indices[query, slot] = visits[turn * groups + slot // LANES] * LANES + lane
            rescore(state, np.uint64(query), 0, 1)
            lists.counts[query] = best.counts[query] = 0  # the real pass finds these again

    @kernel
    def finish(state: Any) -> None:
        for query in range(len(state[0].lists.counts)):
            rescore(state, np.uint64(query), 0, _ANY)

    @inline
    def make_room(state: Any, query: int) -> None:
        rescore(state, query, state[0].lists.room // 2, _ANY)

    return Rescorer(collector(make_room), seed, finish)
