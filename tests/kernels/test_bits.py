import pickle

import numpy as np
import pytest

import kernels
from tests.kernels import naive


@pytest.mark.parametrize("seed", range(40))
def test_search_and_distances_match_the_definition(seed):
    random = np.random.default_rng(seed)
    width = random.choice([1, 7, 31, 32, 33, 64, 100, 784, 1024, 1100])
    count, total = random.choice([1, 2, 7, 17, 49, 130]), random.choice([1, 33, 511, 513, 1500])
    density, k = random.choice([0.02, 0.5, 0.97]), int(random.integers(1, min(total, 120) + 1))
    queries, points = (random.random((rows, width)) < density for rows in (count, total))
    packed = kernels.pack_bits(queries), kernels.pack_bits(points)
    with kernels.threads(int(random.integers(1, 5))):
        one_shot = kernels.knn(*packed, k, "hamming")
        indexed = kernels.Index(points, "hamming").search(queries, k)
        matrix = kernels.pairwise_distances(*packed, "hamming")
    for found in (one_shot, indexed):
        naive.assert_neighbours(found, queries, points, k, "hamming")
    np.testing.assert_array_equal(matrix, naive.distances(queries, points, "hamming"))


@pytest.mark.parametrize("width", [1, 7, 63, 64, 65, 784, 4097, 9000])
@pytest.mark.parametrize("rows", [1, 600])
def test_ones_and_zeros_are_the_width_apart(width, rows):
    ones, zeros = np.ones((rows, width), bool), np.zeros((rows, width), bool)
    for queries, points in ((ones, zeros), (zeros, ones)):
        distances, indices = kernels.knn(queries, points, 1, "hamming")
        assert (distances == width).all() and not indices.any()
    assert (kernels.pairwise_distances(ones, zeros, "hamming") == width).all()


@pytest.mark.parametrize("count", [1, 20, 200])
def test_threads_do_not_change_ties(count):
    random = np.random.default_rng(1)
    points = np.tile(random.random((50, 2048)) < 0.5, (1400, 1))
    index = kernels.Index(points, "hamming")
    queries = points[np.arange(count)]
    expected = np.arange(count)[:, None] % 50 + 50 * np.arange(700)
    for threads in (1, 2, 5):
        with kernels.threads(threads):
            np.testing.assert_array_equal(index.search(queries, 700)[1], expected)


def test_packed_bits_are_not_mistaken_for_pixels():
    rows = np.array([[1, 1, 1, 1, 0], [0, 0, 0, 0, 0]], np.uint8)
    bits = kernels.pack_bits(rows)
    assert bits.shape == (2, 5)
    np.testing.assert_array_equal(bits[1:].unpack(), rows[1:])
    assert kernels.knn(bits[0], bits, 2)[0].tolist() == [[0, 2]]
    assert kernels.Index(bits).search([[0.5, 0, 0, 0, 0]], 1)[0].tolist() == [[0.5]]


@pytest.mark.parametrize("total", [40, 700])
def test_an_index_pickles(total):
    points = np.random.default_rng(0).random((total, 70)) < 0.5
    index = pickle.loads(pickle.dumps(kernels.Index(points, "hamming")))
    naive.assert_neighbours(index.search(points[:9], 4), points[:9], points, 4, "hamming")


@pytest.mark.parametrize("value", [2, -1, 0.5, np.nan])
def test_other_values_are_not_bits(value):
    with pytest.raises(ValueError, match=r"be 0 or 1.*\[1, 0\] is"):
        kernels.pack_bits([[0, 1], [value, 1]])


def test_widths_must_agree_even_within_a_word():
    with pytest.raises(ValueError, match=r"7 columns.*have 8"):
        kernels.knn(np.ones((1, 7), bool), np.ones((1, 8), bool), 1, "hamming")


@pytest.mark.parametrize(
    ("words", "width", "message"),
    [
        (np.packbits(np.ones((3, 64), bool), 1), 64, "2 int32 words, not 8 of uint8"),
        (np.zeros((3, 2), np.int32), 65, "3 int32 words"),
        (np.zeros(2, np.int32), 64, "one row per item"),
        (np.zeros((3, 2), np.int32), 64.0, "whole number"),
        (kernels.pack_bits([[0, 0, 0, 1]]).words, 3, "beyond the width"),
    ],
)
def test_words_must_fit_their_width(words, width, message):
    with pytest.raises(kernels.InputError, match=message):
        kernels.Bits(words, width)


def test_only_whole_rows_can_be_selected():
    rows = np.random.default_rng(0).random((6, 40)) < 0.5
    bits = kernels.pack_bits(rows)
    for index in ([4, 0], slice(None, None, -2), rows[:, 0], slice(0)):
        np.testing.assert_array_equal(bits[index].unpack(), rows[index])
    for index in ([[0, 1], [2, 3]], np.ones((6, 2), bool), None, (0, 1)):
        with pytest.raises(IndexError, match="packed bits"):
            bits[index]
