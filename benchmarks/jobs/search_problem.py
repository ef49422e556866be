"""A search or a distance matrix to compute, and the judge of any answer."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Skip, search_numpy
from benchmarks.jobs.data import query_and_point_rows

_SCIPY_NAMES = {"manhattan": "cityblock", "hamming": "cityblock"}
NORMS = {"euclidean": 2, "manhattan": 1, "hamming": 1, "chebyshev": np.inf}
_ENTRIES_AT_ONCE = 1 << 22
_TREE_COLUMNS = 4  # a product of so few would take a hundred times as long
_FLOAT32_SUM = 1e-6  # its error, relative to its terms


@dataclass
class Search:
    queries: Array
    points: Array
    k: int
    metric: str
    indexed: bool

    @property
    def bits(self) -> bool:
        return self.metric == "hamming"

    @cached_property
    def nearest(self) -> Array:
        return _true_nearest(self)

    @cached_property
    def matrix(self) -> Array:
        return true_matrix(self)

    def only(self, *metrics: str) -> None:
        if self.metric not in metrics:
            raise Skip(f"has no {self.metric} metric")

    def call(self, build: Call, search: Callable[[Any], Any]) -> Call:
        return partial(search, build()) if self.indexed else lambda: search(build())


def inputs(
    queries: int,
    points: int,
    width: int = 0,
    *,
    data: Any = "random",
    dtype: str = "uint8",
    k: int = 3,
    metric: str = "euclidean",
    indexed: bool = False,
) -> Search:
    rows = query_and_point_rows(data, queries, points, width, dtype)
    return Search(*rows, k, "hamming" if dtype == "bits" else metric, indexed)


def _distances_to(case: Search, indices: Array) -> Array:
    """From each query to the points in its row of `indices`, by the definition, in float64."""

    def measure(rows: slice) -> Array:
        pair = case.queries[rows, None].astype(float), case.points[indices[rows]].astype(float)
        if case.metric == "cosine":
            a, b = (x / np.linalg.norm(x, axis=2, keepdims=True) for x in pair)
            return np.square(a - b).sum(axis=2) / 2
        if case.metric == "inner_product":
            return -np.vecdot(*pair)
        return np.linalg.norm(pair[0] - pair[1], NORMS[case.metric], axis=2)

    most = max(1, _ENTRIES_AT_ONCE // (case.k * case.points.shape[1]))
    return np.vstack(search_numpy.in_chunks(measure, len(indices), most, 1))


def true_matrix(case: Search) -> Array:
    from scipy.spatial.distance import cdist

    queries, points = (rows.astype(float, copy=False) for rows in (case.queries, case.points))
    matrix, metric = (
        np.empty((len(queries), len(points))),
        _SCIPY_NAMES.get(case.metric, case.metric),
    )

    def fill(rows: slice) -> None:
        cdist(queries[rows], points, metric, out=matrix[rows])

    search_numpy.in_chunks(fill, len(queries), len(queries), kernels.thread_count())
    return matrix


def _true_nearest(case: Search) -> Array:
    """All k least distances. A float64 tree or product picks the points; bits need only float32."""
    from scipy.spatial import KDTree

    if case.metric == "euclidean" and case.points.shape[1] <= _TREE_COLUMNS:
        return KDTree(case.points).query(case.queries, range(1, case.k + 1), workers=-1)[0]
    if case.metric in ("manhattan", "chebyshev"):
        return np.sort(true_matrix(case))[:, : case.k].copy()
    dtype = np.float32 if case.bits else np.float64
    queries, points = case.queries.astype(dtype), case.points.astype(dtype)
    if case.metric == "euclidean":  # far from the origin, a product loses the differences
        centre = points.mean(axis=0)
        queries, points = (np.subtract(rows, centre, out=rows) for rows in (queries, points))
    index = search_numpy.FlatIndex.of(points, case.metric, 1)
    found = index.search(queries, case.k, 1024, kernels.thread_count())
    return np.sort(_distances_to(case, found))


def _allowed_error(case: Search) -> Array:
    """In each true distance: what rounding could confuse, in a peer's float32 if that is enough."""
    truth = case.nearest
    if case.bits or case.points.dtype == np.float64:
        return 1e-9 * abs(truth)
    if case.metric != "euclidean":
        return _FLOAT32_SUM * np.maximum(abs(truth), 1)
    # A product errs with the rows' lengths. Where that swamps the usual distance, it is wrong.
    squares = np.einsum("ij,ij->i", case.queries, case.queries, dtype=float)[:, None]
    rounding = np.sqrt(truth**2 + 2 * _FLOAT32_SUM * (truth**2 + squares)) - truth
    return np.minimum(rounding, 1e-4 * np.maximum(truth, np.median(truth)))


def are_nearest(case: Search, answer: Any) -> bool:
    """Judged by distance, so that any order of ties is right."""
    indices, truth = np.asarray(answer), case.nearest
    if indices.shape != truth.shape or not 0 <= indices.min() <= indices.max() < len(case.points):
        return False
    errors = abs(_distances_to(case, indices) - truth)
    return bool(np.diff(np.sort(indices)).all() and (errors <= _allowed_error(case)).all())


def are_distances(case: Search, answer: Any) -> bool:
    matrix, truth = np.asarray(answer), case.matrix
    return matrix.shape == truth.shape and np.allclose(matrix, truth, rtol=1e-6, atol=1e-9)
