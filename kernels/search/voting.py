"""Turning neighbours' labels into predictions."""

import numpy as np
from numpy.typing import ArrayLike

from kernels.arrays import Array, as_matrix, frozen, one_of, refuse_entries
from kernels.jit import kernel
from kernels.parallel import run_all, split

TIE_RULES = ("lowest", "nearest")


@kernel
def _elect(
    ballots: Array, weights: Array | None, lowest: bool, tally: Array, winners: Array
) -> None:
    """`winners[row]` becomes the column of a ballot for the row's winner."""
    for row in range(len(ballots)):
        for column in range(ballots.shape[1]):
            tally[ballots[row, column]] += 1.0 if weights is None else weights[row, column]
        best, leader, most = 0, ballots[row, 0], tally[ballots[row, 0]]
        for column in range(ballots.shape[1]):
            label = ballots[row, column]
            votes, tally[label] = tally[label], 0.0
            wins = (votes > most) | (lowest & (votes == most) & (label < leader))
            best, leader, most = (column, label, votes) if wins else (best, leader, most)
        winners[row] = best


def _numbered(labels: Array) -> tuple[Array, int]:
    """Labels as small numbers in the same order, and how many numbers there can be."""
    if labels.dtype.kind in "biu" and labels.min() >= 0 and labels.max() < labels.size + 256:
        return labels, int(labels.max()) + 1
    if labels.dtype.kind in "fO":
        refuse_entries("labels", labels, labels != labels, "hold no NaN")
    try:
        classes, numbers = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise ValueError(f"labels must be comparable with one another: {error}") from None
    return numbers.reshape(labels.shape), len(classes)


def finite_weights(weights: Array) -> Array:
    """In a row with infinite weights (1 / 0 for an exact match), those alone vote, equally."""
    exact = np.isinf(weights)
    return np.where(exact.any(axis=1, keepdims=True), exact, weights) if exact.any() else weights


def vote(labels: ArrayLike, weights: ArrayLike | None = None, ties: str = "lowest") -> Array:
    """The most frequent label of each row.

    Parameters
    ----------
    labels : (rows, k) array of any sortable type
        Each query's neighbours' labels, nearest first.
    weights : (rows, k) array, optional
        What each vote counts for. Infinite weights outvote all others.
    ties : "lowest" or "nearest"
        Whether a tie goes to the lowest label or to the one that comes first in the row.
    """
    lowest = one_of("ties", ties, TIE_RULES) == "lowest"
    table = np.asarray(labels)
    if table.ndim != 2 or table.shape[1] == 0:
        raise ValueError(f"labels must have one row of votes per query; got shape {table.shape}")
    shares = None
    if weights is not None:
        shares = as_matrix("weights", weights)
        if shares.shape != table.shape:
            raise ValueError(f"weights have shape {shares.shape}, but labels have {table.shape}")
        refuse_entries("weights", shares, ~(shares >= 0), "be zero or more")
        shares = frozen(finite_weights(shares), np.float64)
    if not len(table):
        return table[:, 0]
    numbers, classes = _numbered(table)
    ballots = frozen(numbers, np.int64).view(np.uint64)
    winners = np.empty(len(table), np.int64)

    def count(rows: slice) -> None:
        counted = None if shares is None else shares[rows]
        _elect(ballots[rows], counted, lowest, np.zeros(classes), winners[rows])

    run_all(count, split(len(table), 8 * table.shape[1]))
    return table[np.arange(len(table)), winners]
