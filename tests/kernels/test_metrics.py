"""The metrics' names, their edges, and packed bits as other libraries hold them."""

import pickle

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import kernels
from kernels.search.metrics import ALIASES

assert_equal = np.testing.assert_array_equal
BITS = np.random.default_rng(0).random((40, 21)) < 0.1


@pytest.mark.parametrize(("alias", "name"), ALIASES.items())
def test_other_names_work_everywhere(alias, name):
    expected, index = kernels.knn(BITS, BITS, 3, name), kernels.Index(BITS, alias)
    assert_equal(kernels.knn(BITS, BITS, 3, alias), expected)
    assert_equal(pickle.loads(pickle.dumps(index)).search(BITS, 3), expected)
    assert_equal(kernels.top_k(kernels.pairwise_distances(BITS, metric=alias), 3), expected)
    assert_equal(kernels.radius_search(BITS, BITS, 0, alias)[1], index.search_radius(BITS, 0)[1])
    assert index.metric == name and kernels.explain(BITS, index, 3, alias).strategy


@pytest.mark.parametrize("metric", ["jaccard", "chebyshev"])
def test_as_scipy_defines_them(metric):
    assert not BITS.any(axis=1).all(), "there should be an empty row"
    assert_equal(kernels.pairwise_distances(BITS, metric=metric), cdist(BITS, BITS, metric))


def test_counts_are_no_bits():
    with pytest.raises(kernels.InputError, match="queries must be 0 or 1"):
        kernels.knn([[0, 2]], [[1, 1]], 1, "jaccard")


def test_the_longest_point_beats_the_most_alike():
    points = [[1.0, 0], [3, 3], [-9, 0], [3, -1]]
    distances, indices = kernels.knn([[2, 0]], points, 4, "inner_product")
    assert distances.tolist() == [[-6, -6, -2, 18]] and indices.tolist() == [[1, 3, 0, 2]]
    assert kernels.radius_search([[2, 0]], points, -6, "inner_product")[1].tolist() == [1, 3]
    assert kernels.knn_self(points, 1, "inner_product")[1].tolist() == [[1], [3], [0], [1]]


@pytest.mark.parametrize("metric", ["chebyshev", "inner_product"])
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf, 1e200])
@pytest.mark.parametrize(("count", "width"), [(1, 3), (1, 70), (200, 70)])
def test_no_fault_hides_behind_later_columns(metric, fault, count, width):
    rows = np.random.default_rng(0).random((300, width))
    queries, rows[250, 1] = rows[:count] * (np.arange(width) != 1), fault
    with pytest.raises(kernels.InputError, match=r"points\[250, 1\]"):
        kernels.knn(queries, rows, 1, metric)
    with pytest.raises(kernels.InputError, match=r"b\[250, 1\]"):
        kernels.pairwise_distances(queries, rows, metric)


def test_the_widest_gap_between_huge_integers():
    points = np.array([[5, 0], [4, 4]]) + 2**62
    assert_equal(kernels.knn([[2**62] * 2], points, 2, "chebyshev"), ([[4, 5]], [[1, 0]]))


@pytest.mark.parametrize("width", [1, 8, 21, 32, 64, 100])
@pytest.mark.parametrize("holder", [np.asarray, np.asfortranarray, np.ndarray.tolist])
def test_bits_from_packed_bytes(width, holder):
    rows = np.random.default_rng(width).random((9, width)) < 0.5
    packed = holder(np.packbits(rows, axis=1))
    assert_equal(kernels.Bits.from_packed(packed, width).words, kernels.pack_bits(rows).words)
    assert_equal(kernels.Bits.from_packed(packed).unpack(), np.unpackbits(np.uint8(packed), axis=1))


@pytest.mark.parametrize(
    ("packed", "width", "message"),
    [
        (np.ones((2, 3), np.uint8), 21, "beyond the width of 21"),
        (np.ones((2, 3), np.uint8), 25, "rows of 4 bytes, not 3"),
        (np.ones((2, 3), np.uint64), None, "not uint64"),
        (np.ones((2, 3), bool), None, "pack_bits"),
        ([[256]], None, "uint8"),
        (np.ones(3, np.uint8), None, "one row per item"),
    ],
)
def test_what_is_not_packed_bits_is_refused(packed, width, message):
    with pytest.raises(kernels.InputError, match=message):
        kernels.Bits.from_packed(packed, width)
