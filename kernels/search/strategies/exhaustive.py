"""Every pair, scored by the metric's definition. It is the only way for a user's own metric."""

import numpy as np

from kernels.search import costs
from kernels.search.collectors.collector import MAKE_ROOM, Collector
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.strategies.strategy import Strategy

_PAIRS_AT_ONCE = 1 << 14


class Exhaustive(Strategy):
    name, needs = "exhaustive", "nothing"
    meets_faulty_points = True

    @classmethod
    def supports(cls, request: Request) -> bool:
        return True

    @classmethod
    def is_light(cls, request: Request) -> bool:
        return True

    @classmethod
    def cost(cls, request: Request) -> Cost:
        scoring = costs.rescoring(request, request.point_count) | {"distant row": 0}
        own: costs.Work = {"exhaustive call": 1}
        ranking = costs.ranking(request, request.hits(request.wanted))
        return Cost({}, own | scoring | ranking | costs.reading(request, request.row_bytes))

    @property
    def pair_cost(self) -> float:
        return 15 + self.points.values.shape[1] / 4

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        size = min(max(32, _PAIRS_AT_ONCE // len(queries.values)), span.stop - span.start)
        lists = collector.open_for_no_scores(size).lists
        for first in range(span.start, span.stop, size):
            rows = np.arange(first, min(first + size, span.stop))
            lists.indices[:, : len(rows)], lists.counts[:] = rows, len(rows)
            collector.settle(MAKE_ROOM)
