"""The contract of a strategy: what it supports, what it costs, how it is built and how it scans.

A scan opens the collector, and offers it every row whose score is within a query's limit. It need
not know whether that limit comes from k or from a radius, nor of masks, copies or other segments.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, NamedTuple

from kernels.runtime.arrays import Array, round_up
from kernels.runtime.parallel import LONGEST_TASK
from kernels.search.collectors.collector import Collector
from kernels.search.costs import Cost, Request
from kernels.search.metrics import Metric
from kernels.search.rows import Rows

SPAN_MULTIPLE = 512  # of rows, at which a span starts: no panel is longer


class Problem(NamedTuple):
    request: Request
    queries: Rows  # like those to come
    points: Rows
    is_forced: bool  # then a strategy has to give a plan, however poor
    findings: dict[Any, Any]  # what one strategy learns of the data, for the others

    @property
    def metric(self) -> Metric:
        return self.request.metric

    @property
    def like_queries(self) -> Rows:
        return self.queries if len(self.queries.values) else self.points


class Plan(NamedTuple):
    strategy: type[Strategy]
    cost: Callable[[Request], Cost]
    build: Callable[[], Strategy]
    finding: str = ""  # what a trial on the data showed

    @property
    def is_tried(self) -> bool:
        return bool(self.finding)


@dataclass(eq=False)
class Strategy(ABC):
    points: Rows
    metric: Metric

    name: ClassVar[str]
    needs: ClassVar[str]  # `supports`, in words
    on_cpu: ClassVar[bool] = True
    divisible: ClassVar[bool] = True  # whether `scan` can take a part of the rows
    longest_block: ClassVar[int] = 1024  # of queries: their lists are scattered, and memory is slow
    needs_a_trial: ClassVar[bool] = False  # on the data, before its cost is known
    optimism: ClassVar[float] = 1.0  # how much it must promise to gain before its trial is made
    # Whether it encodes or rescores each row with NaN or a huge entry, which are then refused. Such
    # rows need no check beforehand. That of the queries holds only if k is given.
    meets_faulty_points: ClassVar[bool] = False
    meets_faulty_queries: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def supports(cls, request: Request) -> bool: ...

    @classmethod
    @abstractmethod
    def cost(cls, request: Request) -> Cost:
        """On the kindest data."""

    @classmethod
    def is_light(cls, request: Request) -> bool:
        """Whether it works on the rows as they are, so that an index can take it up at any time."""
        return False

    @classmethod
    def plan(cls, problem: Problem, to_beat: float) -> Plan | None:
        """A strategy whose cost depends on the values tries them here, and may give up."""
        return Plan(cls, cls.cost, partial(cls.build, problem.points, problem.request))

    @classmethod
    def build(cls, points: Rows, request: Request) -> Strategy:
        return cls(points, request.metric)

    @abstractmethod
    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        """On one thread. `queries` have the dtype of the points."""

    @property
    @abstractmethod
    def pair_cost(self) -> float:
        """Vector instructions per pair, by which tasks are sized."""

    def __len__(self) -> int:
        return len(self.points.values)

    def order_of(self, queries: Rows) -> Array | None:
        """An order in which they are quicker to search, if there is one."""
        return None

    def pieces(self, span: slice, queries: int, multiple: int) -> Iterator[tuple[int, int]]:
        """`span` in pieces that Ctrl-C can wait for, even if every pair is rescored."""
        worst_cost = queries * (self.points.values.shape[1] + 64)
        size = round_up(max(1, 40 * LONGEST_TASK // worst_cost), multiple)
        return ((at, min(at + size, span.stop)) for at in range(span.start, span.stop, size))
