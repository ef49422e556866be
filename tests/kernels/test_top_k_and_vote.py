from collections import Counter

import numpy as np
import pytest

import kernels


@pytest.mark.parametrize("dtype", ["u1", "i4", ">i8", "u8", "f2", "f4", "f8", "?"])
def test_top_k_is_a_stable_sort_cut_short(dtype):
    random = np.random.default_rng(0)
    for rows, columns in [(0, 3), (1, 1), (3, 31), (5, 33), (400, 3000)]:
        matrix = random.integers(0, 256, (rows, columns)).astype(dtype)
        order = np.argsort(matrix, axis=1, kind="stable")
        for k in {1, columns // 3 + 1, columns}:
            values, indices = kernels.top_k(matrix, k)
            np.testing.assert_array_equal(indices, order[:, :k])
            np.testing.assert_array_equal(values, np.take_along_axis(matrix, indices, axis=1))


def test_top_k_at_the_ends_of_the_range():
    assert kernels.top_k([[np.inf, np.inf, -np.inf]], 3)[1].tolist() == [[2, 0, 1]]
    assert kernels.top_k([[2**63 - 1, 2**63 - 2]], 2)[1].tolist() == [[1, 0]]
    with pytest.raises(ValueError, match=r"NaN.*\[0, 70\]"):
        kernels.top_k([[*range(70), np.nan]], 1)
    with pytest.raises(ValueError, match="k=3 is more than the 2 columns"):
        kernels.top_k([[1, 2]], 3)


@pytest.mark.parametrize("classes", [[0, 1, 2], [-5, 3, 10**12], [0.5, 1.5, 2.5], ["a", "b", "cc"]])
@pytest.mark.parametrize("ties", ["lowest", "nearest"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("k", [1, 6, 8, 9])
def test_vote_matches_counting(classes, ties, weighted, k):
    random = np.random.default_rng(0)
    labels = random.choice(classes, (203, k))
    weights = random.integers(0, 3, labels.shape) if weighted else np.ones(labels.shape)
    winners = kernels.vote(labels, weights if weighted else None, ties)
    for row, counts, winner in zip(labels.tolist(), weights, winners, strict=True):
        tally = Counter()
        for label, count in zip(row, counts, strict=True):
            tally[label] += count
        leaders = [label for label in tally if tally[label] == max(tally.values())]
        assert winner == (min(leaders) if ties == "lowest" else leaders[0])


def test_the_two_tie_rules():
    labels = np.array([1, 0])[kernels.knn([[1]], [[0], [3]], 2)[1]]
    assert kernels.vote(labels).tolist() == [0]
    assert kernels.vote(labels, ties="nearest").tolist() == [1]


def test_an_exact_match_outvotes_the_rest():
    assert kernels.vote([["b", "a", "a"]], [[np.inf, 1, 1]]).tolist() == ["b"]
    assert kernels.vote([["a", "b", "b"]], [[np.inf] * 3]).tolist() == ["b"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([1, 2],), "shape"),
        (([[1, 2]], [[1]]), "shape"),
        (([[1, 2]], [[1, -1]]), "zero or more"),
        (([[1, 2]], [[1, np.nan]]), "zero or more"),
        (([[1, np.nan]],), "NaN"),
        ((np.array([[1, "a"]], object),), "comparable"),
        (([[1, 2]], None, "random"), "lowest, nearest"),
    ],
)
def test_bad_votes(arguments, message):
    with pytest.raises(ValueError, match=message):
        kernels.vote(*arguments)


@pytest.mark.parametrize("order", ["random", "sorted", "reversed", "equal", "two values"])
@pytest.mark.parametrize("dtype", ["f4", "u1"])
def test_top_k_in_any_order(order, dtype):
    random = np.random.default_rng(0)
    for columns in (2, 8, 9, 48, 49, 64, 65, 700, 5003):
        matrix = (255.9 * random.random((11, columns))).astype(dtype)
        matrix = {
            "random": matrix,
            "sorted": np.sort(matrix),
            "reversed": np.sort(matrix)[:, ::-1],
            "equal": np.full_like(matrix, 255),
            "two values": np.where(matrix > 9, 255, 0).astype(dtype),
        }[order]
        expected = np.argsort(matrix, axis=1, kind="stable")
        for k in {min(k, columns) for k in (1, 2, 8, 10, 11, 17, 300)}:
            np.testing.assert_array_equal(kernels.top_k(matrix, k)[1], expected[:, :k])


@pytest.mark.parametrize("columns", [5, 100, 5000])
def test_top_k_finds_a_nan_anywhere(columns):
    for column in (0, columns // 2, columns - 1):
        matrix = np.random.default_rng(0).random((9, columns), np.float32)
        matrix[8, column] = np.nan
        with pytest.raises(ValueError, match=rf"\[8, {column}\]"):
            kernels.top_k(matrix, 2)
