"""A screen is one way to search some points. Here are the base class and the exact one."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kernels.arrays import Array, round_up
from kernels.parallel import LONGEST_TASK
from kernels.search.codes import as_words, lossless_codes, sign_flips
from kernels.search.hits import all_queries, collect_exact, collect_minima, seed_limits
from kernels.search.metrics import Metric, Rows
from kernels.search.panels import LANES, pair_cost, streamed, with_terms
from kernels.search.shortlist import Seeding, best_of, new_shortlist
from kernels.search.tile import panels_of, tile_loop

HIT_COST = 60  # vector instructions that one hit is worth


@dataclass(frozen=True)
class Screen(ABC):
    points: Rows
    metric: Metric
    divisible = True  # whether `search` can take a part of the places

    @property
    @abstractmethod
    def pair_cost(self) -> float:
        """Vector instructions per score."""

    @abstractmethod
    def search(self, queries: Any, span: slice, k: int) -> tuple[Array, Array]:
        """On one thread, the scores and indices of the k nearest among the places in `span`."""

    def places(self, k: int) -> int:
        """How many places have to be searched."""
        return len(self.points.values)

    def arrange(self, queries: Rows) -> tuple[Any, Array | None]:
        """What `search` takes parts of, and the order of queries that suits it, if any does."""
        return queries, None

    def pieces(self, span: slice, queries: int, multiple: int) -> Iterator[tuple[int, int]]:
        """`span` in pieces that Ctrl-C can wait for, even if every pair is scored exactly."""
        worst_cost = queries * (self.points.values.shape[1] + 64)
        size = round_up(max(1, 40 * LONGEST_TASK // worst_cost), multiple)
        return ((at, min(at + size, span.stop)) for at in range(span.start, span.stop, size))


class Lossless(Screen):
    """Bits and bytes are their own codes, so the tile loop's scores are final."""

    @cached_property
    def _words(self) -> Array:
        return as_words(self.points.values)

    @property
    def pair_cost(self) -> float:
        return pair_cost(self._words)

    def search(self, queries: Rows, span: slice, k: int) -> tuple[Array, Array]:
        step, count = self.metric.integer_step, len(queries.values)
        assert step is not None
        seeding = Seeding.of(span.stop - span.start, k, LANES, HIT_COST / self.pair_cost)
        lists = new_shortlist(count, k, np.int32)
        asked = with_terms(lossless_codes(queries.values), step.query_term)
        panels = streamed(self._words, sign_flips(self.points.values))
        if seeding.each:
            visits = span.start // LANES + seeding.runs()
            tile_loop(step, collect_minima)(asked, panels, visits, (lists.values, seeding.groups))
            seed_limits(lists, seeding.groups)
        state = (all_queries(lists, span),)
        for piece in self.pieces(span, count, LANES):
            tile_loop(step, collect_exact)(asked, panels, panels_of(*piece), state)
        return best_of(lists)
