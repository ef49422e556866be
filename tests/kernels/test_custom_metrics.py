import numpy as np
import pytest

import kernels
from kernels.jit import inline
from kernels.search.metrics import METRICS, Metric


@inline
def first_gap(a, i, b, j):
    return abs(a.values[i, 0] - b.values[j, 0])


@inline
def relative_gap(a, i, b, j):
    return first_gap(a, i, b, j) / (a.values[i, 0] + b.values[j, 0])


@pytest.fixture(autouse=True)
def metrics(monkeypatch):
    monkeypatch.setitem(METRICS, "first", Metric(first_gap))
    monkeypatch.setitem(METRICS, "relative", Metric(relative_gap))


@pytest.mark.parametrize("dtype", [float, int, np.uint8])
def test_its_arithmetic_is_in_floats(dtype):
    queries, points = np.array([[1, 1]], dtype), np.array([[200, 0], [2, 0]], dtype)
    assert kernels.pairwise_distances(queries, points, "first").tolist() == [[199, 1]]
    assert kernels.Index(points, "first").search(queries, 2)[0].tolist() == [[1, 199]]


def test_integers_that_floats_would_round_are_refused():
    with pytest.raises(kernels.InputError, match="beyond 2"):
        kernels.knn([[2**60]], [[2**60 + 1]], 1, "first")


@pytest.mark.parametrize("k", [1, 3])
def test_nan_is_an_error(k):
    with pytest.raises(kernels.InputError, match="metric gave NaN"):
        kernels.knn([[0.0]], [[1.0], [2.0], [0.0]], k, "relative")
    with pytest.raises(kernels.InputError, match="metric gave NaN"):
        kernels.pairwise_distances([[0.0]], [[0.0]], "relative")


SCRIPT = """
import kernels
from kernels.jit import inline
from kernels.search.metrics import METRICS, Metric
from settings import WEIGHT

@inline
def mine(a, i, b, j):
    return WEIGHT * abs(a.values[i, 0] - b.values[j, 0]) + {}

METRICS["mine"] = Metric(mine)
print(kernels.pairwise_distances([[0.5]], [[1.5]], "mine").item())
"""


def test_an_edit_anywhere_takes_effect(python, tmp_path):
    for weight, offset in ((1, 0), (1, 10), (200, 10)):
        (tmp_path / "settings.py").write_text(f"WEIGHT = {weight}")
        (tmp_path / "mine.py").write_text(SCRIPT.format(offset))
        assert float(python("-B", tmp_path / "mine.py").stdout) == weight + offset
