"""The quantized strategies, from the longest code to the shortest."""

import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np

from kernels.search import costs
from kernels.search.costs import Cost, Request
from kernels.search.data import WIDEST_BYTES
from kernels.search.rows import Rows
from kernels.search.strategies.quantized import fitting
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.search.strategies.quantized.scan import Quantized, quantized_cost, sifting
from kernels.search.strategies.quantized.trial import Trial, trying
from kernels.search.strategies.strategy import Plan, Problem
from kernels.tiles.microkernels import INT16_SQUARES
from kernels.tiles.panels import Words

NUMBERS = f"up to {WIDEST_BYTES:,} columns of numbers"
_WORTH_A_TRIAL = 10  # times its own cost


def _finding(quantizer: Quantizer, survivors: float) -> str:
    components = f"{quantizer.components} principal components; " if quantizer.components else ""
    return f"{components}about {survivors:,.0f} points pass each query's limit"


class Float32(Quantized):
    """float32 rows are their own codes. Others are centred and rounded."""

    name, needs = "float32", "numbers, and a built-in metric"
    meets_faulty_points = False

    @classmethod
    def supports(cls, request: Request) -> bool:
        return request.metric.float32_kernel is not None

    @classmethod
    def is_light(cls, request: Request) -> bool:
        return request.dtype == np.float32 and not request.metric.unit_rows

    @classmethod
    def cost(cls, request: Request) -> Cost:
        micro_kernel, width = request.metric.float32_kernel, request.width
        assert micro_kernel is not None
        if not cls.is_light(request):
            cost = quantized_cost(request, micro_kernel, width, 0)
            return cost._replace(building=cost.building | costs.checking(request))
        streaming = costs.packing(request.point_count * request.passes, width)
        scanning = (
            streaming | costs.tiling(request, micro_kernel, width) | sifting(request, 0, width)
        )
        return Cost(costs.checking(request), {"quantized call": 1} | scanning)

    @classmethod
    def build(cls, points: Rows, request: Request) -> Float32:
        quantizer = fitting.in_floats(points, request.metric, as_stored=cls.is_light(request))
        if not cls.is_light(request):
            return cls.encoded(points, quantizer)
        micro_kernel = quantizer.micro_kernel
        codes = Words.of(points.values, micro_kernel)
        return cls(points, request.metric, micro_kernel, codes, quantizer)


class Int16(Quantized):
    """It excludes nearly as much as float32 does, on all but extreme data."""

    name, needs = "int16", f"{NUMBERS}, and a Euclidean, cosine or inner product metric"

    @classmethod
    def supports(cls, request: Request) -> bool:
        return Int8.supports(request) and (request.metric.norm == 2 or request.metric.is_product)

    @classmethod
    def cost(cls, request: Request, survivors: float = 0) -> Cost:
        building, scanning = quantized_cost(
            request, INT16_SQUARES, request.width / 2 + 2, survivors
        )
        return Cost(
            building | {"rounded entry": request.point_count * request.width},
            scanning | {"rounded entry": request.batch * request.width},
        )

    @classmethod
    def plan(cls, problem: Problem, to_beat: float) -> Plan | None:
        request = problem.request
        is_short = cls.cost(request).seconds < _WORTH_A_TRIAL * costs.seconds(trying(request))
        if is_short and Trial not in problem.findings:
            return super().plan(problem, to_beat)
        quantizer = fitting.in_int16(Trial.of(problem).in_floats)
        survivors = Trial.of(problem).survivors(quantizer)
        build = partial(cls.encoded, problem.points, quantizer)
        return Plan(
            cls, partial(cls.cost, survivors=survivors), build, _finding(quantizer, survivors)
        )

    @classmethod
    def build(cls, points: Rows, request: Request) -> Int16:
        return cls.encoded(points, fitting.in_int16(fitting.in_floats(points, request.metric)))


class Int8(Quantized):
    name, needs = "int8", f"{NUMBERS}, and a built-in metric"
    needs_a_trial, optimism = True, 1.05  # a trial can only raise its cost

    @classmethod
    def supports(cls, request: Request) -> bool:
        return Float32.supports(request) and request.width <= WIDEST_BYTES

    @classmethod
    def shortest(cls, request: Request) -> int:
        """The fewest principal components that it may take; 0 for the columns themselves."""
        return 0

    @classmethod
    def quantizers(cls, problem: Problem, to_beat: float) -> Iterable[Quantizer]:
        """From the shortest code to the longest."""
        return [Trial.of(problem).in_bytes]

    @classmethod
    def cost(cls, request: Request, survivors: float = 0, components: int | None = None) -> Cost:
        micro_kernel = request.metric.byte_code_kernel
        components = cls.shortest(request) if components is None else components
        words = -(-(components or request.width) // 4)
        cost = quantized_cost(request, micro_kernel, words, survivors, components)
        fitting_axes = {"trial component": request.width * bool(components)}
        return cost._replace(building=cost.building | trying(request) | fitting_axes)

    @classmethod
    def plan(cls, problem: Problem, to_beat: float) -> Plan | None:
        best, request, before = None, problem.request, math.inf
        for quantizer in cls.quantizers(problem, to_beat):
            components = quantizer.components
            if cls.cost(request, components=components).seconds >= to_beat:
                break
            measured = cls.measure(problem, quantizer)
            cost: Callable[..., Cost] = partial(cls.cost, components=components, **measured)
            if (seconds := cost(request).seconds) > before:
                break  # longer codes now cost more than they exclude
            before = seconds
            if seconds < to_beat:
                build = partial(cls.build_with, quantizer, problem.points, request)
                finding = _finding(quantizer, Trial.of(problem).survivors(quantizer))
                best, to_beat = Plan(cls, cost, build, finding), seconds
        return best

    @classmethod
    def measure(cls, problem: Problem, quantizer: Quantizer) -> dict[str, Any]:
        """What `cost` needs to know of the data."""
        return {"survivors": Trial.of(problem).survivors(quantizer)}

    @classmethod
    def build_with(cls, quantizer: Quantizer, points: Rows, request: Request) -> Int8:
        return cls.encoded(points, quantizer)


class Projected(Int8):
    name, needs = "pca", f"48 to {WIDEST_BYTES:,} columns, and a Euclidean or cosine metric"
    optimism = 1.25  # fitting components is dear, and often shows that they do not help

    @classmethod
    def supports(cls, request: Request) -> bool:
        is_wide = bool(fitting.projected_widths(request.width))
        return Int8.supports(request) and request.metric.norm == 2 and is_wide

    @classmethod
    def shortest(cls, request: Request) -> int:
        return min(fitting.projected_widths(request.width), default=0)

    @classmethod
    def quantizers(cls, problem: Problem, to_beat: float) -> Iterable[Quantizer]:
        trial = Trial.of(problem)
        hopes = (cls.cost(problem.request, components=width) for width in trial.projected_widths)
        return trial.projected() if any(hope.seconds < to_beat for hope in hopes) else []
