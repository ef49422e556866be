"""Choosing how to search. Every choice gives the same answer, so this is about time alone.

How many points a rounded code fails to exclude depends on the data, so it is measured on a sample
when the search is long enough to repay that.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from operator import itemgetter

import numpy as np

from kernels.runtime.arrays import Array
from kernels.search.cells import Cells, cell_count
from kernels.search.codes import Coder, OwnGrids, SharedGrid
from kernels.search.costs import Costs
from kernels.search.duplicates import Thinned, without_spare_copies
from kernels.search.few_points import MOST_POINTS, FewPoints
from kernels.search.fitting import float_coder, rounded_coders, sample
from kernels.search.lossless import Lossless
from kernels.search.lossy import Lossy
from kernels.search.metrics import NARROW, Metric, Rows
from kernels.search.nearest import nearest
from kernels.search.planes import MOST_K, MOST_WORDS, Planes
from kernels.search.rows import WIDEST_BYTES, are_integers, check_rows
from kernels.search.rowwise import RowByRow
from kernels.search.screen import Screen
from kernels.search.steps import HAMMING
from kernels.search.tile import fill_scores
from kernels.search.tree import Tree

Option = tuple[float, Callable[[], Screen]]  # a cost, and how to build the screen
_COST = itemgetter(0)
_FEW_COLUMNS = 16


class _Plan:
    def __init__(self, queries: Rows, points: Rows, metric: Metric, k: int, batch: int) -> None:
        self.queries, self.points, self.metric = queries, points, metric
        self.k, self.batch, (self.count, self.width) = k, batch, points.values.shape
        self.integers = are_integers(queries, points) and not metric.unit_rows
        self.costs = Costs(batch, points.values, k, self.integers, metric.unit_rows)
        self.by_rows: Option = self.costs.row_by_row(), partial(RowByRow, points, metric)

    def _centred(self, kind: type[Coder]) -> Screen:
        return Lossy.of(self.points, kind(**vars(float_coder(self.points, self.metric))))

    def plain_options(self) -> Iterator[Option]:
        """Those whose cost does not depend on the values."""
        points, metric, costs = self.points, self.metric, self.costs
        yield self.by_rows
        if self.integers or (metric.exact_step and self.width <= NARROW):
            yield costs.lossless(), partial(Lossless, points, metric, self.integers)
            if self.count <= MOST_POINTS:
                yield costs.few_points(), partial(FewPoints, points, metric, self.integers)
        if metric.exact_step and self.width <= NARROW:
            yield costs.tree(), partial(Tree.of, points, metric)
        if metric.integer_step is HAMMING and self.width <= MOST_WORDS and self.k <= MOST_K:
            yield costs.planes(), partial(Planes.of, points, metric)
        if self.integers:
            return
        if points.values.dtype == self.queries.values.dtype == np.float32 and not metric.unit_rows:
            as_they_are = Coder(metric, self.width)
            yield costs.floats(coded=False), partial(Lossy, points, metric, as_they_are)
        else:
            yield costs.floats(coded=True), partial(self._centred, Coder)

    def untried_options(self) -> Iterator[Option]:
        """Rows' own grids exclude nearly as much as floats do, on all but extreme data."""
        if self.metric.power == 2 and _FEW_COLUMNS < self.width <= WIDEST_BYTES:
            yield self.costs.own_grids(0), partial(self._centred, OwnGrids)

    def rounded(self, coder: Coder, survivors: float) -> Option:
        projecting = 0 if coder.basis is None else coder.basis.size
        if not isinstance(coder, SharedGrid):
            return self.costs.own_grids(survivors), partial(Lossy.of, self.points, coder)
        words = math.ceil(coder.columns / 4)
        cost = self.costs.rounded(words, projecting, survivors)
        # Cells exclude little unless the variance lies in few directions.
        if coder.metric.power == 2 and (projecting or self.width <= _FEW_COLUMNS):
            cells = cell_count(self.count, self.batch)
            in_cells = self.costs.in_cells(cells, coder.columns, words, projecting, survivors)
            if in_cells < cost:
                return in_cells, partial(Cells.around, cells, self.points, coder)
        return cost, partial(Lossy.of, self.points, coder)

    def survivors(self, plain_cost: float, budget: float) -> Callable[[Coder], float]:
        """How many points a code lets through, as seen with some queries on some points."""
        probes = sample(self.queries, min(48, 6 + 6 * (self.batch // 1000)), 0.1)
        tried = sample(self.points, min(1024, 64 + self.count // 32, 32 + 2**20 // self.width), 0.3)
        point_cost = plain_cost / self.count * len(probes.values) / self.batch + 2 * self.width
        size = int(budget / point_cost) + 64
        searched = self.points if 2 * size > self.count else sample(self.points, size)
        rank = math.ceil(self.k * len(searched.values) / self.count)
        small = _Plan(probes, searched, self.metric, rank, len(probes.values))
        kth_scores = nearest(probes, min(small.plain_options(), key=_COST)[1](), rank)[0][:, -1]

        def survivors_of(coder: Coder) -> float:
            screen, codes, power = Lossy.of(tried, coder), coder.encode(probes), coder.metric.power
            slope, slack = coder.bound(codes, screen.error)
            assert screen.panels is not None
            scores: Array = np.empty((len(slack), len(tried.values)), coder.score_type)
            fill_scores(codes.words, screen.panels, coder.step, scores)
            share = ((slope * kth_scores ** (1 / power) + slack) ** power >= scores.T).mean()
            # Among more points the k-th is nearer, but rounding still blurs as many.
            blurred = (slack**power >= scores.T).mean() * self.count
            return max(share * len(searched.values) * self.k / rank, blurred)

        return survivors_of

    def after_trials(self, plain: Option) -> Option:
        """`plain`, unless some rounded code promises to cost less."""
        best, survivors = plain, None
        centred, project = float_coder(self.points, self.metric), self.costs.worth_projecting()
        for coder in rounded_coders(centred, self.queries, self.points, project):
            if (least := self.rounded(coder, 0)[0]) >= 0.95 * best[0]:
                break
            survivors = survivors or self.survivors(plain[0], budget=least / 20)
            best = min(best, self.rounded(coder, survivors(coder)), key=_COST)
        return best


def choose_screen(queries: Rows, points: Rows, metric: Metric, k: int, batch: int) -> Screen:
    """The cheapest way to search `batch` queries like `queries`. `points` may be unchecked."""
    if metric.integer_step is None or not batch:
        return RowByRow(check_rows("points", points), metric)
    plan = _Plan(queries, points, metric, k, batch)
    plain = min(plan.plain_options(), key=_COST)
    best = min([plain, *plan.untried_options()], key=_COST)
    if best is plan.by_rows:
        return RowByRow(points, metric)
    check_rows("points", points)
    ties_are_dear = not plan.integers or plan.width <= NARROW  # in lossy screens, and in trees
    if ties_are_dear and plan.costs.worth_a_look(best[0]):
        most_k = 2 * k  # with some room, for an index
        if (kept := without_spare_copies(points, most_k)) is not None:
            inner = choose_screen(queries, points.part(kept), metric, k, batch)
            return Thinned(points, metric, inner, kept, most_k)
    can_shorten = metric.float_step and (not plan.integers or plan.costs.worth_projecting())
    if can_shorten and plan.costs.worth_a_trial(best[0]):
        best = plan.after_trials(plain)
    return best[1]()


def screen_for(queries: Rows, prepared: Screen, k: int) -> Screen:
    """An index's screen if it holds codes that cost time to make; otherwise a fresh plan."""
    if isinstance(prepared, Thinned) and k <= prepared.most_k:
        return replace(prepared, inner=screen_for(queries, prepared.inner, k))
    if prepared.is_prepared_for(k):
        return prepared
    return choose_screen(queries, prepared.points, prepared.metric, k, len(queries.values))
