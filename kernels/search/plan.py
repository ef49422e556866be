"""Choosing how to search. Every choice gives the same answer, so this is about time alone.

Costs are rough counts of CPU cycles. How many points a byte code fails to exclude depends on the
data, so it is measured on a sample when the search is long enough to repay that.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from operator import itemgetter

import numpy as np

from kernels.search.cells import Cells, cell_count
from kernels.search.codes import Coder
from kernels.search.duplicates import are_repetitive, earlier_copies
from kernels.search.few_points import FewPoints
from kernels.search.fitting import byte_coder, float_coder, projected_coders, sample
from kernels.search.lossy import Lossy
from kernels.search.metrics import NARROW, Metric, Rows
from kernels.search.nearest import nearest
from kernels.search.planes import PANEL, Planes
from kernels.search.rows import WIDEST_BYTES, are_integers, check_rows
from kernels.search.rowwise import RowByRow
from kernels.search.screen import Lossless, Screen
from kernels.search.steps import HAMMING
from kernels.search.tile import fill_scores
from kernels.simd import target

Option = tuple[float, Callable[[], Screen]]  # a cost, and how to build the screen

_SET_UP = 300_000  # the Python around fitting and packing one lossy screen
_WORD = 1 / 16 if target.AVX512 else 1 / 5  # one word of one pair in the tile loop
_HIT = 50


class _Plan:
    def __init__(self, queries: Rows, points: Rows, metric: Metric, k: int, batch: int) -> None:
        self.queries, self.points, self.metric = queries, points, metric
        self.k, self.batch, (self.count, self.width) = k, batch, points.values.shape
        self.row_bytes = self.width * points.values.itemsize
        self.integers = are_integers(queries, points) and not metric.unit_rows
        self.exact = 5 + self.width * (0.15 if self.integers else 0.2)

    def _scan(self, words: float, coding: float = 0, share: float = 1) -> float:
        packing = (self.count + self.batch) * (coding + words / 2 + 5)
        return packing + self.batch * share * self.count * (words + 2) * _WORD

    def _hits(self, lanes: int = 1) -> float:
        """How many points beat the k-th best so far, for any of `lanes` queries."""
        early = min(self.count, lanes * self.k)
        return early * (1 + math.log(self.count / early))

    def _rescoring(self, survivors: float) -> float:
        each = _HIT + self.exact + self.row_bytes / 8
        return self.batch * (500 + self._hits() * _HIT / 2 + (2 * self.k + survivors) * each)

    def _few_points(self, words: float, registers: float) -> Option:
        carrying = self.batch * self._hits(32) * (self.k + 2) * registers * _WORD * 4
        cost = self._scan(words) * (1 + 32 / self.batch) + carrying
        return cost, partial(FewPoints, self.points, self.metric, self.integers)

    def row_by_row(self) -> float:
        return self.batch * (self.count * self.exact + self._hits() * _HIT)

    def plain_options(self) -> Iterator[Option]:
        """Those whose cost does not depend on the values."""
        points, metric, words = self.points, self.metric, self.row_bytes / 4
        if self.integers:
            choosing = self.batch * (200 + self._hits() * _HIT / 2)
            yield self._scan(words) + choosing, partial(Lossless, points, metric)
            yield self._few_points(words, 1)
            # Planes pay for as long as a panel fits the second-level cache.
            if metric.integer_step is HAMMING and self.width <= 256 and self.count >= PANEL:
                scan = self._scan(0.45 * words, coding=2 * words + 30)
                yield scan + 3 * choosing, partial(Planes.of, points, metric)
            return
        floats = self._scan(1.3 * self.width) + self._rescoring(0)
        if points.values.dtype == self.queries.values.dtype == np.float32 and not metric.unit_rows:
            yield floats, partial(Lossy, points, metric, Coder(metric, self.width))
        else:
            coding = _SET_UP + (self.count + self.batch) * (self.width + 30)
            yield floats + coding, lambda: Lossy.of(points, float_coder(points, metric))
        if metric.exact_step and self.width <= NARROW:
            yield self._few_points(4 * self.width, 2)

    def _in_bytes(self, coder: Coder, survivors: float) -> Option:
        assert coder.shift is not None
        words, coding = len(coder.shift) / 4, 1.5 * self.width + 30
        if coder.basis is not None:
            coding += coder.basis.size * _WORD
        cost = _SET_UP + self._scan(words, coding) + self._rescoring(1.5 * survivors)
        flat = cost, partial(Lossy.of, self.points, coder)
        # Cells exclude little unless the variance lies in few directions.
        if coder.metric.power != 2 or (coder.basis is None and self.width > 16):
            return flat
        coding += 1.3 * cell_count(self.count) * (words + 10) * _WORD + 100
        scan = self._scan(words, coding, share=0.4 if words > 2 else 0.05)
        cost = 20 * _SET_UP + scan + self._rescoring(survivors) + 5000 * self.batch
        return min(flat, (cost, partial(Cells.of, self.points, coder)), key=itemgetter(0))

    def _survivors(self, budget: float) -> Callable[[Coder], float]:
        """How many points a code lets through, as seen with some queries on some points."""
        probes = sample(self.queries, min(12, 4 + self.batch // 100), 0.1)
        tried = sample(self.points, min(1024, 64 + self.count // 32, 2**18 // self.width + 32), 0.3)
        affordable = int(budget / (len(probes.values) * self.exact + self.row_bytes))
        searched = self.points if 2 * affordable > self.count else sample(self.points, affordable + 64)
        size = len(searched.values)
        rank = math.ceil(self.k * size / self.count)
        kth_scores = nearest(probes, RowByRow(searched, self.metric), rank)[0][:, -1]

        def survivors(coder: Coder) -> float:
            screen, codes, power = Lossy.of(tried, coder), coder.encode(probes), coder.metric.power
            slope, slack = coder.bound(codes, screen.error)
            assert screen.panels is not None
            scores = np.empty((len(slack), len(tried.values)), np.int32)
            distances = fill_scores(codes.words, screen.panels, coder.step, scores).T ** (1 / power)
            share = (distances <= slope * kth_scores ** (1 / power) + slack).mean()
            return max(share * size * self.k / rank, (distances <= slack).mean() * self.count)

        return survivors

    def with_byte_codes(self, best: Option) -> Option:
        """`best`, unless some byte code promises to cost less."""
        if not self.metric.float_step or best[0] < 20 * _SET_UP + 1500 * self.width:
            return best
        project, survivors = best[0] > 240_000 * self.width, None
        for coder in byte_coders(float_coder(self.points, self.metric), self.points, project):
            if (least := self._in_bytes(coder, 0)[0]) >= 0.9 * best[0]:
                break
            survivors = survivors or self._survivors(budget=least / 20)
            best = min(best, self._in_bytes(coder, survivors(coder)), key=itemgetter(0))
        return best


def byte_coders(plain: Coder, points: Rows, project: bool) -> Iterator[Coder]:
    """From the shortest code to the longest."""
    if project and plain.metric.power == 2:
        yield from projected_coders(plain, points)
    if plain.width <= WIDEST_BYTES:
        yield byte_coder(plain, plain.floats(sample(points, min(256, 16 + 2**16 // plain.width)))[0])


def choose_screen(queries: Rows, points: Rows, metric: Metric, k: int, batch: int) -> Screen:
    """The cheapest way to search `batch` queries like `queries`. `points` may be unchecked."""
    if metric.integer_step is None or not batch:
        return RowByRow(points, metric)
    plan = _Plan(queries, points, metric, k, batch)
    best = min(plan.plain_options(), key=itemgetter(0))
    if plan.row_by_row() <= best[0]:
        return RowByRow(points, metric)
    check_rows("points", points)
    if not plan.integers and best[0] > 10 * _SET_UP and are_repetitive(points):
        return Lossy.of(points, float_coder(points, metric), earlier_copies(points))
    return plan.with_byte_codes(best)[1]()


def screen_for(queries: Rows, prepared: Screen, k: int) -> Screen:
    """An index's screen if it holds codes that cost time to make; otherwise a fresh plan."""
    if isinstance(prepared, Planes) or (isinstance(prepared, Lossy) and prepared.panels):
        return prepared
    return choose_screen(queries, prepared.points, prepared.metric, k, len(queries.values))
