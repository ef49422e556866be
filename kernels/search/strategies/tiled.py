"""The tile loop on rows whose scores there are final, so that nothing is rescored.

Bits and bytes are summed in integers. Floats are summed in float64, if they are so narrow that the
metric, too, adds them from left to right.
"""

from dataclasses import dataclass

import numpy as np

from kernels.runtime.arrays import Array
from kernels.search import costs
from kernels.search.collectors.collector import Candidates, Collector
from kernels.search.costs import Cost, Request
from kernels.search.rows import NARROW, Rows
from kernels.search.strategies.hits import Hits, offer_hits
from kernels.search.strategies.seeds import seed, seeding
from kernels.search.strategies.strategy import Strategy
from kernels.tiles.loop import Sink, tile_loop
from kernels.tiles.microkernels import LANES, MicroKernel
from kernels.tiles.panels import Panels, Queries, Words


def final_kernel(request: Request) -> tuple[MicroKernel, float]:
    """The micro-kernel, and the words in a row."""
    metric = request.metric
    micro_kernel = metric.integer_kernel if request.integers else metric.float64_kernel
    assert micro_kernel is not None
    return micro_kernel, -(-request.row_bytes // 4) if request.integers else request.width


@dataclass(eq=False)
class Tiled(Strategy):
    micro_kernel: MicroKernel
    codes: Words | Panels  # of the points, to stream or packed

    name = "tiled"
    needs = f"bits, bytes or up to {NARROW} columns, and a metric of their differences"

    @classmethod
    def supports(cls, request: Request) -> bool:
        return request.metric.is_tuned and (request.integers or request.narrow)

    @classmethod
    def is_light(cls, request: Request) -> bool:
        return True

    @classmethod
    def cost(cls, request: Request) -> Cost:
        micro_kernel, words = final_kernel(request)
        size = words * np.dtype(micro_kernel.word_type).itemsize / 4
        keeping, _, within = seeding(request, 4 * size, (4 * size + 12) / (2 * LANES))
        scanning = costs.total(
            {"tiled call": 1} | keeping,
            costs.packing(request.point_count * request.passes + request.batch, size),
            costs.tiling(request, micro_kernel, words),
            costs.ranking(request, request.hits(request.wanted, within)),
        )
        copied = {"copied byte": 4 * size * request.point_count * (4 * size != request.row_bytes)}
        return Cost(costs.checking(request) | copied, scanning)

    @classmethod
    def build(cls, points: Rows, request: Request) -> Tiled:
        micro_kernel = final_kernel(request)[0]
        return cls(points, request.metric, micro_kernel, Words.of(points.values, micro_kernel))

    @property
    def pair_cost(self) -> float:
        return (self.codes if isinstance(self.codes, Words) else self.codes.source).pair_cost

    def open(self, queries: Rows, collector: Collector) -> tuple[Words, Candidates]:
        """The queries' codes, and where their hits go."""
        codes = Words.of(queries.values, self.micro_kernel)
        return codes, collector.open_for_final_scores(in_order=True)

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        micro_kernel, (codes, candidates) = self.micro_kernel, self.open(queries, collector)
        asked = Queries.of(codes, micro_kernel)
        panels = Panels.room_for(self.codes) if isinstance(self.codes, Words) else self.codes
        hits = Hits(candidates, span.stop)
        visits = seed(asked, panels, micro_kernel, span, collector, hits)
        self.visit(asked, panels, visits, hits)

    def visit(self, queries: Queries, panels: Panels, visits: Array, hits: Hits) -> None:
        if len(visits):
            sink = Sink.of(offer_hits, hits, queries, self.micro_kernel)
            for first, stop in self.pieces(slice(0, len(visits)), len(queries.words) * LANES, 1):
                tile_loop(self.micro_kernel)(queries, panels, visits[first:stop], sink)
