"""The GPU as a strategy. It is taken only when it is asked for, and ranks by itself."""

from dataclasses import dataclass

import numpy as np

from kernels.runtime.errors import InputError
from kernels.search.collectors.collector import Collector
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.strategies.cuda import layout
from kernels.search.strategies.cuda.card import Card
from kernels.search.strategies.strategy import Strategy
from kernels.tiles.microkernels import BYTE_SQUARES, HAMMING


@dataclass(eq=False)
class Cuda(Strategy):
    card: Card
    count: int

    name, needs = "cuda", "k neighbours, by one of the metrics euclidean, sqeuclidean, hamming"
    on_cpu = divisible = False
    pair_cost = 0.0

    @classmethod
    def supports(cls, request: Request) -> bool:
        metric = request.metric
        if request.k > layout.MOST_K:
            most = layout.MOST_K
            raise InputError(f'k={request.k} is more than the {most} that device="cuda" can find')
        is_known = metric.integer_kernel in (HAMMING, BYTE_SQUARES) and not metric.unit_rows
        return is_known and request.k > 0

    @classmethod
    def cost(cls, request: Request) -> Cost:
        return Cost({}, {})

    @classmethod
    def build(cls, points: Rows, request: Request) -> Cuda:
        """Only the card keeps the points."""
        card = Card(points.values, bits=request.metric.integer_kernel is HAMMING)
        none = Rows(np.empty((0, request.width), np.uint8))
        return cls(none, request.metric, card, len(points.values))

    def __len__(self) -> int:
        return self.count

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        collector.merge(*self.card.search(queries.values, collector.quota))
