"""Hamming and Jaccard search on bit planes, for large batches. `planes` has the layout.

Each agreement is compared with the query's limit digit by digit, and read out only on a hit.
A Jaccard distance is at most t if the rows differ in at most `t * (|p| + |q|) / (2 - t)` bits. So
for that metric points are sorted by their number of ones, and a whole panel takes one limit.
"""

from dataclasses import dataclass
from functools import partial
from typing import ClassVar, NamedTuple

import numpy as np

from kernels.jit import helper, inline, kernel
from kernels.runtime.arrays import Array, aligned_zeros, round_up
from kernels.runtime.parallel import run_all, split
from kernels.search import costs
from kernels.search.collectors.collector import IN_ORDER, Candidates, Collector, offer
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.strategies.planes import (
    BATCH,
    PANEL,
    WORDS,
    add_planes,
    how_many,
    leaders,
    list_planes,
    slice_rows,
)
from kernels.search.strategies.strategy import Plan, Problem, Strategy
from kernels.simd.arithmetic import lane_bits, lowest_bit
from kernels.simd.memory import load, matrix_at, store, zeros
from kernels.simd.packed import majority
from kernels.tiles.microkernels import HAMMING, JACCARD, MicroKernel
from kernels.tiles.panels import Queries, Words

_MOST_WORDS = 256  # so that a panel fits the second-level cache
_FEW_ONES = 0.125  # as a share of the bits; fewer spare little more, since lists are padded


class _Points(NamedTuple):
    panels: Array
    # These two are empty unless the points are sorted, for Jaccard distance.
    rows: Array  # at each place
    ones: Array  # of the row at each place


@inline
def _is_jaccard(points: _Points) -> bool:
    return len(points.rows) > 0


@inline
def _offer(
    candidates: Candidates, query: int, ones: int, points: _Points, place: int, differing: int
) -> None:
    if _is_jaccard(points):
        union = (ones + points.ones[place] + differing) // 2
        offer(candidates, query, differing / max(1, union), points.rows[place])
    else:
        offer(candidates, query, np.float64(differing), place)


@helper
def _read_out(
    hits: Array,
    sums: Array,
    quota: int,
    candidates: Candidates,
    query: int,
    ones: int,
    points: _Points,
    first: int,
) -> None:
    found, most = load(hits, 0, zeros(hits, 1, WORDS)), points.panels.shape[1] // WORDS - 31 + ones
    if quota and how_many(found) > quota + 4:
        found = leaders(found, sums, quota)
        store(hits, 0, found)
    lanes = lane_bits(found != 0)
    while lanes:
        lane = np.uint64(lowest_bit(lanes))
        lanes &= lanes - 1
        bits = np.int64(np.uint32(hits[lane]))
        while bits:
            bit, agreement = lowest_bit(bits), 0
            bits &= bits - 1
            for digit in range(len(sums)):
                agreement |= ((sums[digit, lane] >> bit) & 1) << digit
            place = first + 32 * np.int64(lane) + bit
            _offer(candidates, query, ones, points, place, most - agreement)


class _Listed(NamedTuple):
    """Queries as lists of planes."""

    lists: Array
    sizes: Array
    ones: Array


