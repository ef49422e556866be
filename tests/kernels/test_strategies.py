"""Every strategy is forced, with every collector, on data built to break its bound."""

from dataclasses import replace

import numpy as np
import pytest

import kernels
from kernels.jit import inline
from kernels.search import planner
from kernels.search.arguments import posed
from kernels.search.collectors import collector, top_k
from kernels.search.collectors.matrix import collect_matrix
from kernels.search.costs import Request
from kernels.search.data import Space
from kernels.search.metrics import METRICS
from kernels.search.strategies.quantized.products import RoundedProducts
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.simd.arithmetic import convert
from kernels.simd.memory import load, spread
from kernels.tiles import product_bounds
from kernels.tiles.microkernels import MicroKernel
from tests.kernels import naive

assert_equal = np.testing.assert_array_equal


def low_rank(random, rows, width):
    mixing = random.standard_normal((5, width))
    return random.standard_normal((rows, 5)) @ mixing + 0.05 * random.standard_normal((rows, width))


def near_ties(random, x):
    return x[random.integers(0, 12, len(x))] * (1 + 1e-7 * random.integers(-3, 4, x.shape))


def outliers(random, x):
    return x * 10.0 ** random.choice([0, 0, 0, 0, 0, 3, 25], (len(x), 1))


ATTACKS = {
    "plain": lambda random, x: x,
    "near ties": near_ties,
    "duplicates": lambda random, x: x[random.integers(0, 40, len(x))],
    "lattice": lambda random, x: np.round(x / 3) + 0.5,
    "large offset": lambda random, x: x + 1e6,
    "far clusters": lambda random, x: x + 1e5 * random.integers(0, 3, (len(x), 1)),
    "outliers": outliers,
    "one wild column": lambda random, x: x * np.r_[1e8, np.ones(x.shape[1] - 1)],
    "tiny": lambda random, x: x * 1e-30,
    "huge": lambda random, x: x * 1e30,
    "bytes": lambda random, x: np.clip(128 + 30 * x, 0, 255).round(),
}


def strategies_for(points, metric):
    """With the exhaustive one first."""
    space = Space.of(metric, points)
    request = Request.of(1, space.rows("points", points).values, space.metric, 1)
    able = {strategy for _, strategy in planner.ranked(request)}
    return [name for name, strategy in planner.STRATEGIES.items() if strategy in able]


def check_every_strategy(random, queries, points, metric, k):
    """All answers follow, bit for bit, from one full ranking, which is returned."""
    ranking = kernels.knn(queries, points, len(points), metric, strategy="exhaustive")
    radius = float(ranking[0][0, k - 1])  # some pair is right on the boundary
    mask = random.random(len(points)) < random.choice([0.1, 0.5, 0.95])
    allowed = [part[mask[ranking[1]]].reshape(len(queries), -1) for part in ranking]
    for strategy in strategies_for(points, metric):
        index = kernels.Index(points[:700], metric, strategy=strategy)
        index.add(points[700:])
        with kernels.threads(int(random.integers(1, 4))):
            checks = [
                (kernels.knn(queries, points, k, metric, strategy=strategy), first(ranking, k)),
                (index.search(queries, k), first(ranking, k)),
                (index.search(queries, k, mask), first(allowed, k)),
                (index.search_radius(queries, radius), naive.within(ranking, radius)),
                (index.search_radius(queries, radius, mask), naive.within(allowed, radius)),
            ]
        for number, (found, expected) in enumerate(checks):
            for ours, theirs in zip(found, expected, strict=True):
                assert_equal(ours, theirs, f"{strategy}, check {number}")
    return ranking


def first(ranking, k):
    return ranking[0][:, :k], ranking[1][:, :k]


def check_attack(attack, metric, dtype, width):
    random = np.random.default_rng([list(ATTACKS).index(attack), width])
    rows = ATTACKS[attack](random, low_rank(random, 1100, width)).astype(dtype)
    queries, points, k = rows[:100], rows[50:], int(random.choice([1, 3, 40]))
    ranking = check_every_strategy(random, queries, points, metric, k)
    cancels = "near ties", "large offset", "far clusters", "one wild column"  # in the reference
    if metric != "cosine" or attack not in cancels:
        naive.assert_neighbours(first(ranking, k), queries, points, k, metric)


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(
    "kind",
    [
        "euclidean f4",
        "euclidean f8",
        "manhattan f4",
        "chebyshev f4",
        "cosine f8",
        "cosine f4",
        "inner_product f4",
        "inner_product f8",
    ],
)
@pytest.mark.parametrize("width", [3, 101])
def test_no_strategy_loses_a_neighbour(attack, kind, width):
    check_attack(attack, *kind.split(), width)


def check_integers(kind, width, distinct, count, k):
    metric, dtype = kind.split()
    random = np.random.default_rng([width, distinct, count, k])
    extremes = random.choice(np.uint8([0, 1, 127, 128, 255]), (distinct + count, width))
    rows = extremes > 127 if dtype == "bool" else extremes.view(dtype)
    queries, points = rows[distinct - 1 : -1], rows[random.integers(0, distinct, 1100)]
    ranking = check_every_strategy(random, queries, points, metric, k)
    naive.assert_neighbours(ranking, queries, points, len(points), metric)


