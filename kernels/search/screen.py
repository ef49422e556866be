"""A screen is one way to search some points."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from kernels.runtime.arrays import Array, round_up
from kernels.runtime.parallel import LONGEST_TASK
from kernels.search.metrics import Metric, Rows
from kernels.search.panels import LANES
from kernels.search.shortlist import Seeding

_HIT_COST = 80  # in vector instructions


class lazy:
    """`functools.cached_property`, without the lock that a fork could inherit in Python 3.11."""

    def __init__(self, compute: Callable[[Any], Any]) -> None:
        self.compute = compute

    def __get__(self, screen: Any, kind: type) -> Any:
        return vars(screen).setdefault(self.compute.__name__, self.compute(screen))


@dataclass(frozen=True)
class Screen(ABC):
    points: Rows
    metric: Metric
    divisible = True  # whether `search` can take a part of the places
    longest_block = 1024  # of queries: their lists are scattered, and fresh memory is slow

    @property
    @abstractmethod
    def pair_cost(self) -> float:
        """Vector instructions per score."""

    @abstractmethod
    def search(self, queries: Any, span: slice, k: int) -> tuple[Array, Array]:
        """On one thread, the scores and indices of the k nearest among the places in `span`."""

    @property
    def places(self) -> int:
        return len(self.points.values)

    def is_prepared_for(self, k: int) -> bool:
        """Whether it holds work that a later search for `k` neighbours should not do again."""
        return False

    def arrange(self, queries: Rows) -> tuple[Any, Array | None]:
        """What `search` takes parts of, and the order of queries that suits it, if any does."""
        return queries, None

    def seeding(self, span: slice, k: int) -> Seeding:
        return Seeding.of(span.stop - span.start, k, LANES, _HIT_COST / self.pair_cost)

    def pieces(self, span: slice, queries: int, multiple: int) -> Iterator[tuple[int, int]]:
        """`span` in pieces that Ctrl-C can wait for, even if every pair is scored exactly."""
        worst_cost = queries * (self.points.values.shape[1] + 64)
        size = round_up(max(1, 40 * LONGEST_TASK // worst_cost), multiple)
        return ((at, min(at + size, span.stop)) for at in range(span.start, span.stop, size))