@kernel
def _scan(
    queries: _Listed,
    points: _Points,
    first: int,
    stop: int,
    quota: int,
    candidates: Candidates,
    scratch: Array,
) -> None:
    (lists, sizes, ones), hits, shared, sums = queries, scratch[0, 0], scratch[1], scratch[2]
    width, like = points.panels.shape[1] // WORDS - 32, zeros(hits, 1, WORDS)
    for panel in range(first // PANEL, (stop + PANEL - 1) // PANEL):
        planes, counts = points.panels[panel], points.ones[panel * PANEL : (panel + 1) * PANEL]
        # Fewer differing bits are a lower Jaccard distance only among rows of as many ones.
        own_quota = 0 if _is_jaccard(points) and counts[0] != counts[-1] else quota
        start = matrix_at(planes, width * WORDS, 32, WORDS)
        for row in range(len(ones)):
            listed, ends = lists[row // 2], sizes[row // 2]
            if row % 2 == 0:
                add_planes(planes, listed[: ends[0]], start, shared)
            add_planes(planes, listed[ends[row % 2] : ends[row % 2 + 1]], shared, sums)
            most, limit = width + 1 + ones[row], candidates.lists.limits[row]
            if _is_jaccard(points):
                limit = min(limit, 1.0)
                limit *= (counts[-1] + ones[row]) / (2 - limit) * (1 + 1e-12)
            # Lanes past the last point have an agreement of 0, and no point has less than 1.
            needed = max(1, most - int(np.floor(min(limit, most))))
            reached = ~like
            for digit in range(len(sums)):
                reached = majority(reached, load(sums, (digit, 0), like), (needed >> digit & 1) - 1)
            if lane_bits(reached != 0):
                store(hits, 0, reached)
                _read_out(
                    hits,
                    sums,
                    own_quota,
                    candidates,
                    np.uint64(row),
                    ones[row],
                    points,
                    panel * PANEL,
                )


@dataclass(eq=False)
class BitPlanes(Strategy):
    sliced: _Points

    name, needs = (
        "bit_planes",
        f"rows of up to {32 * _MOST_WORDS:,} bits, and no Jaccard distance",
    )
    stands_for: ClassVar[MicroKernel] = HAMMING

    @classmethod
    def supports(cls, request: Request) -> bool:
        return request.metric.integer_kernel is cls.stands_for and request.width <= _MOST_WORDS

    @classmethod
    def cost(cls, request: Request, ones: float = _FEW_ONES) -> Cost:
        batch, width, hits = request.batch, request.width, request.hits(request.wanted)
        places = round_up(request.point_count, PANEL)
        pairs = (batch + 1 / 3) * places  # a lone query shares nothing
        own = {
            "plane call": 1,
            "plane pair": pairs,
            "plane word": pairs * width * 2 * ones,
            "listed word": batch * width,
            "plane hit": batch * hits,
        }
        reading = costs.reading(request, request.row_bytes * (1 - 0.5 ** min(batch, 8)))
        slicing: costs.Work = {"slicing call": 1, "sliced word": places * (width + 1)}
        return Cost(slicing, own | costs.ranking(request, hits) | reading)

    @classmethod
    def plan(cls, problem: Problem, to_beat: float) -> Plan:
        words = problem.queries.sample(32).values.view(np.uint32)
        ones = max(_FEW_ONES, int(np.bitwise_count(words).sum()) / (32 * words.size + 1))
        build = partial(cls.build, problem.points, problem.request)
        finding = f"up to {ones:.0%} of the queries' bits are ones"
        return Plan(cls, partial(cls.cost, ones=ones), build, finding)

    @classmethod
    def order_by(cls, ones: Array) -> Array:
        return IN_ORDER

    @classmethod
    def build(cls, points: Rows, request: Request) -> BitPlanes:
        words, (count, width) = points.values, points.values.shape
        counted = run_all(
            lambda part: Queries.of(Words(words[part]), HAMMING).terms, split(count, width / 4 + 10)
        )
        order = cls.order_by(ones := np.concatenate(counted))
        rows = order if len(order) else np.arange(count)
        panels = aligned_zeros((-(-count // PANEL), 32 * (width + 1), WORDS), np.int32)

        def fill(part: slice) -> None:
            slice_rows(
                words, rows[part], ones, panels[part.start // PANEL : -(-part.stop // PANEL)]
            )

        run_all(fill, split(count, 3 * width + 10, PANEL))
        sliced = _Points(panels.reshape(len(panels), -1), order, ones.take(order))
        return cls(points, request.metric, sliced)

    @property
    def pair_cost(self) -> float:
        return self.sliced.panels.shape[1] / (WORDS * PANEL)

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        words, ones = Queries.of(Words(queries.values), HAMMING)
        width, pairs = 32 * words.shape[1], (len(words) + 1) // 2
        room = width + 3 * BATCH
        lists, sizes = np.empty((pairs, room), np.uint16), np.empty((pairs, 3), np.int64)
        list_planes(words, lists, sizes, np.empty((1, room), np.uint32))
        listed = _Listed(lists.view(np.uint64), sizes, ones)
        candidates = collector.open_for_final_scores(in_order=not len(self.sliced.rows), eager=True)
        scratch = aligned_zeros((3, (2 * width + 2).bit_length(), WORDS), np.int32)
        for piece in self.pieces(span, len(words), PANEL):
            _scan(listed, self.sliced, *piece, collector.quota, candidates, scratch)


class SortedPlanes(BitPlanes):
    name, needs = "sorted_planes", f"rows of up to {32 * _MOST_WORDS:,} bits, and Jaccard distance"
    stands_for, divisible = JACCARD, False

    @classmethod
    def order_by(cls, ones: Array) -> Array:
        """Whole panels are then shuffled, or every query would meet ever better points."""
        order, whole = np.argsort(ones.astype(np.uint16), kind="stable"), len(ones) // PANEL
        np.random.default_rng(0).shuffle(order[: whole * PANEL].reshape(whole, PANEL))
        return order
