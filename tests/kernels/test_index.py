"""Masks, adding, and preparing once."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import kernels
from kernels.search import planner
from tests.kernels import naive

assert_equal = np.testing.assert_array_equal


@pytest.mark.parametrize("apart", [False, True])
@pytest.mark.parametrize("kind", ["euclidean f4 40", "manhattan u1 3", "hamming bool 70"])
@pytest.mark.parametrize("count", [1, 300])
def test_a_mask_that_hides_the_nearest_points(monkeypatch, apart, kind, count):
    """Any limit that was learnt from the hidden points would exclude all the others."""
    monkeypatch.setattr(planner, "is_quicker_apart", lambda *_: apart)
    (metric, dtype, width), random = kind.split(), np.random.default_rng(count)
    rows = random.random((9000, int(width)))
    mask = random.random(9000) < 0.02
    rows[~mask] /= 20
    points = rows > 0.5 if dtype == "bool" else (255 * rows).astype(dtype)
    queries, allowed, index = points[~mask][:count], points[mask], kernels.Index(points, metric)
    for k in (1, 7, len(allowed)):
        distances, indices = index.search(queries, k, mask)
        assert mask[indices].all()
        found = distances, mask.cumsum()[indices] - 1
        naive.assert_neighbours([part[:9] for part in found], queries[:9], allowed, k, metric)
        assert_equal(found, kernels.knn(queries, allowed, k, metric))


def test_a_mask_picks_among_copies():
    random = np.random.default_rng(0)
    points = random.standard_normal((5, 40), np.float32)[np.arange(9000) % 5]
    mask = np.arange(9000) > 4000
    indices = kernels.Index(points).search(points[:200], 3, mask)[1]
    assert_equal(indices, 4001 + (np.arange(200)[:, None] - 1) % 5 + [0, 5, 10])


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ([True, False, False], "k=2 is more than the 1 points that the mask allows"),
        ([True, True], r"one bool for each of the 3 points; got bool of shape \(2,\)"),
        ([0, 1, 2], "got int"),
        ({0, 1}, "one bool for each point; got a set"),
        ([[True, True, True]], r"shape \(1, 3\)"),
    ],
)
def test_a_bad_mask(mask, message):
    with pytest.raises(kernels.InputError, match=message):
        kernels.Index([[0], [1], [2]]).search([[0]], 2, mask)


def test_a_mask_of_any_layout_and_one_that_allows_nothing():
    index = kernels.Index([[0], [1], [2]])
    for mask in (np.array([True, True, False])[::-1], np.uint8([0, 255, 2]).view(bool)):
        assert index.search([[0]], 2, mask)[1].tolist() == [[1, 2]]
    assert index.search_radius([[0]], 9, [False] * 3)[2].tolist() == [0, 0]


@pytest.mark.parametrize("kind", ["euclidean f4 30", "cosine f8 5", "hamming bool 70"])
@pytest.mark.parametrize("seed", range(3))
def test_an_index_that_grows_answers_as_a_fresh_one(kind, seed):
    (metric, dtype, width), random = kind.split(), np.random.default_rng(seed)
    rows = random.random((12_000, int(width)))[random.integers(0, 12_000, 12_000)]
    rows = rows > 0.5 if dtype == "bool" else rows.astype(dtype)
    index = kernels.Index(rows[: seed * 500], metric)
    while len(index) < len(rows):
        index.add(rows[len(index) :][: random.choice([0, 1, 7, 300, 5000])])
        if len(index) and random.random() < 0.6:
            queries, k = rows[-random.choice([1, 60]) :], min(len(index), random.choice([1, 20]))
            expected = kernels.knn(queries, rows[: len(index)], k, metric)
            assert_equal(index.search(queries, k), expected)
    copy = pickle.loads(pickle.dumps(index))
    assert copy.shape == rows.shape
    assert_equal(copy.search(rows[:9], 5), kernels.knn(rows[:9], rows, 5, metric))


@pytest.mark.parametrize("searching", [False, True])
def test_added_rows_of_any_dtype_lose_nothing(searching):
    parts = [np.array([[True]]), np.uint8([[200]]), np.int8([[-3]]), np.float32([[0.1]]), [[0.1]]]
    index, values = kernels.Index(np.empty((0, 1), bool), "manhattan"), []
    for part in [*parts, [[2**40 + 1]]]:
        index.add(part)
        values.append(abs(float(np.asarray(part).item())))
        if searching:
            assert index.search([[0]], len(index))[0][0].tolist() == sorted(values)
    for kept in (pickle.loads(pickle.dumps(index)), index):
        assert kept.search([[0]], len(index))[0][0].tolist() == sorted(values)


def test_added_rows_are_copied():
    index, buffer = kernels.Index(np.empty((0, 1))), np.empty((1, 1))
    for buffer[0, 0] in (0.5, 1.5, 2.5):
        index.add(buffer)
    assert index.search([[0]], 3)[0].tolist() == [[0.5, 1.5, 2.5]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([[1, 2, 3]], "3 columns, but"),
        ([[0, 0], [np.nan, 0]], "NaN"),
        ([1, 2], "row"),
    ],
)
def test_an_add_that_fails_adds_nothing(rows, message):
    index = kernels.Index([[5.5, 5]])
    with pytest.raises(kernels.InputError, match=message):
        index.add(rows)
    index.add([[1, 1]])
    assert len(index) == 2 and index.search([[0, 0]], 2)[1].tolist() == [[1, 0]]


def test_rows_that_a_forced_strategy_cannot_take_are_not_added():
    index = kernels.Index(np.ones((9, 64), np.uint8), strategy="tiled")
    with pytest.raises(kernels.InputError, match=r"needs bits, bytes.*searched as float64"):
        index.add(np.full((1, 64), 0.5))
    assert len(index) == 9 and index.search(np.ones((1, 64)), 1)[1] == 0


def test_an_index_in_place_of_points():
    index = kernels.Index([[1.5]], "cosine")
    with pytest.raises(kernels.InputError, match="call its search"):
        kernels.knn([[0]], index, 1)
    with pytest.raises(kernels.InputError, match="for this index, must be one of cosine"):
        kernels.explain([[0]], index, 1, "manhattan")


def test_an_empty_index_has_no_neighbours():
    index = pickle.loads(pickle.dumps(kernels.Index(np.empty((0, 3)))))
    with pytest.raises(kernels.InputError, match="more than the 0 points"):
        index.search([[0, 0, 0]], 1)


def test_threads_add_and_search_at_once():
    index = kernels.Index(np.empty((0, 2)))

    def work(number):
        rows = number + np.random.default_rng(number).random((300, 2)) / 2
        index.add(rows)
        distances, indices = index.search(rows, 1)
        assert not distances.any() and (np.diff(indices[:, 0]) == 1).all()
        return indices[0, 0]

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(work, range(40))) == list(range(0, 12_000, 300))


@pytest.fixture
def prepared(monkeypatch):
    """The number of points in each segment that an index prepares."""
    sizes, plan = [], planner.for_an_index

    def counting(points, *arguments):
        sizes.append(len(points.values))
        return plan(points, *arguments)

    monkeypatch.setattr(planner, "for_an_index", counting)
    return sizes


@pytest.mark.parametrize(("searching", "most"), [(False, 4), (True, 6)])
def test_each_point_is_prepared_only_a_few_times(prepared, searching, most):
    rows = np.random.default_rng(0).random((50_000, 8), np.float32)
    index = kernels.Index(rows[:0])
    for part in np.split(rows, 250):
        index.add(part)
        if searching:
            index.search(part[:1], 1)
    assert len(rows) / 2 < sum(prepared) < most * len(rows) and len(index._segments) <= 8


def test_a_search_of_an_index_neither_plans_nor_copies(monkeypatch):
    points = np.random.default_rng(0).integers(0, 256, (100_000, 130), np.uint8)
    index, batches = kernels.Index(points), [(1, 1), (5, 17), (100, 3)]
    monkeypatch.delattr(planner, "choose")
    for count, k in batches:
        index.search(points[:count], k)
    tracemalloc.start()
    for count, k in batches:
        index.search(points[:count], k)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < points.nbytes / 10
