"""Choosing how to search. Every choice gives the same answer, so this is about time alone.

Costs are rough counts of CPU cycles. How many points a rounded code fails to exclude depends on the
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
from kernels.search.few_points import MOST_POINTS, FewPoints
from kernels.search.fitting import float_coder, rounded_coders, sample
from kernels.search.lossy import Lossy
from kernels.search.metrics import NARROW, Metric, Rows
from kernels.search.nearest import nearest
from kernels.search.planes import MOST_K, PANEL, Planes
from kernels.search.rows import are_integers, check_rows
from kernels.search.rowwise import RowByRow
from kernels.search.screen import Lossless, Screen
from kernels.search.steps import HAMMING
from kernels.search.tile import fill_scores
from kernels.simd import target

Option = tuple[float, Callable[[], Screen]]  # a cost, and how to build the screen

_SET_UP = 300_000  # the Python around fitting and packing one lossy screen
_WORD = 1 / 13 if target.AVX512 else 1 / 5  # one word of one pair in the tile loop
_HIT = 50
_CACHE_BYTES = 16 << 20
_COST = itemgetter(0)


class _Plan:
    def __init__(self, queries: Rows, points: Rows, metric: Metric, k: int, batch: int) -> None:
        self.queries, self.points, self.metric = queries, points, metric
        self.k, self.batch, (self.count, self.width) = k, batch, points.values.shape
        self.row_bytes = self.width * points.values.itemsize
        self.integers = are_integers(queries, points) and not metric.unit_rows
        self.exact = 8 + self.width * (0.15 if self.integers else 0.2)

    def _scan(self, words: float, coding: float = 0, share: float = 1) -> float:
        packing = (self.count + self.batch) * (coding + words / 2 + 5)
        return packing + self.batch * share * self.count * (words + 2) * _WORD

    def _hits(self, lanes: int = 1) -> float:
        """How many points beat the k-th best so far, for any of `lanes` queries."""
        early = min(self.count, lanes * self.k)
        return early * (1 + math.log(self.count / early))

    def _rescoring(self, survivors: float) -> float:
        in_memory = self.count * self.row_bytes > _CACHE_BYTES
        waiting = 400 + self.row_bytes / 3 if in_memory else 80 + self.row_bytes / 8
        each = 2 * _HIT + self.exact + waiting
        return self.batch * (
            800 + self._hits() * _HIT / 2 + (self.k + max(self.k, survivors)) * each
        )

    def _few_points(self, words: float, registers: float) -> Iterator[Option]:
        if self.count <= MOST_POINTS:
            carrying = self.batch * self._hits(32) * (self.k + 2) * registers * _WORD * 3
            cost = self._scan(words) * (1 + 32 / self.batch) + carrying
            yield cost, partial(FewPoints, self.points, self.metric, self.integers)

    def row_by_row(self) -> float:
        return self.batch * (self.count * self.exact + self._hits() * _HIT)

    def plain_options(self) -> Iterator[Option]:
        """Those whose cost does not depend on the values."""
        points, metric, words = self.points, self.metric, self.row_bytes / 4
        if self.integers:
            bits = metric.integer_step is HAMMING
            choosing = self.batch * (300 + self._hits() * _HIT)
            yield (
                self._scan(words * (1.5 if bits else 1)) + choosing,
                partial(Lossless, points, metric),
            )
            yield from self._few_points(words * (1.5 if bits else 1), 1)
            # Planes pay for as long as a panel fits the second-level cache.
            if bits and self.width <= 256 and self.count >= PANEL and self.k <= MOST_K:
                scan = self._scan(0.7 * words + 4, coding=4 * words + 30)
                yield scan + 2 * choosing, partial(Planes.of, points, metric)
            return
        floats = self._scan(1.3 * self.width) + self._rescoring(0)
        if points.values.dtype == self.queries.values.dtype == np.float32 and not metric.unit_rows:
            yield floats, partial(Lossy, points, metric, Coder(metric, self.width))
        else:
            coding = _SET_UP + (self.count + self.batch) * (self.width + 30)
            yield floats + coding, lambda: Lossy.of(points, float_coder(points, metric))
        if metric.exact_step and self.width <= NARROW:
            yield from self._few_points(3 * self.width, 2)

    def _rounded(self, coder: Coder, survivors: float) -> Option:
        assert coder.shift is not None
        words, coding = math.ceil(len(coder.shift) * coder.integers.itemsize / 4), self.width + 60.0
        if coder.basis is not None:
            coding += coder.basis.size * _WORD
        cost = _SET_UP + self._scan(words, coding) + self._rescoring(1.5 * survivors - self.k / 2)
        flat: Option = cost, partial(Lossy.of, self.points, coder)
        # Cells exclude little unless the variance lies in few directions.
        if coder.metric.power != 2 or (coder.basis is None and self.width > 16):
            return flat
        cells = cell_count(self.count, self.batch)
        coding += cells * (words + 6) * _WORD + 60
        scan = self._scan(words, coding, share=min(0.5, 0.002 * 2.0 ** min(len(coder.shift), 8)))
        visiting = self.batch * (3000 + 20 * cells + 15 * self.count / cells)
        cost = 15 * _SET_UP + scan + self._rescoring(1.2 * survivors) + visiting
        return min(flat, (cost, partial(Cells.around, cells, self.points, coder)), key=_COST)

    def _survivors(self, plain: Option, budget: float) -> Callable[[Coder], float]:
        """How many points a code lets through, as seen with some queries on some points."""
        probes = sample(self.queries, min(48, 6 + 6 * (self.batch // 1000)), 0.1)
        tried = sample(self.points, min(1024, 64 + self.count // 32, 32 + 2**20 // self.width), 0.3)
        point_cost = plain[0] / self.count * len(probes.values) / self.batch + self.row_bytes / 2
        size = int(budget / point_cost) + 64
        searched = self.points if 2 * size > self.count else sample(self.points, size)
        rank = math.ceil(self.k * len(searched.values) / self.count)
        screen = _Plan(probes, searched, self.metric, rank, len(probes.values)).plainest()[1]()
        kth_scores = nearest(probes, screen, rank)[0][:, -1]

        def survivors(coder: Coder) -> float:
            screen, codes, power = Lossy.of(tried, coder), coder.encode(probes), coder.metric.power
            slope, slack = coder.bound(codes, screen.error)
            assert screen.panels is not None
            scores = np.empty((len(slack), len(tried.values)), np.int32)
            distances = fill_scores(codes.words, screen.panels, coder.step, scores).T ** (1 / power)
            share = (distances <= slope * kth_scores ** (1 / power) + slack).mean()
            # Among more points the k-th is nearer, but rounding still blurs as many.
            at_most_blurred = (distances <= slack).mean() * self.count
            return max(share * len(searched.values) * self.k / rank, at_most_blurred)

        return survivors

    def plainest(self) -> Option:
        by_rows: Option = self.row_by_row(), partial(RowByRow, self.points, self.metric)
        return min(by_rows, *self.plain_options(), key=_COST)

    def with_rounded_codes(self, plain: Option) -> Option:
        """`plain`, unless some integer code promises to cost less."""
        if (
            not self.metric.float_step
            or plain[0] - self._rescoring(0) < 30 * _SET_UP + 1500 * self.width
        ):
            return plain
        best, project, survivors = plain, plain[0] > 1_200_000 * self.width, None
        centred = float_coder(self.points, self.metric)
        for coder in rounded_coders(centred, self.queries, self.points, project):
            if (least := self._rounded(coder, 0)[0]) >= 0.95 * best[0]:
                break
            survivors = survivors or self._survivors(plain, budget=least / 20)
            best = min(best, self._rounded(coder, survivors(coder)), key=_COST)
        return best


def choose_screen(queries: Rows, points: Rows, metric: Metric, k: int, batch: int) -> Screen:
    """The cheapest way to search `batch` queries like `queries`. `points` may be unchecked."""
    if metric.integer_step is None or not batch:
        return RowByRow(points, metric)
    plan = _Plan(queries, points, metric, k, batch)
    best = plan.plainest()
    if best[0] == plan.row_by_row():
        return best[1]()
    check_rows("points", points)
    if not plan.integers and best[0] > 5 * _SET_UP and are_repetitive(points):
        return Lossy.of(points, float_coder(points, metric), earlier_copies(points))
    return plan.with_rounded_codes(best)[1]()


def screen_for(queries: Rows, prepared: Screen, k: int) -> Screen:
    """An index's screen if it holds codes that cost time to make; otherwise a fresh plan."""
    if isinstance(prepared, Lossy) and prepared.panels:
        return prepared
    if isinstance(prepared, Planes) and k <= MOST_K:
        return prepared
    return choose_screen(queries, prepared.points, prepared.metric, k, len(queries.values))
