"""The strategies that descend a tree."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from kernels.runtime.arrays import Array, frozen
from kernels.search import costs
from kernels.search.casting import cast
from kernels.search.collectors.collector import Candidates, Collector
from kernels.search.costs import Cost, Request
from kernels.search.rows import NARROW, Rows
from kernels.search.strategies.quantized import fitting
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.search.strategies.quantized.scan import encoding
from kernels.search.strategies.quantized.trial import Trial
from kernels.search.strategies.quantized.widths import NUMBERS, Int8
from kernels.search.strategies.strategy import Plan, Problem, Strategy
from kernels.search.strategies.trees.descent import descent
from kernels.search.strategies.trees.layout import LEAF, ROW_MASK, Tree, in_runs, tree_of
from kernels.search.strategies.trees.locality import directions, gaps_to_neighbours, probing

_FEW_DIRECTIONS = 3  # are as good as any fewer
_CACHED_BYTES = 1 << 20  # of leaves; beyond them, queries that lie close should go together
_KEPT_SHARE = 0.9  # of the neighbours' squared distances, which the components should hold


def _leaves_visited(count: int, spread: float, k: float) -> float:
    """Roughly, by one query: a ball of k points meets its own leaf and those around it."""
    return min(count / LEAF + 1, 1.5 * (1 + 1.3 * (k / LEAF) ** (1 / spread)) ** spread)


def _tree_cost(request: Request, columns: int, spread: float, within: float) -> Cost:
    """For points in `spread` directions, of which so many are `within` a query's limit."""
    batch, count = request.batch, request.point_count
    halvings, leaves = math.log2(count / LEAF + 1), _leaves_visited(count, spread, within)
    building = {
        "halved row": count * halvings,
        "boxed entry": count * columns,
    }
    own = {
        "tree call": 1,
        "descended level": batch * halvings * (1 + leaves / 20),
        "leaf column": batch * leaves * (columns + 4),
        # Most leaves within reach are passed over by their boxes, unless nearly all are in reach.
        "float64 word": batch * count * columns * (leaves * LEAF / (count + LEAF)) ** 2,
    }
    ranking = costs.ranking(request, request.hits(within, leaves * LEAF))
    return Cost(building, own | ranking)


