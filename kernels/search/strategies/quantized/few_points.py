"""Many queries and few points, as in a step of k-means: the work is one pass over the queries.

One kernel takes a tile of queries all the way, while it is in the first-level cache. It scores them
against every point by a float32 product of their z, as `quantizers` defines it:

    score = |z_p|² - 2 z_q . z_p = |z_q - z_p|² - |z_q|²

Then it rescores each query's best, and whichever others rounding leaves in doubt. A score and
|z_q|² together err by under (width + 2) 2**-24 (|z_q| + |z_p|)², and |z_p| <= |z_q| + |z_q - z_p|.
Twice that margin also covers the rounding of z_q itself.
"""

import itertools
import math
from functools import cache, cached_property
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, aligned_zeros, round_up
from kernels.search import costs
from kernels.search.collectors.collector import Collector
from kernels.search.collectors.rescoring import own_distance
from kernels.search.collectors.top_k import Ranking, blank_ranking
from kernels.search.costs import Cost, Request
from kernels.search.data import LARGEST, check_rows
from kernels.search.rows import Rows
from kernels.search.selection.ordering import SPARE, put_in_order
from kernels.search.strategies.quantized import fitting
from kernels.search.strategies.quantized.quantizers import (
    COLUMNS_AT_ONCE,
    Codes,
    Quantizer,
    standardise,
)
from kernels.search.strategies.quantized.widths import Float32
from kernels.search.strategies.seeds import Minima, rth_of_minima
from kernels.simd import target
from kernels.simd.arithmetic import fma, lane_bits, larger_size, largest_size_of, lowest_bit
from kernels.simd.block import Block
from kernels.simd.memory import load, prefetch, spread, store, zeros
from kernels.tiles.microkernels import LANES

_MOST_POINTS = 1 << 11
_HEIGHT = 8 if target.AVX512 else 6  # queries in a tile
_HALF = LANES // 2  # of a strip of points, which is all that the last one may need


class _Points(NamedTuple):
    rows: Rows
    strips: Array  # [strip, column, lane] is -2 z; one more column holds |z|², or else infinity
    slope: float  # as in `Bound`
    slack: float


class _Room(NamedTuple):
    z: Array  # of one tile
    lengths: Array
    scores: Array
    minima: Minima
    candidates: Ranking  # of one query, with their exact scores


@inline
def _strip_scores(z: Array, strip: Array, like: Block, queries: Array, coming: int) -> Block:
    total = like + load(strip, (z.shape[1], 0), like)
    for column in range(z.shape[1]):
        prefetch(queries, (coming, _HEIGHT * column))
        total = fma(load(strip, (column, 0), like), spread(z, (0, column), like), total)
    return total


@inline
def _score_tile(z: Array, points: _Points, scores: Array, queries: Array, coming: int) -> None:
    whole, half = zeros(z, _HEIGHT, LANES), zeros(z, _HEIGHT, _HALF)
    for number in range(len(points.strips)):
        strip, first = points.strips[number], number * LANES
        if first + _HALF < len(points.rows.values):
            store(scores, (0, first), _strip_scores(z, strip, whole, queries, coming))
        else:
            store(scores, (0, first), _strip_scores(z, strip, half, queries, coming))


@inline
def _score_limit(exact: float, points: _Points, length: float, width: int) -> float:
    gap = points.slope * math.sqrt(exact) + points.slack
    return gap * gap + (width + 16) * 2.0**-23 * (2 * length + gap) ** 2 - length * length


