import pickle
import tracemalloc

import numpy as np
import pytest

import kernels
from tests.kernels import naive

METRICS = ["euclidean", "sqeuclidean", "manhattan", "cosine", "chebyshev", "inner_product"]
DTYPES = ["uint8", "int8", "float32", "float64"]


def random_rows(random, shape, dtype):
    if dtype.startswith("float"):
        return random.standard_normal(shape).astype(dtype)
    return random.integers(0, 256, shape).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("metric", METRICS)
def test_search_and_distances_match_the_definition(metric, dtype):
    random = np.random.default_rng([METRICS.index(metric), DTYPES.index(dtype)])
    for _ in range(8):
        width, total = random.choice([2, 3, 15, 17, 64, 131]), random.choice([1, 5, 33, 700])
        queries = random_rows(random, (random.choice([0, 1, 5, 7, 100]), width), dtype)
        points, k = random_rows(random, (total, width), dtype), int(random.integers(total) + 1)
        points[random.integers(total)] = 0
        with kernels.threads(int(random.integers(1, 5))):
            found = kernels.knn(queries, points, k, metric)
            indexed = kernels.Index(points, metric).search(queries, k)
            matrix = kernels.pairwise_distances(queries, points, metric)
        naive.assert_neighbours(found, queries, points, k, metric)
        np.testing.assert_array_equal(indexed, found)
        expected = naive.distances(queries, points, metric)
        np.testing.assert_allclose(
            matrix, expected, rtol=1e-12, atol=1e-13 if metric == "inner_product" else 1e-15
        )


@pytest.mark.parametrize("dtype", [*DTYPES, "bool"])
@pytest.mark.parametrize("threads", [1, 3])
def test_equal_rows_come_in_index_order(dtype, threads):
    rows = np.full((1000, 9), 1.5).astype(dtype)
    with kernels.threads(threads):
        assert (kernels.knn(rows, rows, 3)[1] == [0, 1, 2]).all()


def test_a_smaller_k_is_a_prefix():
    points = [[1], [-1], [1], [-1]]
    assert kernels.knn([[0]], points, 2)[1].tolist() == [[0, 1]]
    assert kernels.knn([[0]], points, 4)[1].tolist() == [[0, 1, 2, 3]]


def test_floats_do_not_cancel():
    distances, indices = kernels.knn(np.float32([[10000]]), np.float32([[10001], [10000]]), 2)
    assert indices.tolist() == [[1, 0]] and distances.tolist() == [[0, 1]]
    points = (1000 + np.random.default_rng(0).random((30, 64))).astype(np.float32)
    whole = kernels.knn(points, points, 3)
    assert (whole[1][:, 0] == range(30)).all() and not whole[0][:, 0].any()
    for batch in (1, 19, 20):
        parts = [kernels.knn(points[at : at + batch], points, 3) for at in range(0, 30, batch)]
        np.testing.assert_array_equal(np.concatenate(parts, axis=1), whole)


@pytest.mark.parametrize("count", [1, 60])
@pytest.mark.parametrize(
    ("points", "winner", "score"),
    [
        ([[16]], 0, 256),
        ([[255] * 783 + [1], [255] * 783 + [0]], 1, 50_914_575),
        ([[255] * 33_025], 0, 2_147_450_625),
        ([[255] * 40_000], 0, 2_601_000_000),
    ],
)
def test_bytes_are_integer_exact(points, winner, score, count):
    points = np.array(points, np.uint8)
    queries = np.zeros((count, points.shape[1]), np.uint8)
    distances, indices = kernels.knn(queries, points, 1, "sqeuclidean")
    assert (indices == winner).all() and (distances == score).all()
    assert (kernels.pairwise_distances(queries, points, "sqeuclidean")[:, winner] == score).all()


def test_equal_angles_tie_exactly():
    points = np.uint8([[3, 21], [1, 7], [7, 49], [5, 35]])
    distances, indices = kernels.knn(np.uint8([[2, 3]]), points, 4, "cosine")
    assert indices.tolist() == [[0, 1, 2, 3]] and len(set(distances[0])) == 1
    among_floats = kernels.knn([[2, 3], [0.5, 0.5]], points, 4, "cosine")
    np.testing.assert_array_equal(np.array(among_floats)[:, :1], (distances, indices))


def test_cosine_refuses_rows_whose_squares_underflow():
    with pytest.raises(ValueError, match=r"lengths.*queries\[1, 0\]"):
        kernels.knn([[0, 0], [1e-170, 0]], [[0, 1.5]], 1, "cosine")


