"""A search guesses limits, checks rows on the way and skips planning. None of it may show."""

import numpy as np
import pytest

import kernels
from kernels.search.collectors import top_k
from kernels.search.costs import Request
from kernels.search.metrics import METRICS
from kernels.search.rows import Rows
from kernels.search.selection.ordering import SHORT, SPARE, put_in_order
from kernels.search.strategies import seeds
from kernels.search.strategies.quantized.trial import Trial
from kernels.search.strategies.strategy import Problem
from tests.kernels import naive
from tests.kernels.test_strategies import ATTACKS, first, low_rank, strategies_for

assert_equal = np.testing.assert_array_equal


@pytest.mark.parametrize(
    "kind", ["tiled u1 40", "tiled bool 70", "tiled f8 12", "int8 f4 40", "float32 f4 40"]
)
@pytest.mark.parametrize("k", [5, 70])
def test_a_limit_that_was_guessed_too_low_is_found_out(monkeypatch, kind, k):
    def counted(self, metric, count, *rest):
        sizes.append(count)
        make(self, metric, count, *rest)

    (strategy, dtype, width), sizes, make = kind.split(), [], top_k.TopK.__init__
    rows = np.random.default_rng(k).integers(0, 2 if dtype == "bool" else 9, (1000 * k, int(width)))
    rows = (np.sin(rows) if dtype.startswith("f") else rows).astype(dtype)
    expected = kernels.knn(rows[:60], rows[60:], k, strategy="exhaustive")
    monkeypatch.setattr(seeds, "_likely_most", lambda k, share: 1)
    monkeypatch.setattr(top_k.TopK, "__init__", counted)
    with kernels.threads(1):
        assert_equal(kernels.knn(rows[:60], rows[60:], k, strategy=strategy), expected)
    assert 0 < sizes[-1] < 60 or sizes[-2:] == [60, 60], "no query was searched again"


@pytest.mark.parametrize("kind", ["euclidean f4", "euclidean f8", "inner_product f8", "cosine f4"])
@pytest.mark.parametrize("side", ["queries", "points"])
@pytest.mark.parametrize("shape", [(3, 9, 5), (5, 2000, 70), (2000, 40, 70), (2000, 40, 3)])
def test_every_strategy_names_a_faulty_entry_by_its_place(kind, side, shape):
    (metric, dtype), (batch, count, width) = kind.split(), shape
    rows = low_rank(np.random.default_rng(0), batch + count, width).astype(dtype)
    for strategy in [None, *strategies_for(rows[batch:], metric)]:
        for fault in [np.nan, -np.inf, 1e200][: 2 + (dtype == "f8")]:
            given = {"queries": rows[:batch].copy(), "points": rows[batch:].copy()}
            row = len(given[side]) - 2
            given[side][row, -1] = fault
            with pytest.raises(kernels.InputError, match=rf"{side}\[{row}, {width - 1}\]"):
                kernels.knn(**given, k=2, metric=metric, strategy=strategy)


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(
    "kind", ["euclidean f4", "manhattan f8", "cosine f4", "cosine f8", "inner_product f8"]
)
def test_a_tiny_search_gives_what_a_planned_one_does(attack, kind):
    (metric, dtype), random = kind.split(), np.random.default_rng(0)
    for width, k in ((3, 1), (30, 4), (3, 50)):
        rows = ATTACKS[attack](random, low_rank(random, 53, width)).astype(dtype)
        queries, points = rows[:5], rows[3:]
        assert "too small" in str(kernels.explain(queries, points, k, metric))
        expected = first(kernels.knn(queries, points, 50, metric, strategy="exhaustive"), k)
        assert_equal(kernels.knn(queries, points, k, metric), expected)
        assert_equal(kernels.Index(points, metric).search(queries, k), expected)


@pytest.mark.parametrize("kind", ["hamming bool", "jaccard bool", "euclidean u1", "chebyshev i1"])
def test_a_tiny_search_of_integers_keeps_ties_in_order(kind):
    metric, dtype = kind.split()
    rows = np.random.default_rng(0).choice([0, 0, 1, 255], (60, 5)).astype(dtype)
    naive.assert_neighbours(kernels.knn(rows[:4], rows, 9, metric), rows[:4], rows, 9, metric)


def test_a_tiny_search_tells_apart_gaps_whose_squares_underflow():
    distances, indices = kernels.knn([[0.0]], [[3e-200], [1e-200], [2e-200]], 2)
    assert indices.tolist() == [[1, 2]] and distances.tolist() == [[1e-200, 2e-200]]


@pytest.mark.parametrize("count", [2, 7, SHORT, SHORT + 1, 300])
def test_pairs_that_float32_cannot_tell_apart_are_sorted(count):
    random = np.random.default_rng(count)
    values = random.choice([-1e300, -1.0, -0.0, 0.0, 1e-300, 1.0, 1e300], count + SPARE)
    values *= 1 + 2e-16 * random.integers(0, 3, len(values))
    indices = random.permutation(len(values))
    expected = sorted(zip(values[:count], indices, strict=False))
    kernels.jit.kernel(lambda v, i, n: put_in_order(v, i, n, 0, n))(values, indices, count)
    assert list(zip(values[:count], indices, strict=False)) == expected


def test_fewer_queries_fit_fewer_components():
    def most_components(batch):
        request = Request.of(batch, points, METRICS["euclidean"], 3)
        problem = Problem(request, Rows(points), Rows(points), is_forced=False, findings={})
        return max(Trial(problem).projected_widths, default=0)

    points = (np.random.default_rng(0).normal(size=(4000, 600)) / np.arange(1, 601)).astype("f4")
    assert most_components(10) < most_components(1000) < most_components(100_000)
