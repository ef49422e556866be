"""Points are searched in *segments*: runs of consecutive ones, each with a strategy of its own.

Codes, trees and cells cannot grow. So new points make a new segment, and segments are merged
whenever the later ones outgrow the one before them. Each point is then rebuilt only a few times.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from kernels.runtime.arrays import Array, frozen
from kernels.search import planner
from kernels.search.bits import Bits
from kernels.search.casting import fit_exactly
from kernels.search.collectors.collector import Labels
from kernels.search.costs import Request
from kernels.search.data import Space
from kernels.search.planner import Choice
from kernels.search.rows import Rows
from kernels.search.schedule import Source
from kernels.search.strategies.strategy import Plan, Strategy

# What is prepared is planned for this many queries, or more, of this many neighbours each.
EXPECTED_BATCH, _EXPECTED_K = 10_000, 8
_FINE_GRID = 16  # levels that bytes must span for rounded queries to exclude much


class Segment:
    """It is planned anew for each search."""

    is_checked = False

    def __init__(self, points: Rows, space: Space, strategy: str | None, first: int = 0) -> None:
        self.points, self.space, self.strategy, self.first = points, space, strategy, first
        self.count = len(points.values)
        self.original: Array | None = None  # what extended rows were made of

    def as_given(self) -> Array | Bits:
        if self.space.bits:
            return Bits(self.points.values, self.space.width)
        return self.points.values if self.original is None else self.original

    def suiting(self, queries: Rows, space: Space) -> Segment:
        """Itself, or the same points in a form that these queries can be cast to."""
        if space != self.space:
            return self._twin(space, widened=False).suiting(queries, space)
        dtype = self.points.values.dtype
        if dtype.itemsize > 1 or queries.values.dtype == dtype or not len(self.points.values):
            return self
        is_fine = np.ptp(self.points.sample(64).values.astype(np.int16)) >= _FINE_GRID
        if (is_fine and space.metric.is_of_gaps) or fit_exactly(queries, dtype):
            return self
        return self._twin(space, widened=True)

    def _twin(self, space: Space, widened: bool) -> Segment:
        if widened:
            points = self.points._replace(values=frozen(self.points.values, np.float32))
        else:
            points = space.unchecked_rows("points", self.as_given())
        return Segment(points, space, None if space.extended else self.strategy, self.first)

    def choice(self, queries: Rows, k: int) -> Choice:
        return self._choice_among(self.points, queries, k)

    def _choice_among(self, points: Rows, queries: Rows, k: int) -> Choice:
        metric, batch = self.space.metric, len(queries.values)
        return planner.choose(queries, points, metric, k, batch, self.strategy, self.is_checked)

    def estimates(self, choice: Choice) -> dict[Plan, float]:
        """The seconds of each plan that was open to it."""
        return planner.all_plans(choice.problem)

    def source(self, queries: Rows, k: int, mask: Array | None) -> Source | None:
        """None if the mask allows none of its points."""
        allowed = None if mask is None else mask[self.first : self.first + self.count]
        share = 1.0 if allowed is None else np.count_nonzero(allowed) / self.count
        if not share:
            return None
        choice = self.choice(queries, k)
        labels = choice.labels._replace(first=self.first) if self.first else choice.labels
        if allowed is None or share == 1:
            return Source(choice.plan.build(), labels)
        if planner.is_quicker_apart(choice, float(share)):
            return self._source_of(np.flatnonzero(allowed), queries, k)
        return Source(choice.plan.build(), labels._replace(mask=allowed))

    def _source_of(self, rows: Array, queries: Rows, k: int) -> Source:
        plan, _, labels = self._choice_among(self.points.part(rows), queries, k)
        members = rows.take(labels.members) if len(labels.members) else rows
        return Source(plan.build(), Labels(self.first, frozen(members), labels.starts))


class PreparedSegment(Segment):
    """It is planned and built once. A search may still prefer a strategy that needs no building."""

    is_checked = True

    def prepare(self, batch: int) -> None:
        k, batch = min(_EXPECTED_K, self.count), max(batch, self.count // 8)
        choice = planner.for_an_index(self.points, self.space.metric, k, batch, self.strategy)
        built = choice.plan.build()
        self._built: dict[type[Strategy], Strategy] = {choice.plan.strategy: built}
        self._choices: dict[Request, Choice] = {}
        self._twins: dict[tuple[Space, bool], Segment] = {}
        if not built.on_cpu:  # let go of the caller's array
            self.points = built.points
            problem = choice.problem._replace(queries=built.points, points=built.points)
            choice = Choice(choice.plan._replace(build=lambda: built), problem, choice.labels)
        choice.problem.findings.clear()
        self._prepared = choice

    def _twin(self, space: Space, widened: bool) -> Segment:
        if (space, widened) not in self._twins:
            plain = super()._twin(space, widened)
            twin = PreparedSegment(plain.points, space, plain.strategy, self.first)
            twin.prepare(EXPECTED_BATCH)
            self._twins[space, widened] = twin
        return self._twins[space, widened]

    def estimates(self, choice: Choice) -> dict[Plan, float]:
        return planner.light_plans(self._prepared.plan, choice.problem)

    def choice(self, queries: Rows, k: int) -> Choice:
        _, problem, labels = self._prepared
        request = problem.request.like(len(queries.values), k)
        if request not in self._choices:
            if self.strategy:
                planner.able_strategy(self.strategy, request)
            problem = problem._replace(request=request)
            plans = planner.light_plans(self._prepared.plan, problem)
            plan = min(plans, key=plans.__getitem__)
            if plan.strategy not in self._built:
                self._built[plan.strategy] = plan.build()
            built = self._built[plan.strategy]
            self._choices[request] = Choice(plan._replace(build=lambda: built), problem, labels)
        return self._choices[request]


def joined(parts: Sequence[Array | Bits], space: Space) -> Any:
    """One after another, with nothing rounded."""
    if len(parts) == 1:
        return parts[0]
    if space.bits:
        return Bits(
            np.concatenate([space.rows("points", part).values for part in parts]), space.width
        )
    arrays = [np.asarray(part) for part in parts]
    is_mixed = space.extended and len({array.dtype for array in arrays}) > 1
    return np.concatenate(arrays, dtype=np.longdouble if is_mixed else None)


def to_merge(segments: Sequence[Segment], added: int) -> int:
    """How many of the last segments `added` new points should be merged with."""
    merged = 0
    for segment in reversed(segments):
        if segment.count > added:
            break
        merged, added = merged + 1, added + segment.count
    return merged