def test_an_index_of_one_panel_gives_its_points_back():
    index = pickle.loads(pickle.dumps(kernels.Index(np.ones((10, 5)))))
    assert index.search([[1, 1, 1, 1, 0.5]], 1)[0] == 0.5


@pytest.mark.parametrize("point_dtype", ["uint8", "float32"])
def test_byte_queries_get_no_float_copy(point_dtype):
    random = np.random.default_rng(0)
    queries = random_rows(random, (20_000, 784), "uint8")
    points = random_rows(random, (500, 784), point_dtype)
    with kernels.threads(2):
        kernels.knn(queries, points, 3)
        tracemalloc.start()
        kernels.knn(queries, points, 3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < queries.nbytes


@pytest.mark.parametrize("lone", [lambda x: x[::-1], lambda x: np.broadcast_to(x[0], x.shape)])
def test_a_lone_row_may_have_any_stride(lone):
    rows = np.random.default_rng(0).random((51, 40))
    queries, point = rows[:50], rows[50:]
    naive.assert_neighbours(kernels.knn(queries, lone(point), 1), queries, point, 1, "euclidean")
    expected = naive.distances(queries[:2], point, "euclidean")
    np.testing.assert_allclose(kernels.pairwise_distances(queries[:2], lone(point)), expected)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "disguise",
    [
        lambda x: np.repeat(x, 2, axis=1)[:, ::2],
        np.asfortranarray,
        lambda x: read_only(x.copy()),
        lambda x: x.astype(">f8"),
        lambda x: x.astype(np.float16),
        lambda x: x.astype(np.int64),
        np.ndarray.tolist,
    ],
)
@pytest.mark.parametrize("lowest", [0, -100])
def test_any_layout_gives_the_same(disguise, lowest):
    values = np.random.default_rng(0).integers(lowest, 200, (150, 9))
    queries, points = np.split(values.astype(np.float64), [50])
    found = kernels.knn(disguise(queries), disguise(points), 5)
    naive.assert_neighbours(found, values[:50], values[50:], 5, "euclidean")


@pytest.mark.parametrize("query_dtype", ["float64", "int8"])
def test_byte_points_with_other_queries(query_dtype):
    random = np.random.default_rng(0)
    points = random_rows(random, (200, 10), "uint8")
    queries = (100 * random.standard_normal((60, 10))).astype(query_dtype)
    for found in (kernels.knn(queries, points, 3), kernels.Index(points).search(queries, 3)):
        naive.assert_neighbours(found, queries, points, 3, "euclidean")


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_an_index_outlives_its_points(dtype, tmp_path):
    points = random_rows(np.random.default_rng(0), (300, 10), dtype)
    queries, expected = points[:60].copy(), kernels.knn(points[:60], points, 3)
    np.save(tmp_path / "points.npy", points)
    index = kernels.Index(points)
    points[:] = 0
    mapped = kernels.Index(np.load(tmp_path / "points.npy", mmap_mode="r"))
    for kept in (index, mapped, pickle.loads(pickle.dumps(index))):
        np.testing.assert_array_equal(kept.search(queries, 3), expected)


def test_leaving_each_row_out():
    points = np.random.default_rng(0).integers(0, 3, (90, 2))
    matrix = naive.distances(points, points, "manhattan") + np.diag([np.inf] * 90)
    indices = kernels.knn_self(points, 4, "manhattan")[1]
    np.testing.assert_array_equal(indices, np.argsort(matrix, axis=1, kind="stable")[:, :4])
    with pytest.raises(ValueError, match="89 other points"):
        kernels.knn_self(points, 90)


@pytest.mark.parametrize(
    ("queries", "points", "k", "message"),
    [
        ([[0]], [[0]], 0, "at least 1, not 0"),
        ([[0]], [[0]], 1.0, "whole number"),
        ([[0]], [[0], [1]], 3, "k=3 is more than the 2 points"),
        ([[0]], np.empty((0, 1)), 1, r"shape \(0, 1\)"),
        ([[0, 0]], [[0]], 1, "2 columns, but points have 1"),
        ([[0, np.nan]], [[0, 0]], 1, r"queries\[0, 1\] is nan"),
        ([[0]], np.float32([[0], [-np.inf]]), 1, r"points\[1, 0\] is -inf"),
        ([[0]], [[1e200]], 1, "within"),
        ([0], [[0]], 1, r"shape \(1,\)"),
        ([["a"]], [[0]], 1, "real numbers"),
        ([[1j]], [[0]], 1, "real numbers"),
    ],
)
def test_bad_input(queries, points, k, message):
    with pytest.raises(ValueError, match=message):
        kernels.knn(queries, points, k)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("count", [1, 200])
