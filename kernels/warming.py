"""Small calls that between them compile every kernel, for every dtype that it takes."""

import math
from collections.abc import Callable
from functools import partial
from itertools import product

import numpy as np

import kernels
from kernels.images.fields import read_byte_fields
from kernels.runtime.arrays import Array
from kernels.search import planner
from kernels.search.costs import Request
from kernels.search.data import WIDEST_BYTES, Space
from kernels.search.metrics import METRICS
from kernels.search.rows import NARROW

_ENOUGH_FOR_A_TRIAL = 16_000  # points
_SEARCHED = "float32", "float64", "uint8", "int8"
_RANKED = *_SEARCHED, "int16", "int32", "int64", "uint16", "uint32", "uint64"


def _rows(count: int, width: int, dtype: str) -> Array:
    """With fractions in floats, which would otherwise be searched as bytes."""
    numbers = np.random.default_rng(0).uniform(0, 100, (count, width))
    return numbers > 50 if dtype == "bool" else numbers.astype(dtype)


def _search(metric: str, dtype: str) -> None:
    wide = 2 * NARROW * (8 if dtype == "bool" else 1)
    for total, width in ((100, 3), (_ENOUGH_FOR_A_TRIAL, 3), (_ENOUGH_FOR_A_TRIAL, wide)):
        points = _rows(total, width, dtype)
        queries, space = points[:100], Space.of(metric, points)
        request = Request.of(len(queries), space.rows("points", points).values, space.metric, 3)
        for _, strategy in planner.ranked(request):
            index = kernels.Index(points, metric, strategy=strategy.name)
            index.search(queries, 3)
            index.search_radius(queries[:1], math.inf)
        for count in (1, 100):
            kernels.knn(queries[:count], queries, 3, metric)
            kernels.pairwise_distances(queries[:count], queries, metric)
    copies = np.ones_like(points)  # these are deduplicated, and as floats turned to bytes
    kernels.knn(copies, copies, 3, metric)


def _search_rare_rows(metric: str) -> None:
    huge = np.arange(4)[:, None] + 2**60
    for points in (huge, *(_rows(4, WIDEST_BYTES + 1, dtype) for dtype in ("uint8", "int8"))):
        kernels.knn(points, points, 1, metric)
        kernels.radius_search(points, points, 0, metric)
        kernels.pairwise_distances(points[:1], points, metric)


def _rank_and_pack(dtype: str) -> None:
    for width in (10, 1000):
        kernels.top_k(_rows(10, width, dtype), 3)
    kernels.pack_bits(np.ones((1, 1), dtype))


def _classify() -> None:
    for k in (3, 20):
        labels = _rows(10, k, "int64")
        kernels.vote(labels)
        kernels.vote(labels, weights=labels + 1)
    images = _rows(20, 64, "uint8").reshape(-1, 8, 8)
    kernels.knn_distortion(images, images, 1)
    read_byte_fields(np.frombuffer(b"1,", np.uint8), ord(","), np.empty(1, np.uint8))


def _train(dtype: str, inputs: str) -> None:
    for count, width in ((8, 4), (2000, 300)):
        x, targets = _rows(count, width, inputs), np.eye(2)[np.arange(count) % 2]
        objective = kernels.Objective(x, targets, hidden=4, dtype=dtype)
        theta = objective.network.random_theta()
        objective(theta)
        objective.predict(theta)
        objective.check_gradient(theta)
        kernels.gradient_descent(objective, theta, 1e-3, 1)
        kernels.adam(objective, theta, 1e-3, 1, count)


def jobs() -> list[Callable[[], None]]:
    """The longest come first, so that all cores finish together."""
    on_numbers = [name for name, metric in METRICS.items() if not metric.needs_bits]
    return [
        *(partial(_search, metric, dtype) for dtype, metric in product(_SEARCHED, on_numbers)),
        *(partial(_train, dtype, x) for dtype in ("float64", "float32") for x in (dtype, "uint8")),
        *(partial(_search, metric, "bool") for metric in METRICS if metric not in on_numbers),
        _classify,
        *(partial(_search_rare_rows, metric) for metric in on_numbers),
        *(partial(_rank_and_pack, dtype) for dtype in _RANKED),
    ]
