"""Definitions written as plainly as possible. They share no code with the product."""

import numpy as np


def distances(a, b, metric):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    if metric == "cosine":
        norms = [np.sqrt((x * x).sum(axis=1, keepdims=True)) for x in (a, b)]
        units = [x / np.where(norm, norm, 1) for x, norm in zip((a, b), norms, strict=True)]
        blank = (norms[0] == 0) | (norms[1].T == 0)
        return np.where(blank, 1.0, distances(*units, "sqeuclidean") / 2)
    if metric == "euclidean":
        return np.sqrt(distances(a, b, "sqeuclidean"))
    power = 2 if metric == "sqeuclidean" else 1
    return np.array([(abs(row - b) ** power).sum(axis=1) for row in a]).reshape(len(a), len(b))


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
    np.testing.assert_allclose(found[0], expected, **slack)
    np.testing.assert_allclose(np.take_along_axis(matrix, found[1], axis=1), expected, **slack)
    assert (np.diff(found[1], axis=1)[np.diff(found[0] ** 2, axis=1) == 0] != 0).all()
