"""Rows whose scores in the tile loop are final, so that nothing is rescored.

Bits and bytes are summed in integers. Floats are summed in float64, if they are so narrow that the
metric, too, adds them from left to right.
"""

from dataclasses import dataclass

import numpy as np

from kernels.runtime.arrays import Array, frozen
from kernels.search.hits import all_queries, collect_exact, collect_minima, seed_limits
from kernels.search.metrics import Rows
from kernels.search.panels import LANES, pair_cost, streamed, with_terms
from kernels.search.screen import Screen, lazy
from kernels.search.shortlist import best_of, new_shortlist
from kernels.search.steps import Step
from kernels.search.tile import panels_of, tile_loop


def as_words(values: Array) -> Array:
    """Rows as int32 words. Only bytes that do not fill their last word are copied."""
    if missing := -values.shape[1] * values.itemsize % 4:
        padded = np.zeros((len(values), values.shape[1] + missing), values.dtype)
        padded[:, :-missing] = values
        return padded.view(np.int32)
    return frozen(values.view(np.int32))


def _sign_flips(values: Array) -> int:
    """The bits to flip in each word, so that unsigned bytes become signed ones."""
    return -0x7F7F7F80 if values.dtype == np.uint8 else 0


def lossless_codes(rows: Rows, integers: bool) -> Array:
    return as_words(rows.values) ^ _sign_flips(rows.values) if integers else rows.as_float64()


@dataclass(frozen=True)
class Lossless(Screen):
    integers: bool

    @property
    def step(self) -> Step:
        step = self.metric.integer_step if self.integers else self.metric.exact_step
        assert step is not None
        return step

    @lazy
    def _source(self) -> Array:
        return as_words(self.points.values) if self.integers else self.points.as_float64()

    @property
    def pair_cost(self) -> float:
        return pair_cost(self._source)

    def search(self, queries: Rows, span: slice, k: int) -> tuple[Array, Array]:
        step, count = self.step, len(queries.values)
        seeding = self.seeding(span, k)
        lists = new_shortlist(count, k, self._source.dtype)
        asked = with_terms(lossless_codes(queries, self.integers), step.query_term)
        panels = streamed(self._source, _sign_flips(self.points.values))
        if seeding.each:
            visits = span.start // LANES + seeding.runs()
            tile_loop(step, collect_minima)(asked, panels, visits, (lists.values, seeding.groups))
            seed_limits(lists, seeding.groups)
        state = (all_queries(lists, span),)
        for piece in self.pieces(span, count, LANES):
            tile_loop(step, collect_exact)(asked, panels, panels_of(*piece), state)
        return best_of(lists)
