"""What every quantized strategy does, and costs."""

import math
from dataclasses import dataclass
from typing import Self

from kernels.search import costs
from kernels.search.collectors.collector import Candidates, Collector
from kernels.search.costs import Cost, Request, Work
from kernels.search.rows import Rows
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.search.strategies.seeds import seeding
from kernels.search.strategies.tiled import Tiled
from kernels.tiles.loop import packed
from kernels.tiles.microkernels import MicroKernel
from kernels.tiles.panels import Words


@dataclass(eq=False)
class Quantized(Tiled):
    quantizer: Quantizer
    error: float = 0.0  # the largest of any point's code

    meets_faulty_points = meets_faulty_queries = True

    @classmethod
    def is_light(cls, request: Request) -> bool:
        return False

    @classmethod
    def encoded(cls, points: Rows, quantizer: Quantizer) -> Self:
        micro_kernel, errors = quantizer.micro_kernel, []

        def codes_of(rows: slice) -> Words:
            codes = quantizer.encode(points.part(rows))
            errors.append(float(codes.errors.max(initial=0)))
            return codes.as_words(micro_kernel)

        count, width = points.values.shape
        panels = packed(count, micro_kernel, codes_of, width + 20)
        return cls(points, quantizer.metric, micro_kernel, panels, quantizer, max(errors))

    def open(self, queries: Rows, collector: Collector) -> tuple[Words, Candidates]:
        codes = self.quantizer.encode(queries)
        candidates = collector.open_for_rough_scores(self.quantizer.bound(codes, self.error))
        return codes.as_words(self.micro_kernel), candidates


def encoding(request: Request, rows: int, components: int = 0) -> Work:
    is_wide = request.dtype.itemsize == 8 or request.metric.unit_rows
    return {
        "encoded row": rows,
        "encoded float64" if is_wide else "encoded float32": rows * request.width,
        "projected product": rows * request.width * (components and components + 8),
    }


def sifting(request: Request, survivors: float, words: float) -> Work:
    """What becomes of a query's hits, if a code lets `survivors` through its final limit."""
    k, (keeping, seeds, within) = request.wanted, seeding(request, 4 * words)
    hits = min(request.hits(k, within) * max(1, survivors / k), request.point_count)
    rescored = seeds + 1.5 * max(k, survivors) - k / 2
    own = {
        "rough query": request.batch,
        "rough hit": request.batch * hits,
        "rough step": request.batch * k * math.log2(k + 1),
    }
    return keeping | own | costs.ranking(request, rescored) | costs.rescoring(request, rescored)


def quantized_cost(
    request: Request, micro_kernel: MicroKernel, words: float, survivors: float, components: int = 0
) -> Cost:
    building = costs.total(
        {"encoding call": 1},
        encoding(request, request.point_count, components),
        costs.packing(request.point_count, words),
    )
    scanning = costs.total(
        {"quantized call": 1},
        encoding(request, request.batch, components),
        costs.tiling(request, micro_kernel, words),
        sifting(request, survivors, words),
    )
    return Cost(building, scanning)
