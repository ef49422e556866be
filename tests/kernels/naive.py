"""Definitions written as plainly as possible. They share no code with the product."""

import numpy as np


def distances(a, b, metric):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if metric == "cosine":
        norms = [np.sqrt((x * x).sum(axis=1, keepdims=True)) for x in (a, b)]
        units = [x / np.where(norm, norm, 1) for x, norm in zip((a, b), norms, strict=True)]
        blank = (norms[0] == 0) | (norms[1].T == 0)
        return np.where(blank, 1.0, distances(*units, "sqeuclidean") / 2)
    if metric == "inner_product":
        return -(a @ b.T)
    if metric == "chebyshev":
        return abs(a[:, None] - b).max(axis=2)
    if metric == "jaccard":
        differing = distances(a, b, "hamming")
        return differing / np.maximum(1, differing + a @ b.T)
    if metric == "euclidean":
        return np.sqrt(distances(a, b, "sqeuclidean"))
    power = 2 if metric == "sqeuclidean" else 1
    return np.array([(abs(row - b) ** power).sum(axis=1) for row in a]).reshape(len(a), len(b))


def within(ranking, radius):
    """From each query's distances and indices in order, the answer of a radius search."""
    near = ranking[0] <= radius
    return ranking[0][near], ranking[1][near], np.r_[0, near.sum(axis=1).cumsum()]


def assert_neighbours(found, queries, points, k, metric):
    """Exact where the reference is; otherwise only rounding may swap two neighbours."""
    matrix = distances(queries, points, metric)
    order = np.argsort(matrix, axis=1, kind="stable")[:, :k]
    expected = np.take_along_axis(matrix, order, axis=1)
    whole = all(np.asarray(x).dtype.kind in "biu" for x in (queries, points))
    if whole and metric != "cosine":
        np.testing.assert_array_equal(found[1], order)
        np.testing.assert_array_equal(found[0], expected)
        return
    slack = {"rtol": 1e-13, "atol": 0} if metric != "cosine" else {"rtol": 1e-7, "atol": 1e-22}
    if metric == "inner_product":  # it may cancel
        terms = abs(np.asarray(queries, np.float64)) @ abs(np.asarray(points, np.float64)).T
        size = np.maximum(*(np.take_along_axis(terms, i, axis=1) for i in (order, found[1])))
        slack = {"rtol": 0, "atol": 1e-13 * size}
    assert found[0].shape == expected.shape
    assert np.isclose(found[0], expected, **slack).all()
    assert np.isclose(np.take_along_axis(matrix, found[1], axis=1), expected, **slack).all()
    assert (np.diff(np.sort(found[1]), axis=1) > 0).all(), "a point is given twice"
    assert (np.diff(found[0], axis=1) >= 0).all(), "distances are out of order"
    for row, chosen in zip(matrix, found[1], strict=True):
        for place, point in enumerate(chosen):
            equals = np.flatnonzero(row[:point] == row[point])
            tied = equals[certain_ties(queries, points, equals, point, metric)]
            assert np.isin(tied, chosen[:place]).all(), "a tie went to the higher index"


def certain_ties(queries, points, equals, point, metric):
    """Which of these equal distances no other order of summing could have told apart."""
    if not len(equals):
        return []
    a, b = np.asarray(queries, np.float64), np.asarray(points, np.float64)[[point, *equals]]
    on_a_grid = all(abs(x).max() < 2**16 and (x * 16 % 1 == 0).all() for x in (a, b))
    return (b[1:] == b[0]).all(axis=1) | (on_a_grid and metric != "cosine")