@pytest.mark.parametrize(("bad", "message"), [(np.nan, "NaN"), (np.inf, "NaN"), (2e150, "within")])
def test_a_bad_point_is_found_anywhere(metric, count, bad, message):
    rows = np.random.default_rng(0).standard_normal((1003, 37))
    for row, column in ((0, 0), (500, 36), (1002, 5)):
        points = rows.copy()
        points[row, column] = bad
        with pytest.raises(ValueError, match=rf"{message}.*points\[{row}, {column}\]"):
            kernels.knn(rows[:count], points, 3, metric)
        with pytest.raises(ValueError, match=rf"b\[{row}, {column}\]"):
            kernels.pairwise_distances(rows[:count], points, metric)


def test_repeated_points_are_searched_once_and_ties_kept():
    random = np.random.default_rng(0)
    points = random.standard_normal((7, 40), np.float32)[random.integers(0, 7, 9000)]
    queries, index = random.standard_normal((300, 40), np.float32), kernels.Index(points)
    assert "7 distinct points" in str(kernels.explain(queries, index, 17))
    whole = np.ones((2, 40))  # of another type than the index expects
    np.testing.assert_array_equal(index.search(whole, 3), kernels.knn(whole, points, 3))
    for k in (1, 16, 17, 2000):
        found = kernels.knn(queries, points, k)
        np.testing.assert_array_equal(index.search(queries, k), found)
        order = np.argsort(naive.distances(queries[:9], points, "euclidean"), 1, kind="stable")
        np.testing.assert_array_equal(found[1][:9], order[:, :k])


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("direction", [1, -1])
def test_threads_share_sorted_points_among_few_queries(dtype, direction):
    random = np.random.default_rng(0)
    points = np.linspace(0, 200, 50_001)[::direction, None] + 50 * random.random((50_001, 30))
    points, queries = points.astype(dtype), (9 * random.random((20, 30))).astype(dtype)
    for k in (1, 700):
        with kernels.threads(3):
            found = kernels.knn(queries, points, k)
        naive.assert_neighbours(found, queries, points, k, "euclidean")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize("count", [1, 32, 33, 256, 257, 2049, 5000])
def test_trees_of_every_depth_keep_ties_in_order(metric, count):
    random = np.random.default_rng(count)
    queries, points = (random.integers(0, 9, (rows, 3), np.uint8) for rows in (40, count))
    for k in {1, min(5, count), count // 2 + 1}:
        found = kernels.knn(queries, points, k, metric, strategy="kd_tree")
        naive.assert_neighbours(found, queries, points, k, metric)


def overwrite_one_row(path):
    with path.open("r+b") as file:
        file.seek(4000)
        file.write(bytes(40))


@pytest.mark.parametrize(
    "change",
    [
        lambda path: np.save(path, np.load(path)[::-1]),
        lambda path: np.save(path, np.load(path)[:3]),
        overwrite_one_row,
    ],
)
def test_an_index_refuses_once_its_file_has_changed(tmp_path, change):
    points, path = random_rows(np.random.default_rng(0), (3000, 10), "float32"), tmp_path / "a.npy"
    np.save(path, points)
    index = kernels.Index(np.load(path, mmap_mode="r")[5:])
    assert index.search(points[5:6], 1)[1] == 0
    change(path)
    huge = np.full((1, 10), 2**60)  # all points would be read anew for it
    for use in (lambda: index.search(huge, 1), lambda: index.add(huge), index.__reduce__):
        with pytest.raises(kernels.InputError, match=r"a\.npy has changed"):
            use()


def test_an_index_outlives_a_file_that_is_replaced_whole(tmp_path):
    points = random_rows(np.random.default_rng(0), (300, 10), "float32")
    np.save(tmp_path / "a.npy", points)
    np.save(tmp_path / "b.npy", points[::-1])
    index = kernels.Index(np.load(tmp_path / "a.npy", mmap_mode="r"))
    (tmp_path / "b.npy").replace(tmp_path / "a.npy")
    assert (index.search(points, 1)[1][:, 0] == range(300)).all()
