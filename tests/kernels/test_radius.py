import tracemalloc

import numpy as np
import pytest

import kernels
from kernels.search.collectors import radius as radius_module
from tests.kernels import naive


def assert_same(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def by_definition(queries, points, radius, metric):
    matrix = naive.distances(queries, points, metric)
    order = np.argsort(matrix, axis=1, kind="stable")
    return naive.within((np.take_along_axis(matrix, order, axis=1), order), radius)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "manhattan", "hamming"])
@pytest.mark.parametrize("seed", range(6))
def test_whole_numbers_match_the_definition_at_the_boundary(metric, seed):
    random = np.random.default_rng(seed)
    width, count = random.choice([1, 3, 40]), random.choice([1, 9, 130])
    rows = random.integers(0, 2 if metric == "hamming" else 4, (count + 900, width), np.uint8)
    queries, points = rows[:count], rows[count:]
    edge = naive.distances(queries[:1], points[:1], metric).item()
    for radius in (0, edge, np.nextafter(edge, 0), np.inf):
        with kernels.threads(1 + seed % 3):
            found = kernels.radius_search(queries, points, radius, metric)
        assert_same(found, by_definition(queries, points, radius, metric))
        assert found[0].dtype == (np.int32 if metric == "hamming" else np.float64)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_a_distance_that_knn_gives_is_within_itself_and_no_less(metric):
    rows = np.random.default_rng(0).standard_normal((400, 30), np.float32)
    distances, indices = kernels.knn(rows[:1], rows[1:], 60, metric)
    for count, edge in enumerate(distances[0], 1):
        for radius, expected in ((edge, count), (np.nextafter(edge, 0), count - 1)):
            found = kernels.radius_search(rows[:1], rows[1:], radius, metric)
            assert found[1].tolist() == indices[0, :expected].tolist()


def test_tiny_gaps_and_huge_integers():
    points = np.array([[3e-170], [0], [1e-170], [1]])
    assert kernels.radius_search([[0.0], [1.0]], points, 2e-170)[1].tolist() == [1, 2, 3]
    assert kernels.radius_search([[0.0]], points, 0)[1].tolist() == [1]
    stamps = 2**62 + np.array([[5], [1], [2]])
    assert kernels.radius_search([[2**62]], stamps, 2)[0].tolist() == [1, 2]


def test_no_queries_and_no_neighbours():
    points = np.ones((5, 2))
    assert_same(kernels.radius_search(points[:0], points, 1), ([], [], [0]))
    assert_same(kernels.radius_search(-points[:2], points, 1), ([], [], [0, 0, 0]))
    assert_same(kernels.radius_search(points[:1], points[:0], np.array(1.0)), ([], [], [0, 0]))
    assert_same(kernels.Index(points[:0]).search_radius(points[:1], 1), ([], [], [0, 0]))


def test_an_answer_that_outgrows_its_room_is_whole():
    random = np.random.default_rng(0)
    queries, points = (random.integers(0, 9, (rows, 30), np.uint8) for rows in (700, 2000))
    queries[:600] += 100  # so that the first tasks foresee nothing
    found = kernels.radius_search(queries, points, 25)
    assert len(found[1]) > 2 * radius_module._LEAST_ROOM
    assert_same(found, by_definition(queries, points, 25, "euclidean"))


def test_threads_that_share_the_points_may_find_millions():
    rows = np.random.default_rng(0).random((40_000, 8))
    with kernels.threads(2):
        assert kernels.radius_search(rows[:40], rows, 10**400)[2][-1] == 40 * len(rows)


def test_an_answer_too_large_for_memory_is_refused_before_it_fills_it(monkeypatch):
    monkeypatch.setattr(radius_module, "spare_bytes", lambda: 10**8)
    rows = np.random.default_rng(0).random((100_000, 3), np.float32)
    kernels.radius_search(rows[:500], rows, 0.01)
    tracemalloc.start()
    with pytest.raises(MemoryError, match=r"pairs lie within a radius of 5, .*smaller radius"):
        kernels.radius_search(rows, rows, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**8


@pytest.mark.parametrize("radius", [-1, np.nan, None, "1", True, [1.0]])
def test_a_bad_radius(radius):
    with pytest.raises(kernels.InputError, match="radius must be a number of at least 0"):
        kernels.radius_search([[0]], [[0]], radius)


@pytest.mark.parametrize("count", [1, 200])
def test_a_bad_point_is_found(count):
    rows = np.random.default_rng(0).standard_normal((1003, 37))
    points = np.where(np.arange(1003)[:, None] == 700, np.nan, rows)
    with pytest.raises(kernels.InputError, match=r"NaN.*points\[700, 0\]"):
        kernels.radius_search(rows[:count], points, 0.1)
