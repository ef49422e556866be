"""Inner products with the longest points first, since no product exceeds `|q| * |p|`.

Points are scanned in *bands* of like length. A query leaves once that bound is beyond its limit.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.runtime.arrays import Array, round_up
from kernels.search import costs
from kernels.search.collectors.collector import Collector
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.strategies.hits import Hits
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.search.strategies.quantized.trial import Trial
from kernels.search.strategies.quantized.widths import NUMBERS, Int8
from kernels.search.strategies.seeds import seed
from kernels.search.strategies.strategy import Problem
from kernels.tiles.loop import packed
from kernels.tiles.microkernels import LANES
from kernels.tiles.panels import Panels, Queries, Words, panels_of
from kernels.tiles.product_bounds import BYTES, LENGTH, TRAILER

_BANDS = 12
# As shares of the points: what is worth hoping for, and where bands cost more than they spare.
_FEW_VISITED, _MOST_VISITED = 0.3, 0.95


def _lengths(codes: Array) -> Array:
    """With a margin for all rounding. Those that overflowed are infinite."""
    return np.fmin(codes.view(np.float32)[:, LENGTH - TRAILER], np.inf, dtype=np.float64)


def _visited(trial: Trial) -> float:
    """The share of points that are long enough to be within a probe's limit."""
    sides = (trial.in_bytes.encode(rows).words for rows in (trial.points.sample(128), trial.probes))
    return float((-np.outer(*map(_lengths, sides)) <= trial.limits(trial.in_bytes)).mean())


@dataclass(eq=False, kw_only=True)
class ByLength(Int8):
    codes: Panels
    rows: Array  # at each place
    lengths: Array  # of those

    name, needs = "by_length", f"{NUMBERS}, and the inner product"
    divisible = False

    @classmethod
    def supports(cls, request: Request) -> bool:
        return super().supports(request) and request.metric.is_product

    @classmethod
    def cost(
        cls,
        request: Request,
        survivors: float = 0,
        components: int | None = None,
        visited: float = _FEW_VISITED,
    ) -> Cost:
        plain = super().cost(request, survivors, components)
        count, words = request.point_count, request.width / 4
        sorting = {"sorting step": count * math.log2(count + 1), "copied byte": 8 * count * words}
        share = min(1.0, visited + 1 / _BANDS)
        bands = {"tiled call": share * _BANDS, "rough query": request.batch * share * _BANDS / 4}
        scanning = costs.total(plain.scanning | costs.tiling(request, BYTES, words, share), bands)
        return Cost(costs.total(plain.building, sorting), scanning)

    @classmethod
    def quantizers(cls, problem: Problem, to_beat: float) -> Iterable[Quantizer]:
        is_hopeful = problem.is_forced or _visited(Trial.of(problem)) < _MOST_VISITED
        return super().quantizers(problem, to_beat) if is_hopeful else []

    @classmethod
    def measure(cls, problem: Problem, quantizer: Quantizer) -> dict[str, Any]:
        return super().measure(problem, quantizer) | {"visited": _visited(Trial.of(problem))}

    @classmethod
    def build_with(cls, quantizer: Quantizer, points: Rows, request: Request) -> ByLength:
        codes = quantizer.encode_all(points, points).words
        lengths = _lengths(codes)
        rows = np.argsort(-lengths)

        def in_order(places: slice) -> Words:
            return Words.of(codes.take(rows[places], 0), BYTES)

        panels, metric = packed(len(rows), BYTES, in_order, codes.shape[1]), request.metric
        return cls(points, metric, BYTES, quantizer, codes=panels, rows=rows, lengths=lengths[rows])

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        (codes, candidates), count = self.open(queries, collector), len(self)
        lengths, size = _lengths(codes.words), round_up(-(-count // _BANDS), LANES)
        bands = [slice(first, min(first + size, count)) for first in range(0, count, size)]
        everyone, hits = Queries.of(codes, BYTES), Hits(candidates, count, rows=self.rows)
        visits = seed(everyone, self.codes, BYTES, bands[0], collector, hits)
        self.visit(everyone, self.codes, visits, hits)
        for done, band in enumerate(bands[1:], 1):
            if done.bit_count() == 1:  # limits move ever less, and settling costs rescorings
                collector.settle()
            staying = np.flatnonzero(-lengths * self.lengths[band.start] <= candidates.lists.limits)
            if not len(staying):
                return
            asked = Queries.of(Words.of(codes.words.take(staying, 0), BYTES), BYTES)
            visits = panels_of(band.start, band.stop)
            self.visit(asked, self.codes, visits, hits._replace(queries=staying))
