"""Every screen is forced on data built to break its bound, whatever the plan would pick."""

import numpy as np
import pytest
from kernels.search.strategies.quantized.quantized import Lossy

import kernels
from kernels.search import fitting, plan
from kernels.search.data import Space
from kernels.search.deduplicate import Thinned, without_spare_copies
from kernels.search.metrics import NARROW
from kernels.search.schedule import nearest
from kernels.search.strategies.bit_planes import Planes
from kernels.search.strategies.direct import RowByRow
from kernels.search.strategies.interleaved import FewPoints
from kernels.search.strategies.kd_tree import Tree
from kernels.search.strategies.quantized.cells import Cells
from kernels.search.strategies.quantized.quantizers import Coder, SharedGrid
from kernels.search.strategies.tiled import Lossless
from kernels.tiles.microkernels import HAMMING
from tests.kernels import naive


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


def float_screens(points, metric):
    plain = fitting.float_coder(points, metric)
    yield Lossy.of(points, plain)
    if metric.exact_step and plain.width <= NARROW:
        yield Lossless(points, metric, integers=False)
        yield FewPoints(points, metric, integers=False)
        yield Tree.of(points, metric)
    if points.values.dtype == np.float32 and not metric.unit_rows:
        yield Lossy(points, metric, Coder(metric, plain.width))
    for coder in fitting.rounded_coders(plain, points, points, project=True):
        yield Lossy.of(points, coder)
        if metric.power == 2 and isinstance(coder, SharedGrid):
            yield Cells.around(32, points, coder)


def integer_screens(points, metric):
    yield Lossless(points, metric, integers=True)
    yield FewPoints(points, metric, integers=True)
    if metric.integer_step is HAMMING:
        yield Planes.of(points, metric)


def all_screens(points, metric, k, family):
    yield RowByRow(points, metric)
    yield from family(points, metric)
    if (kept := without_spare_copies(points, k)) is not None:
        for inner in family(points.part(kept), metric):
            yield Thinned(points, metric, inner, kept, k)


@pytest.mark.parametrize("attack", ATTACKS)
@pytest.mark.parametrize(
    ("metric", "dtype"),
    [
        ("euclidean", "f4"),
        ("euclidean", "f8"),
        ("manhattan", "f4"),
        ("cosine", "f8"),
        ("cosine", "f4"),
    ],
)
@pytest.mark.parametrize("width", [3, 101])
def test_no_screen_loses_a_neighbour(attack, metric, dtype, width):
    random = np.random.default_rng([list(ATTACKS).index(attack), width])
    rows = ATTACKS[attack](random, low_rank(random, 1100, width)).astype(dtype)
    space, k = Space.of(metric, rows), int(random.choice([1, 3, 40]))
    queries, points = space.rows("queries", rows[:100]), space.rows("points", rows[50:])
    scores, indices = nearest(queries, RowByRow(points, space.metric._replace(rough_add=None)), k)
    for screen in all_screens(points, space.metric, k, float_screens):
        found = nearest(queries, screen, k)
        np.testing.assert_array_equal(found, (scores, indices), type(screen).__name__)
    if not (
        metric == "cosine"
        and attack in ("near ties", "large offset", "far clusters", "one wild column")
    ):
        found = space.metric.report(scores), indices
        naive.assert_neighbours(found, rows[:100], rows[50:], k, metric)


def check_integer_screens(kind, width, distinct, count, k):
    """The names of the screens that were forced."""
    metric, dtype = kind.split()
    random = np.random.default_rng([width, distinct, count, k])
    extremes = random.choice(np.uint8([0, 1, 127, 128, 255]), (distinct + count, width))
    rows = extremes > 127 if dtype == "bool" else extremes.view(dtype)
    queries, points = rows[distinct - 1 : -1], rows[random.integers(0, distinct, 1100)]
    space, forced = Space.of(metric, points), set()
    asked, stored = space.rows("queries", queries), space.rows("points", points)
    for screen in all_screens(stored, space.metric, k, integer_screens):
        with kernels.threads(1 + k % 3):
            scores, indices = nearest(asked, screen, k)
        naive.assert_neighbours((space.metric.report(scores), indices), queries, points, k, metric)
        forced.add(type(screen).__name__)
    return forced


@pytest.mark.parametrize("kind", ["hamming bool", "euclidean u1", "euclidean i1", "manhattan u1"])
@pytest.mark.parametrize("width", [3, 130])
@pytest.mark.parametrize("distinct", [9, 2000])
@pytest.mark.parametrize(("count", "k"), [(1, 1), (5, 32), (61, 3)])
def test_no_integer_screen_loses_a_neighbour(kind, width, distinct, count, k):
    forced = check_integer_screens(kind, width, distinct, count, k)
    assert {"Lossless", "FewPoints"} < forced and ("Planes" in forced) == ("bool" in kind)
    assert "Thinned" in forced or distinct > 9


@pytest.mark.parametrize("screen", [Planes, Thinned, Lossless, FewPoints])
def test_a_screen_that_reverses_ties_is_caught(monkeypatch, screen):
    search = screen.search

    def faulty(*arguments):
        scores, indices = search(*arguments)
        return scores, np.take_along_axis(indices, np.lexsort((-indices, scores)), axis=1)

    monkeypatch.setattr(screen, "search", faulty)
    with pytest.raises(AssertionError, match="not equal"):
        check_integer_screens("hamming bool", 130, 9, 61, 3)


def test_a_large_search_prunes_and_stays_exact():
    random = np.random.default_rng(0)
    rows = np.clip(128 + 20 * low_rank(random, 36_000, 400), 0, 255).astype(np.uint8)
    queries, points = rows[:6000], rows[6000:]
    space = Space.of("euclidean", rows)
    stored = space.rows("points", points.astype(np.float32))
    assert stored.values.dtype == np.uint8
    assert plan.choose_screen(stored, stored, space.metric, 3, 6000).coder.basis is not None
    found = kernels.knn(queries, points, 3)
    with kernels.threads(3):
        np.testing.assert_array_equal(kernels.Index(points).search(queries, 3), found)
    naive.assert_neighbours([part[::300] for part in found], queries[::300], points, 3, "euclidean")
