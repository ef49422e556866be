"""Choosing a strategy. Every choice gives the same answer, so this is about time alone."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernels.runtime.errors import InputError
from kernels.search.collectors.collector import PLAIN, Labels
from kernels.search.costs import Request, seconds
from kernels.search.data import check_rows, scores_show_faults
from kernels.search.deduplicate import deduplicated
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.strategies.bit_planes import BitPlanes, SortedPlanes
from kernels.search.strategies.cuda.strategy import Cuda
from kernels.search.strategies.direct import Direct
from kernels.search.strategies.exhaustive import Exhaustive
from kernels.search.strategies.interleaved import Interleaved
from kernels.search.strategies.quantized.by_length import ByLength
from kernels.search.strategies.quantized.cells import Cells
from kernels.search.strategies.quantized.few_points import FewPoints
from kernels.search.strategies.quantized.widths import Float32, Int8, Int16, Projected
from kernels.search.strategies.strategy import Plan, Problem, Strategy
from kernels.search.strategies.tiled import Tiled
from kernels.search.strategies.trees.kd_tree import KdTree, ProjectedTree

STRATEGIES: dict[str, type[Strategy]] = {
    strategy.name: strategy
    for strategy in (
        *(Exhaustive, Direct, Tiled, Interleaved, BitPlanes, SortedPlanes, KdTree),
        *(Float32, Int16, Int8, Projected, Cells, ByLength, ProjectedTree, FewPoints, Cuda),
    )
}
_CLEARLY_LESS = 0.95  # estimates are rough, so a near tie goes to the higher hope
_WORTH_DEDUPLICATING = 1e-3  # seconds of search, beside which a look for copies is nothing
_FEW_QUERIES = 8  # which are searched sooner than copies are sorted out


class Choice(NamedTuple):
    plan: Plan
    problem: Problem
    labels: Labels


@lru_cache(256)
def ranked(request: Request) -> list[tuple[float, type[Strategy]]]:
    """The CPU strategies that can do it, each with its seconds on the kindest data."""
    able = (kind for kind in STRATEGIES.values() if kind.on_cpu and kind.supports(request))
    hopes = [(kind.cost(request).seconds * kind.optimism, kind) for kind in able]
    return sorted(hopes, key=lambda hope: hope[0])


def able_strategy(name: str, request: Request) -> type[Strategy]:
    kind = STRATEGIES[name]
    if not kind.supports(request):
        form = "bits" if request.dtype == np.int32 else request.dtype
        found = f"are searched as {form}" if request.metric.is_tuned else "must go pair by pair"
        raise InputError(f'strategy="{name}" needs {kind.needs}; these rows {found}')
    return kind


def _cheapest(problem: Problem, kinds: list[tuple[float, type[Strategy]]]) -> Plan:
    """Looking at the data only ever raises a cost, so most strategies need no look.

    Nor is one worth a look that cannot beat a later strategy whose cost is already known.
    """
    best, to_beat = None, math.inf
    assured = min((at_best for at_best, kind in kinds if not kind.needs_a_trial), default=math.inf)
    for at_best, kind in kinds:
        if at_best >= to_beat:
            break
        if plan := kind.plan(problem, min(to_beat, assured / _CLEARLY_LESS)):
            cost = plan.cost(problem.request).seconds if plan.is_tried else at_best
            if cost < to_beat:
                best, to_beat = plan, _CLEARLY_LESS * cost
    assert best is not None
    return best


def choose(
    queries: Rows,
    points: Rows,
    metric: Metric,
    k: int,
    batch: int,
    forced: str | None,
    are_checked: bool,
) -> Choice:
    """The cheapest way to search `batch` queries like `queries`."""
    request, labels = Request.of(batch, points.values, metric, k), PLAIN
    kinds = [(0.0, able_strategy(forced, request))] if forced else ranked(request)
    is_long = kinds[0][1].on_cpu and ranked(request)[0][0] > _WORTH_DEDUPLICATING * (
        1 + request.row_bytes / 500
    )
    if is_long and batch > _FEW_QUERIES and (distinct := deduplicated(points)):
        if not are_checked:
            check_rows("points", points)
        (points, labels), are_checked = distinct, True
        request = Request.of(batch, points.values, metric, k)
        kinds = kinds if forced else ranked(request)
    problem = Problem(request, queries, points, is_forced=bool(forced), findings={})
    plan = _cheapest(problem, kinds)
    finds_faults = (
        batch and plan.strategy.meets_faulty_points and scores_show_faults(metric, points)
    )
    if not (are_checked or finds_faults):
        check_rows("points", points)
    return Choice(plan, problem, labels)


def for_an_index(points: Rows, metric: Metric, k: int, batch: int, forced: str | None) -> Choice:
    """If large batches need nothing prepared, then what makes single queries quickest."""
    choice = choose(points, points, metric, k, batch, forced, are_checked=True)
    if forced or not choice.plan.strategy.is_light(choice.problem.request):
        return choice
    lone = choice.problem.request.like(1, k)
    options = [(seconds(kind.cost(lone).scanning), kind) for _, kind in ranked(lone)]
    quickest = min((o for o in options if not o[1].needs_a_trial), key=lambda option: option[0])[1]
    return choice._replace(plan=quickest.plan(choice.problem, math.inf) or choice.plan)


def all_plans(problem: Problem) -> dict[Plan, float]:
    """The seconds of every strategy that has hopes for this data."""
    plans = (kind.plan(problem, math.inf) for _, kind in ranked(problem.request))
    return {plan: plan.cost(problem.request).seconds for plan in plans if plan}


def light_plans(prepared: Plan, problem: Problem) -> dict[Plan, float]:
    """The seconds of a scan by what is prepared, and by each strategy that needs no preparing."""
    request = problem.request
    others = [] if problem.is_forced else [kind for _, kind in ranked(request)]
    light = [kind for kind in others if kind.is_light(request) and kind is not prepared.strategy]
    plans = [prepared, *(kind.plan(problem, math.inf) for kind in light)]
    return {plan: seconds(plan.cost(request).scanning) for plan in plans if plan}


def is_quicker_apart(built: Choice, share: float) -> bool:
    """Whether to copy the `share` of rows that a mask allows, and search those by themselves."""
    whole = built.problem.request
    part = whole.like(whole.batch, whole.k, math.ceil(share * whole.point_count))
    refused = {"hit": whole.batch * part.hits(part.wanted) / share}
    passing_over = seconds(built.plan.cost(whole).scanning) + seconds(refused)
    light = (cost for cost, kind in ranked(part) if kind.is_light(part))
    copying = seconds({"copied byte": part.point_count * part.row_bytes})
    return copying + min(built.plan.cost(part).seconds, *light) < passing_over
