"""How many points a code fails to exclude depends on the data, so it is measured on a sample."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kernels.runtime.arrays import Array
from kernels.search.casting import cast
from kernels.search.collectors.top_k import nearest
from kernels.search.costs import Request, Work, seconds, tiling
from kernels.search.rows import Rows
from kernels.search.schedule import Source
from kernels.search.strategies.quantized import fitting
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.search.strategies.quantized.scan import Quantized, encoding
from kernels.search.strategies.strategy import Problem
from kernels.tiles.loop import fill_scores
from kernels.tiles.panels import Panels

_MOST_PROBES = 48


def _searched_rows(request: Request) -> int:
    """About one percent of the search. Fetching a row is like scanning it for 500 queries."""
    count = request.point_count
    return min(count, 64 + count * min(request.batch + 100, 5000) // 50_000)


def trying(request: Request) -> Work:
    entries = request.width * _searched_rows(request)
    return {"trial": 1, "trial entry": entries}


class _Outcome(NamedTuple):
    limits: Array
    survivors: float


class Trial:
    def __init__(self, problem: Problem) -> None:
        self._request, self.points = problem.request, problem.points
        self._queries = cast(
            problem.like_queries.sample(512 if problem.request.width < 64 else 96),
            problem.points,
            problem.metric,
        ).rows
        self.in_floats = fitting.in_floats(problem.points, self._request.metric)
        self._is_forced = problem.is_forced
        self._projected: list[Quantizer] = []
        self._outcomes: dict[Quantizer, _Outcome] = {}

    @staticmethod
    def of(problem: Problem) -> Trial:
        """One for all strategies."""
        if Trial not in problem.findings:
            problem.findings[Trial] = Trial(problem)
        return problem.findings[Trial]

    @cached_property
    def directions(self) -> float:
        """Roughly how many hold the variance."""
        return fitting.directions(self.in_floats.floats(self.points.sample(96))[0])

    @property
    def is_compact(self) -> bool:
        """Whether the variance lies in far fewer directions than there are columns."""
        return self._is_forced or self.directions <= self._request.width / 2

    @cached_property
    def in_bytes(self) -> Quantizer:
        return fitting.in_bytes(self.in_floats, self._queries, self.points)

    def _may_pay(self, components: int) -> bool:
        """Far fewer than the variance has directions would exclude little. And projecting on them
        has to take less than scanning whole codes would."""
        request = self._request
        projecting = encoding(request, request.point_count + request.batch, components)
        scanning = tiling(request, request.metric.byte_code_kernel, request.width / 4)
        return components >= 0.75 * self.directions and seconds(projecting) < seconds(scanning)

    @cached_property
    def projected_widths(self) -> list[int]:
        widths = fitting.projected_widths(self._request.width) if self.is_compact else []
        return [width for width in widths if self._is_forced or self._may_pay(width)]

    @cached_property
    def _more(self) -> Iterator[Quantizer]:
        widths = self.projected_widths
        return fitting.projections(self.in_floats, self.points, widths, always=self._is_forced)

    def projected(self) -> Iterator[Quantizer]:
        """From the shortest code to the longest, each fitted when it is first asked for."""
        yield from self._projected
        for quantizer in self._more:
            self._projected.append(fitting.in_bytes(quantizer, self._queries, self.points))
            yield self._projected[-1]

    @cached_property
    def probes(self) -> Rows:
        return self._queries.sample(min(_MOST_PROBES, 6 + 6 * (self._request.batch // 1000)), 0.1)

    @cached_property
    def _searched(self) -> Quantized:
        return Quantized.encoded(self.points.sample(_searched_rows(self._request)), self.in_bytes)

    @cached_property
    def _reaches(self) -> tuple[Array, float]:
        """How far each probe's neighbours lie in a sample, and what a share of points so near is
        worth in survivors."""
        request, source, count = self._request, Source(self._searched), len(self._searched)
        rank = math.ceil(request.wanted * count / request.point_count)
        found = nearest(self.probes, [source], request.metric, min(rank + 1, count))[0]
        scores = np.where(found[:, 0] > 0, found[:, rank - 1], found[:, -1])  # or it found itself
        return scores ** (1 / request.metric.power), count * request.wanted / rank

    def limits(self, quantizer: Quantizer) -> Array:
        """Each probe's limit on its codes' scores."""
        return self._outcome(quantizer).limits

    def survivors(self, quantizer: Quantizer) -> float:
        """How many points are within a query's limit."""
        return self._outcome(quantizer).survivors

    def _outcome(self, quantizer: Quantizer) -> _Outcome:
        if quantizer in self._outcomes:
            return self._outcomes[quantizer]
        (distances, worth), encoded = self._reaches, self._searched
        if quantizer is not self.in_bytes:
            encoded = Quantized.encoded(encoded.points.sample(1024), quantizer)
        count, codes = len(self.points.values), quantizer.encode(self.probes)
        micro_kernel, power = quantizer.micro_kernel, quantizer.metric.power
        slope, slack = quantizer.bound(codes, encoded.error)
        scores: Array = np.empty((len(slack), len(encoded)), micro_kernel.score_type)
        assert isinstance(encoded.codes, Panels)
        fill_scores(codes.as_words(micro_kernel), encoded.codes, micro_kernel, scores)
        with np.errstate(over="ignore"):
            limits = (slope * distances + slack) ** power
        # Among more points the k-th is nearer, but rounding still blurs as many.
        within = (limits >= scores.T).mean()
        blurred = 0 if quantizer.metric.is_product else (slack**power >= scores.T).mean()
        outcome = _Outcome(limits, float(max(within * worth, blurred * count)))
        return self._outcomes.setdefault(quantizer, outcome)