@cache
def _ranker(distance: Any) -> Any:
    @inline
    def rank_row(queries: Rows, query: int, points: _Points, room: _Room, row: int) -> None:
        scores, (values, rows), k = room.scores[row], room.candidates, room.minima.rank
        total, like, count = len(points.rows.values), zeros(scores, 1, LANES), 0
        low, high = np.float32(-np.inf), rth_of_minima(room.minima, scores, len(scores) // LANES)
        while low < high:
            for first in range(0, total, LANES):
                own = load(scores, first, like)
                lanes = (
                    lane_bits((own > low) & (own <= high)) & (1 << min(LANES, total - first)) - 1
                )
                while lanes:
                    point, at = first + lowest_bit(lanes), np.uint64(count)
                    values[at], rows[at] = distance(queries, query, points.rows, point), point
                    lanes, count = lanes & lanes - 1, count + 1
            put_in_order(values, rows, count, 0, k)
            limit = _score_limit(values[k - 1], points, room.lengths[row], room.z.shape[1])
            low, high = high, np.float32(limit)

    @kernel
    def rank(queries: Rows, how: Any, points: _Points, room: _Room, out: Ranking) -> bool:
        """False tells of an entry that is out of range."""
        widest, count = zeros(how[0], 1, COLUMNS_AT_ONCE), len(queries.values)
        for first in range(0, count, _HEIGHT):
            for row in range(min(_HEIGHT, count - first)):
                room.lengths[row], sizes = standardise(queries, first + row, how, room.z[row])
                widest = larger_size(widest, sizes)
            _score_tile(room.z, points, room.scores, queries.values, first + _HEIGHT)
            for row in range(min(_HEIGHT, count - first)):
                rank_row(queries, first + row, points, room, row)
                for place in range(room.minima.rank):
                    out[0][first + row, place] = room.candidates[0][place]
                    out[1][first + row, place] = room.candidates[1][place]
        return largest_size_of(widest) <= LARGEST

    return rank


class FewPoints(Float32):
    """With a mask or a radius it scans as `Float32` does."""

    name = "few_points"
    needs = f"at most {_MOST_POINTS:,} points of numbers, and a Euclidean or cosine metric"
    divisible, longest_block = False, 8192

    @classmethod
    def supports(cls, request: Request) -> bool:
        is_few = request.point_count <= _MOST_POINTS
        return is_few and super().supports(request) and request.metric.norm == 2

    @classmethod
    def cost(cls, request: Request) -> Cost:
        plain, batch, k = super().cost(request), request.batch, request.wanted
        if not request.k:
            return plain
        count, width = request.point_count, request.width
        pairs = round_up(batch, _HEIGHT) * round_up(count, _HALF)
        is_wide = request.dtype.itemsize == 8 or request.metric.unit_rows
        own = {
            "few points call": 1,
            "ranked query": batch,
            "ranked pair": pairs,
            "ranked product": pairs * width,
            "ranked entry": batch * width * (2 if is_wide else 1),
            "ranked step": batch * k * math.log2(k + 1),
        }
        laying_out = {"strips call": 1, "strip entry": count * width}
        scanning = own | costs.rescoring(request, 1.2 * k - 0.2)
        return Cost(plain.building | laying_out, scanning)

    @cached_property
    def _centred(self) -> tuple[Quantizer, _Points]:
        quantizer = fitting.in_floats(self.points, self.metric)
        z, (count, width) = quantizer.floats(self.points)[0], self.points.values.shape
        rows = np.zeros((round_up(count, LANES), width + 1), np.float32)
        rows[:count, :width], rows[count:, width] = -2 * z, np.inf
        rows[:count, width] = np.einsum("ij,ij->i", z, z, dtype=np.float64)
        strips = aligned_zeros((len(rows) // LANES, width + 1, LANES), np.float32)
        strips[:] = rows.reshape(-1, LANES, width + 1).mT
        slope, (slack,) = quantizer.bound(Codes(z[:1], np.zeros(1), np.zeros(1)), 0.0)
        return quantizer, _Points(self.points, strips, slope, slack)

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        k, (count, width) = collector.quota, queries.values.shape
        if not (0 < k <= len(self) and collector.takes_rankings):
            return super().scan(queries, span, collector)
        (quantizer, points), panels = self._centred, -(-len(self) // LANES)
        room = _Room(
            np.zeros((_HEIGHT, width), np.float32),
            np.empty(_HEIGHT),
            np.full((_HEIGHT, panels * LANES), np.inf, np.float32),
            Minima.of(k, panels, np.float32),
            (np.empty(len(self) + SPARE), np.empty(len(self) + SPARE, np.int64)),
        )
        rank, how = (
            _ranker(own_distance(self.metric, self.points)),
            quantizer.standardising(queries),
        )
        scores, rows = blank_ranking(count, k)
        for piece in itertools.starmap(slice, self.pieces(slice(0, count), len(self), _HEIGHT)):
            if not rank(queries.part(piece), how, points, room, (scores[piece], rows[piece])):
                check_rows("queries", queries)
        collector.merge(scores, rows)