@pytest.mark.parametrize(
    "kind",
    [
        "hamming bool",
        "euclidean u1",
        "euclidean i1",
        "manhattan u1",
        "jaccard bool",
        "chebyshev u1",
        "chebyshev i1",
        "inner_product u1",
    ],
)
@pytest.mark.parametrize("width", [3, 130])
@pytest.mark.parametrize("distinct", [9, 2000])
@pytest.mark.parametrize(("count", "k"), [(1, 1), (5, 32), (61, 3)])
def test_no_strategy_loses_a_neighbour_among_integers(kind, width, distinct, count, k):
    check_integers(kind, width, distinct, count, k)


@pytest.mark.parametrize("kind", ["hamming bool", "euclidean u1", "euclidean f4"])
@pytest.mark.parametrize("width", [3, 130])
def test_no_strategy_loses_a_copy(monkeypatch, kind, width):
    monkeypatch.setattr(planner, "_WORTH_DEDUPLICATING", 0)
    if kind.endswith("f4"):
        check_attack("duplicates", *kind.split(), width)
    else:
        check_integers(kind, width, 9, 61, 32)


@pytest.mark.parametrize("dtype", ["u1", "i1", "f4"])
@pytest.mark.parametrize("width", [3, 60])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "inner_product"])
def test_queries_that_the_dtype_of_the_points_cannot_hold(dtype, width, metric):
    random = np.random.default_rng(width)
    points = (60 + 10 * low_rank(random, 1000, width)).clip(0, 127).astype(dtype)
    queries = points[:50] + random.choice([1e-9, 0.5, 1, 400], (50, 1)) * random.random((50, width))
    ranking = check_every_strategy(random, queries, points, metric, 5)
    naive.assert_neighbours(first(ranking, 5), queries, points, 5, metric)


