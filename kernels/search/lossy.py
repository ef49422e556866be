"""Searching lossy codes, which only exclude points: whatever they let through is rescored."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from kernels.runtime.arrays import Array
from kernels.search.codes import Coder, Codes
from kernels.search.hits import all_queries
from kernels.search.metrics import Rows
from kernels.search.panels import LANES, Panels, packed, pair_cost, streamed, with_terms
from kernels.search.rescoring import Rescorer, Rescoring, collect_labelled_minima, rescorer
from kernels.search.rows import exact_distance
from kernels.search.screen import Screen
from kernels.search.shortlist import best_of, new_shortlist
from kernels.search.tile import panels_of, tile_loop

_NONE = np.empty(0, np.int64)


def room_for_hits(k: int, width: int) -> int:
    """The dearer a rescoring is, the longer hits should wait for better ones."""
    return 256 + k * min(6 + width // 32, 30)


@dataclass(frozen=True)
class Lossy(Screen):
    coder: Coder
    panels: Panels | None = None  # None if float32 rows are their own codes
    error: float = 0.0  # the largest rounding error of any point's code
    order: Array = field(default_factory=_NONE.view)  # the point at each place, if they differ

    @staticmethod
    def of(points: Rows, coder: Coder) -> "Lossy":
        errors = []

        def words_of(rows: slice) -> Array:
            codes = coder.encode(points.part(rows))
            errors.append(float(codes.errors.max(initial=0)))
            return codes.words

        count, width = points.values.shape
        panels = packed(count, coder.step, words_of, width + 20)
        return Lossy(points, coder.metric, coder, panels, max(errors))

    def is_prepared_for(self, k: int) -> bool:
        return self.panels is not None

    @property
    def pair_cost(self) -> float:
        return pair_cost(self.panels.source if self.panels else self.points.values)

    def _start(self, queries: Rows, codes: Codes, span: slice, k: int) -> tuple[Rescorer, Any]:
        """The kernels that rescore these queries' hits, and their state."""
        count, bound = len(codes.words), self.coder.bound(codes, self.error)
        room = min(span.stop - span.start, room_for_hits(k, self.coder.width))
        hits = all_queries(new_shortlist(count, k, self.coder.score_type, room), span)
        best = new_shortlist(count, k, np.float64)
        rescoring = Rescoring(queries, self.points, self.order, best, *bound, self.metric.power)
        return rescorer(exact_distance(self.metric, queries, self.points)), (hits, rescoring)

    def search(self, queries: Any, span: slice, k: int) -> tuple[Array, Array]:
        codes, step = self.coder.encode(queries), self.coder.step
        seeding = self.seeding(span, k)
        (collect, seed, finish), state = self._start(queries, codes, span, k)
        asked = with_terms(codes.words, step.query_term)
        panels = self.panels or streamed(self.points.values)
        if seeding.each and span.stop - span.start > state[0].lists.room:
            label_mask = (1 << (seeding.each * LANES - 1).bit_length()) - 1
            minima = state[0].lists.values.view(np.int32), seeding.groups, label_mask
            visits = span.start // LANES + seeding.runs()
            tile_loop(step, collect_labelled_minima)(asked, panels, visits, minima)
            seed(state, *minima, visits)
        for piece in self.pieces(span, len(codes.words), LANES):
            tile_loop(step, collect)(asked, panels, panels_of(*piece), state)
        finish(state)
        return best_of(state[1].best)
