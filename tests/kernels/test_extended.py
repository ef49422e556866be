"""Huge integers and tiny floats, against Python's own exact arithmetic."""

import math
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import kernels
from kernels.estimators import KNeighborsClassifier

NOW = 1_800_000_000_000_000_001
METRICS = ["euclidean", "sqeuclidean", "manhattan"]
needs_long_double = pytest.mark.skipif(
    np.finfo(np.longdouble).nmant < 63, reason="long doubles are short here"
)


def assert_exact(queries, points, k, metric):
    a, b = ([list(map(Fraction, row)) for row in rows.tolist()] for rows in (queries, points))
    power = 1 if metric == "manhattan" else 2
    sums = [[sum(abs(x - y) ** power for x, y in zip(q, p, strict=True)) for p in b] for q in a]
    order = np.array([sorted(range(len(b)), key=row.__getitem__)[:k] for row in sums])

    def distance(total):
        if metric != "euclidean":
            return float(total)
        return math.isqrt(int(total * 4**1200)) / 2**1200

    matrix = np.array([list(map(distance, row)) for row in sums])
    index = pickle.loads(pickle.dumps(kernels.Index(points, metric)))
    for distances, indices in (kernels.knn(queries, points, k, metric), index.search(queries, k)):
        np.testing.assert_array_equal(indices, order)
        np.testing.assert_allclose(distances, np.take_along_axis(matrix, order, 1), 1e-14, 1e-323)
    found = kernels.pairwise_distances(queries, points, metric)
    np.testing.assert_allclose(found, matrix, 1e-14, 1e-323)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("origins", "query_type", "point_type"),
    [
        ([NOW], "i8", "i8"),
        ([NOW, -NOW, 0, 2**63 - 5000, -(2**63)], "i8", ">i8"),
        ([NOW, 2**64 - 5000], "u8", "u8"),
        ([NOW, 2**53 - 1000], "i8", "u8"),
        ([NOW], "f8", "i8"),
        ([NOW], "i8", "f8"),
    ],
)
def test_differences_come_before_rounding(metric, origins, query_type, point_type):
    random = np.random.default_rng(0)
    steps = 10 * random.integers(0, 400, (70, 2)).astype(object)
    rows = steps + np.resize(np.array(origins, object), (70, 1))
    assert_exact(rows[:10].astype(query_type), rows[8:].astype(point_type), 4, metric)


def test_whole_distances_are_exact_below_two_to_the_53():
    gaps = np.array([0, 1, 10, 2**53 - 1])
    for start in (NOW, -NOW, 5, -(2**53) - 7):
        found = kernels.pairwise_distances([[start]], start + gaps[:, None], "manhattan")
        assert found.tolist() == [gaps.tolist()]


@needs_long_double
@pytest.mark.parametrize("holder", [list, pd.DataFrame, lambda rows: np.array(rows, object)])
def test_timestamps_beside_floats(holder):
    rows = holder([[NOW + 30, 0.5], [NOW, 0.5], [NOW + 10, 0.5]])
    for found in (
        kernels.knn_self(rows, 1),
        KNeighborsClassifier(1).fit(rows, [0] * 3).kneighbors(),
    ):
        assert np.ravel(found).tolist() == [20, 10, 10, 2, 2, 1]
    assert kernels.top_k(holder([[NOW + 1, NOW, 1e30]]), 1)[1] == [[1]]


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("scale", [1e-145, 1e-160, 1e-170, 1e-310])
@pytest.mark.parametrize(("count", "width"), [(1, 30), (60, 2)])
def test_tiny_floats(metric, scale, count, width):
    rows = scale * np.random.default_rng(0).standard_normal((count + 60, width))
    assert_exact(rows[:count], rows[count // 2 :], 3, metric)


def test_tiny_gaps_among_ordinary_rows():
    points = np.array([[1, 1e-200], [1, 3e-200], [1, 0], [0, 1], [0, 0.5], [0, 1]])
    assert_exact(points, points, 3, "euclidean")
    assert_exact(np.uint8([[1, 0]]), points, 3, "euclidean")
    assert_exact(points[:2], np.uint8([[1, 0], [0, 1]]), 2, "euclidean")


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("width", [5, 40])
def test_a_huge_query_changes_no_other_distance(metric, width):
    random = np.random.default_rng(0)
    points, queries = random.random((200, width)), random.integers(0, 3, (6, width))
    queries[-1] = 2**60
    together = np.array(kernels.knn(queries, points, 50, metric))
    np.testing.assert_array_equal(together[:, :-1], kernels.knn(queries[:-1], points, 50, metric))