@pytest.mark.parametrize("sizes", [(-1, 1), (-45, -15), (15, 45), (-148, 148)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_inner_products_of_rows_of_any_length_and_sign(sizes, dtype):
    random = np.random.default_rng(1)
    rows = low_rank(random, 1100, 37) * 10 ** random.uniform(*sizes, (1100, 1))
    rows[::97] = 0
    queries, points = rows[:100], rows[50:].clip(-1e38, 1e38).astype(dtype)
    for asked, stored in ((queries, points), (-abs(queries), abs(points))):
        ranking = check_every_strategy(random, asked, stored, "inner_product", 4)
        naive.assert_neighbours(first(ranking, 4), asked, stored, 4, "inner_product")


@pytest.mark.parametrize("shares", [(0, 0.05), (0.03, 0.03), (0, 1)])
def test_jaccard_distances_of_rows_with_any_number_of_ones(shares):
    random = np.random.default_rng(2)
    rows = random.random((4100, 90)) < random.uniform(*shares, (4100, 1))
    ranking = check_every_strategy(random, rows[:40], rows[20:], "jaccard", 7)
    naive.assert_neighbours(ranking, rows[:40], rows[20:], 4080, "jaccard")
    everything = kernels.radius_search(
        rows[:40], rows[20:], 1.5, "jaccard", strategy="sorted_planes"
    )
    assert_equal(everything[1], ranking[1].ravel())


def test_a_product_bound_without_its_margin_is_caught(monkeypatch):
    def without_errors(self, rows):
        codes = encode(self, rows)
        codes.words[:, product_bounds.ERROR - product_bounds.TRAILER] = 0
        return codes

    encode = RoundedProducts.encode
    monkeypatch.setattr(RoundedProducts, "encode", without_errors)
    with pytest.raises(AssertionError, match="check"):
        check_attack("near ties", "inner_product", "f4", 101)


def test_no_queries():
    points = np.random.default_rng(0).random((3000, 60))
    for strategy in strategies_for(points, "euclidean"):
        assert kernels.knn(points[:0], points, 3, strategy=strategy)[1].shape == (0, 3)


def test_the_tests_above_reach_every_cpu_strategy():
    kinds = [(3, "f4", "euclidean"), (101, "f4", "euclidean"), (130, "bool", "hamming")]
    kinds += [(3, "f4", "inner_product"), (130, "bool", "jaccard")]
    reached = {n for w, dtype, m in kinds for n in strategies_for(np.ones((1100, w), dtype), m)}
    assert reached == planner.STRATEGIES.keys() - {"cuda"}


def test_reversed_ties_are_caught(monkeypatch):
    def reversed_ties(self, scores, rows):
        merge(self, scores, np.take_along_axis(rows, np.lexsort((-rows, scores)), axis=1))

    merge = top_k.TopK.merge
    monkeypatch.setattr(top_k.TopK, "merge", reversed_ties)
    with pytest.raises(AssertionError, match="interleaved"):
        check_integers("hamming bool", 130, 9, 61, 3)


def test_a_bound_that_is_too_tight_is_caught(monkeypatch):
    def without_slack(self, codes, error):
        return collector.Bound(bound(self, codes, error).slope, np.zeros(len(codes.words)))

    bound = Quantizer.bound
    monkeypatch.setattr(Quantizer, "bound", without_slack)
    with pytest.raises(AssertionError, match="check"):
        check_attack("near ties", "euclidean", "f4", 101)


@pytest.mark.parametrize("kind", ["euclidean f4 3", "euclidean f4 50", "hamming bool 70"])
def test_every_strategy_fills_a_matrix(kind):
    metric, dtype, width = kind.split()
    rows = np.random.default_rng(0).random((330, int(width)))
    rows = rows > 0.5 if dtype == "bool" else rows.astype(dtype)
    for strategy in strategies_for(rows, metric):
        asked, (segment,), _ = posed(rows[:30], rows[30:], metric, strategy)
        out = collect_matrix(asked, segment.source(asked, 0, None), np.zeros((30, 300)))
        np.testing.assert_allclose(out, naive.distances(rows[:30], rows[30:], metric), rtol=1e-13)


@inline
def two_words_at_a_time(total, codes, terms, row, panel, own, ahead):
    for word in range(0, codes.shape[1], 2):
        a = load(panel, (word, 0), total) - spread(codes, (row, word), total)
        b = load(panel, (word + 1, 0), total) - spread(codes, (row, word + 1), total)
        total = total + convert(a * a + b * b, total)
    return total


def test_a_micro_kernel_of_another_shape_needs_no_other_change(monkeypatch):
    own = MicroKernel("float32", two_words_at_a_time, np.float32, np.float32, rows=3, depth=2)
    monkeypatch.setitem(METRICS, "own", replace(METRICS["euclidean"], float32_kernel=own))
    rows = np.random.default_rng(0).standard_normal((1500, 31), np.float32)
    found = kernels.knn(rows[:100], rows, 4, "own", strategy="float32")
    naive.assert_neighbours(found, rows[:100], rows, 4, "euclidean")


@pytest.mark.parametrize(
    ("strategy", "message"),
    [("kd_tree", "needs up to 24 columns"), ("bit_planes", "needs rows of"), ("tree", "one of")],
)
def test_a_strategy_that_cannot_do_it_is_refused(strategy, message):
    rows = np.full((9, 30), 0.5)
    with pytest.raises(kernels.InputError, match=message):
        kernels.knn(rows, rows, 1, strategy=strategy)
    with pytest.raises(kernels.InputError, match=message):
        kernels.Index(rows, strategy=strategy)


def test_explain_tells_what_is_then_built(monkeypatch):
    random, scanned = np.random.default_rng(0), set()
    for strategy in set(planner.STRATEGIES.values()):

        def scan(self, *arguments, scan=strategy.scan):
            scanned.add((self.name, len(self)))
            return scan(self, *arguments)

        monkeypatch.setattr(strategy, "scan", scan)
    told = set()
    for batch, count, width in ((1, 5000, 40), (3000, 20_000, 2), (2000, 9000, 70)):
        queries, points = (random.random((rows, width), np.float32) for rows in (batch, count))
        explanation = kernels.explain(queries, points, 3)
        scanned.clear()
        kernels.knn(queries, points, 3)
        assert {name for name, rows in scanned if rows == count} == {explanation.strategy}
        assert f"strategy: {explanation.strategy}" in str(explanation)
        assert len(explanation.estimates) > 2
        told.add(explanation.strategy)
    assert len(told) == 3


def test_points_searched_in_themselves_are_planned_like_any_others():
    """A probe that found itself in the sample would make the shortest code look perfect."""
    random = np.random.default_rng(0)
    rows = random.standard_normal((40_000, 100), np.float32) / np.arange(4, 104, dtype=np.float32)
    rows = rows @ random.standard_normal((100, 300), np.float32)
    points, others = np.split(rows, 2)
    own, foreign = (kernels.explain(queries, points, 3) for queries in (points, others))
    assert 0.7 < own.estimates["pca"] / foreign.estimates["pca"] < 1.4


def test_a_large_search_prunes_and_stays_exact():
    random = np.random.default_rng(0)
    rows = np.clip(128 + 20 * low_rank(random, 36_000, 400), 0, 255).astype(np.uint8)
    queries, points = rows[:6000], rows[6000:]
    assert "principal components" in str(kernels.explain(queries, points.astype(np.float32), 3))
    found = kernels.knn(queries, points, 3)
    with kernels.threads(3):
        assert_equal(kernels.Index(points).search(queries, 3), found)
    naive.assert_neighbours([part[::300] for part in found], queries[::300], points, 3, "euclidean")


def test_few_points_fill_any_part_of_their_last_strip():
    queries, points = np.split(np.random.default_rng(0).standard_normal((90, 7), np.float32), [19])
    for count in range(1, len(points)):
        found = kernels.knn(queries, points[:count], min(count, 2), strategy="few_points")[1]
        matrix = naive.distances(queries, points[:count], "euclidean")
        assert np.array_equal(found, matrix.argsort(axis=1)[:, :2])