@dataclass(eq=False)
class KdTree(Strategy):
    tree: Tree
    spread: float  # in how many directions

    name = "kd_tree"
    needs = f"up to {NARROW} columns, and Euclidean, Manhattan or Chebyshev distance"
    divisible, longest_block, needs_a_trial = False, 4096, True

    @classmethod
    def supports(cls, request: Request) -> bool:
        return request.narrow and request.point_count <= ROW_MASK

    @classmethod
    def cost(cls, request: Request, spread: float = _FEW_DIRECTIONS) -> Cost:
        cost = _tree_cost(request, request.width, min(spread, request.width), request.wanted)
        probed = probing(request) if request.width > _FEW_DIRECTIONS + 1 else {}
        return cost._replace(building=cost.building | probed | costs.checking(request))

    @classmethod
    def plan(cls, problem: Problem, to_beat: float) -> Plan | None:
        spread, finding = float(problem.request.width), f"{problem.request.width} columns"
        if spread > _FEW_DIRECTIONS + 1:
            spread = directions(gaps_to_neighbours(problem))
            finding = f"neighbours lie in about {spread:.0f} directions"

        def build() -> KdTree:
            return cls(problem.points, problem.metric, tree_of(problem.points.values), spread)

        return Plan(cls, partial(cls.cost, spread=spread), build, finding)

    @property
    def pair_cost(self) -> float:
        leaves, columns = _leaves_visited(len(self), self.spread, 8), self.tree.leaves.shape[1]
        return (500 + leaves * 20 * columns) / len(self)

    def order_of(self, queries: Rows) -> Array | None:
        is_worth_it = self.tree.leaves.nbytes > _CACHED_BYTES and len(queries.values) <= ROW_MASK
        if not is_worth_it:
            return None
        return in_runs(self.coordinates(queries), 8 * LEAF)

    def coordinates(self, queries: Rows) -> Array:
        return cast(queries, self.points, self.metric).rows.values

    def open(self, queries: Rows, collector: Collector) -> tuple[Array, Candidates]:
        return queries.values, collector.open_for_final_scores(in_order=False, eager=True)

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        coordinates, candidates = self.open(queries, collector)
        asked, descend = frozen(coordinates, np.float64), descent(self.metric.add)
        for piece in self.pieces(slice(0, len(asked)), len(self) // 8 + 1, 1):
            descend(asked, self.tree, candidates, *piece)


@dataclass(eq=False)
class ProjectedTree(KdTree):
    """A tree of leading principal components, which are codes: what it finds is rescored."""

    quantizer: Quantizer

    name, needs = "pca_tree", f"{NUMBERS}, and a Euclidean or cosine metric"
    optimism = 1.5
    meets_faulty_points = True

    @classmethod
    def supports(cls, request: Request) -> bool:
        is_euclidean = Int8.supports(request) and request.metric.norm == 2
        return is_euclidean and request.point_count <= ROW_MASK

    @classmethod
    def cost(
        cls, request: Request, spread: float = _FEW_DIRECTIONS, columns: int = 4, kept: float = 1
    ) -> Cost:
        """`kept` is the share of a neighbour's squared distance that lies in the `columns`."""
        within = min(request.point_count, request.wanted / kept ** (spread / 2))
        building, scanning = _tree_cost(request, columns, spread, within)
        fitting_axes = {"trial": 1, "trial component": min(request.width, NARROW)}
        rescored = costs.rescoring(request, request.wanted + 2 * within)
        rescored["rough query"] = request.batch
        return Cost(
            building
            | probing(request)
            | fitting_axes
            | encoding(request, request.point_count, columns),
            costs.total(scanning, rescored, encoding(request, 2 * request.batch, columns)),
        )

    @classmethod
    def plan(cls, problem: Problem, to_beat: float) -> Plan | None:
        request, points, trial = problem.request, problem.points, Trial.of(problem)
        is_hopeful = (
            trial.directions <= NARROW / 2 and directions(gaps_to_neighbours(problem)) <= NARROW / 3
        )
        if not (is_hopeful or problem.is_forced):
            return None
        plain, gaps = trial.in_floats, gaps_to_neighbours(problem)
        sample = fitting.centred_sample(plain, points, 512)
        axes = fitting.principal_axes(sample, min(request.width, NARROW))[0]
        along = np.einsum("ijk,lk->ijl", gaps, axes)
        shares = np.square(along).sum(axis=(0, 1)).cumsum() / (np.square(gaps).sum() + 1e-300)
        columns = min(len(axes), 1 + int(np.searchsorted(shares, _KEPT_SHARE)))
        quantizer = fitting.onto(plain, axes[:columns])
        spread, kept = min(directions(gaps), columns), max(float(shares[columns - 1]), 0.01)

        def build() -> ProjectedTree:
            tree = tree_of(frozen(quantizer.encode_all(points, points).words[:, :columns]))
            return cls(points, problem.metric, tree, spread, quantizer)

        finding = (
            f"{columns} principal components, with neighbours in about {spread:.0f} directions"
        )
        return Plan(
            cls, partial(cls.cost, spread=spread, columns=columns, kept=kept), build, finding
        )

    def coordinates(self, queries: Rows) -> Array:
        return frozen(
            self.quantizer.encode_all(queries, self.points).words[:, : self.quantizer.columns]
        )

    def open(self, queries: Rows, collector: Collector) -> tuple[Array, Candidates]:
        codes = self.quantizer.encode(queries)
        bound = self.quantizer.bound(codes, 0.0)
        return codes.words[:, : self.quantizer.columns], collector.open_for_rough_scores(
            bound, eager=True
        )
