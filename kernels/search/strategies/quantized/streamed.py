"""Few queries: the tile loop with the roles swapped, so that points are read once, as they lie.

The queries fill the panels, one to a lane. The points pass by as rows, a piece at a time, and their
codes are never kept.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import Array, largest, round_up
from kernels.runtime.callbacks import bind
from kernels.search import costs
from kernels.search.collectors.collector import Collector, offer
from kernels.search.collectors.rescoring import SUSPECT
from kernels.search.costs import MOST_QUERIES, Cost, Request, Work
from kernels.search.rows import Rows
from kernels.search.strategies.quantized import fitting
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.search.strategies.quantized.scan import Quantized, encoding, sifting
from kernels.search.strategies.quantized.trial import trying
from kernels.search.strategies.quantized.widths import Float32, Int8
from kernels.simd.arithmetic import convert, count_bits, lane_bits, lowest_bit
from kernels.simd.memory import load, load_some, matrix_from, zeros
from kernels.tiles.loop import Sink, packed, tile_loop
from kernels.tiles.microkernels import LANES, MicroKernel
from kernels.tiles.panels import Queries, Words, panels_of

_PIECE_BYTES = 1 << 19  # of codes, which stay in cache until they are scanned
_PIECE_PAIRS = 1 << 20  # which Ctrl-C can wait for, even if each is rescored


@inline
def _offer_lanes(state: Any, address: int, rows: int, first: int, panel: int, visit: int) -> None:
    no_limits, (candidates, start) = state
    tile, limits = matrix_from(address, no_limits, count_bits(rows), LANES), candidates.lists.limits
    like, queries = zeros(limits, 1, LANES), min(LANES, len(limits) - panel * LANES)
    own = load_some(limits, panel * LANES, queries, like)
    for row in range(len(tile)):
        scores = convert(load(tile, (row, 0), like), like)
        lanes = lane_bits(~((scores > own) & (scores < SUSPECT))) & (1 << queries) - 1
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            score = tile[row, lane] if tile[row, lane] < SUSPECT else -np.inf
            offer(candidates, np.uint64(panel * LANES + lane), score, start[0] + first + row)


def _scanning(request: Request, micro_kernel: MicroKernel, words: float, survivors: float) -> Work:
    pairs = request.point_count * round_up(request.batch, LANES)
    own = {"streamed call": 1, "streamed pair": pairs, f"{micro_kernel.name} word": pairs * words}
    # Each thread finds the neighbours among its own share of the points.
    sifted = sifting(
        request, survivors, request.hits(max(survivors, request.wanted) + 64), request.wanted
    )
    return costs.total(
        own, costs.reading(request, request.row_bytes), *[sifted] * min(2, request.threads)
    )


def _encoding(request: Request) -> Work:
    return {"encoding call": 1} | encoding(
        request, request.point_count * request.passes + request.batch
    )


@dataclass(eq=False)
class _Streamed(Quantized):
    """Its `codes` are of no rows."""

    few_queries = MOST_QUERIES
    meets_faulty_points, meets_faulty_queries = True, False

    @classmethod
    def encoded(cls, points: Rows, quantizer: Quantizer) -> Self:
        micro_kernel = quantizer.micro_kernel
        none = quantizer.encode(points.part(slice(0))).as_words(micro_kernel)
        return cls(points, quantizer.metric, micro_kernel, none, quantizer, quantizer.worst_error)

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        micro_kernel, (codes, candidates) = self.micro_kernel, self.open(queries, collector)
        count, start = len(codes.words), np.zeros(1, np.int64)
        panels = packed(count, micro_kernel, lambda rows: Words(codes.words[rows]), 0.1)
        panels, visits = panels.in_one_run(len(panels.words)), panels_of(0, count)
        size = min(_PIECE_BYTES // codes.words.strides[0], _PIECE_PAIRS // count) + 1
        limits: Array = np.full(size, largest(micro_kernel.score_type), micro_kernel.score_type)
        sink = Sink(limits, bind(_offer_lanes, (limits, (candidates, start))))
        starts = list(range(span.start, span.stop, size))
        for first in starts[-1:] + starts[:-1]:  # sorted points have their best at an end
            piece, start[0] = self.points.part(slice(first, min(first + size, span.stop))), first
            words = self.quantizer.encode(piece).as_words(micro_kernel)
            tile_loop(micro_kernel)(Queries.of(words, micro_kernel), panels, visits, sink)


class StreamedFloat32(_Streamed, Float32):
    name = "streamed_float32"

    @classmethod
    def cost(cls, request: Request) -> Cost:
        assert request.metric.float32_kernel is not None
        scanning = _scanning(request, request.metric.float32_kernel, request.width, 0)
        return Cost({}, scanning if cls.is_light(request) else scanning | _encoding(request))

    @classmethod
    def build(cls, points: Rows, request: Request) -> Self:
        return cls.encoded(points, fitting.in_floats(points, request.metric, cls.is_light(request)))


class StreamedInt8(_Streamed, Int8):
    name = "streamed_int8"

    @classmethod
    def cost(cls, request: Request, survivors: float = 0, components: int | None = None) -> Cost:
        scanning = _scanning(request, request.metric.byte_code_kernel, request.width / 4, survivors)
        return Cost(trying(request), scanning | _encoding(request))
