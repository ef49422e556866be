"""A tree's cost grows with the directions in which a query's neighbours lie, not with the columns.

In d directions, the logarithms of the neighbours' distances fall short of the furthest one's by
1 / d on average (Levina and Bickel, 2004). That is measured for a few probes, among as many points
as the search can afford, since fine detail shows only where points are dense.
"""

import math

import numpy as np

from kernels.runtime.arrays import Array
from kernels.search.casting import cast
from kernels.search.collectors.top_k import nearest
from kernels.search.costs import Request, Work
from kernels.search.data import check_rows
from kernels.search.metrics import METRICS
from kernels.search.schedule import Source
from kernels.search.strategies.direct import Direct
from kernels.search.strategies.strategy import Problem

_PROBES, _NEIGHBOURS = 6, 16


def _searched_rows(request: Request) -> int:
    count = request.point_count
    return min(count, 256 + count * min(request.batch, 4000) // 80_000, 16_384)


def probing(request: Request) -> Work:
    return {"trial probe": 1, "trial probed entry": _searched_rows(request) * (request.width + 16)}


def gaps_to_neighbours(problem: Problem) -> Array:
    """[probe, neighbour, column]"""
    if gaps_to_neighbours not in problem.findings:
        points, metric = problem.points.sample(_searched_rows(problem.request)), problem.metric
        probes = cast(problem.like_queries.sample(_PROBES, 0.1), points, metric).rows
        check_rows("queries", probes)
        check_rows("points", points)
        straight = metric if metric.unit_rows else METRICS["sqeuclidean"]
        k = min(_NEIGHBOURS, len(points.values))
        rows = nearest(probes, [Source(Direct(points, straight))], straight, k)[1]
        found = points.part(rows.ravel()).as_float64().reshape(*rows.shape, -1)
        problem.findings[gaps_to_neighbours] = found - probes.as_float64()[:, None]
    return problem.findings[gaps_to_neighbours]


def directions(gaps: Array) -> float:
    squares = np.einsum("ijk,ijk->ij", gaps, gaps)
    apart = squares > 0  # a probe may find itself
    furthest = squares.max(axis=1).repeat(apart.sum(axis=1))
    shortfall = float((np.log(furthest) - np.log(squares[apart])).sum()) / 2
    return max(
        1.0, min(gaps.shape[2], (len(furthest) - len(gaps)) / shortfall if shortfall else math.inf)
    )
