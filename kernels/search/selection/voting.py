"""Turning neighbours' labels into predictions."""

import numpy as np
from numpy.typing import ArrayLike

from kernels.jit import kernel
from kernels.runtime.arrays import Array, frozen, one_of, refuse_entries
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import run_all, split
from kernels.runtime.reading import as_labels, as_matrix
from kernels.simd.arithmetic import convert, maximum, where
from kernels.simd.memory import (
    load,
    load_some_of_rows,
    matrix_at,
    scratch,
    store,
    store_some,
    zeros,
)
from kernels.simd.squares import transposed

TIE_RULES = ("lowest", "nearest")
_LARGEST_WEIGHT = 1e290  # sums of larger ones could overflow


@kernel
def _elect(
    ballots: Array, weights: Array | None, lowest: bool, tally: Array, winners: Array
) -> None:
    for row in range(len(ballots)):
        for column in range(ballots.shape[1]):
            tally[ballots[row, column]] += 1 if weights is None else weights[row, column]
        leader, most = ballots[row, 0], tally[ballots[row, 0]]
        for column in range(ballots.shape[1]):
            label = ballots[row, column]
            votes, tally[label] = tally[label], 0
            wins = (votes > most) | (lowest & (votes == most) & (label < leader))
            leader, most = label if wins else leader, max(most, votes)
        winners[row] = leader


@kernel
def _elect_in_lanes(ballots: Array, lowest: bool, winners: Array) -> None:
    """For up to eight equal votes: each lane has a row, and compares its labels pair by pair."""
    (count, k), square = ballots.shape, zeros(ballots, 8, 8)
    columns = matrix_at(scratch(ballots, 64), 0, 8, 8)
    for row in range(0, count, 8):
        store(columns, (0, 0), transposed(load_some_of_rows(ballots, (row, 0), k, square)))
        leader = most = zeros(ballots, 1, 8)
        for column in range(k):
            label, votes = load(columns, (column, 0), square), zeros(ballots, 1, 8)
            for other in range(k):
                votes = where(load(columns, (other, 0), square) == label, votes + 1, votes)
            wins = (votes > most) | ((votes == most) & (label < leader) & lowest)
            leader, most = where(wins, label, leader), maximum(most, votes)
        store_some(winners, row, count - row, convert(leader, winners))


def _numbered(labels: Array) -> tuple[Array, Array]:
    """The possible labels in order, and each label's place among them."""
    if labels.dtype.kind in "biu":
        numbers = frozen(labels, np.int64).view(np.uint64)  # negative ones become huge
        if (largest := int(numbers.max())) < labels.size + 256:
            return np.arange(largest + 1).astype(labels.dtype), numbers
    try:
        classes, places = np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise InputError(f"labels must be comparable with one another: {error}") from None
    return classes, frozen(places.reshape(labels.shape), np.uint64)


def checked_weights(weights: ArrayLike, shape: tuple[int, ...]) -> Array:
    """In a row with infinite weights (1 / 0 for an exact match), those alone vote, equally."""
    shares = as_matrix("weights", weights)
    if shares.shape != shape:
        raise InputError(f"weights have shape {shares.shape}, but labels have {shape}")
    refuse_entries("weights", shares, ~(shares >= 0), "be zero or more")
    if (exact := np.isinf(shares)).any():
        shares = np.where(exact.any(axis=1, keepdims=True), exact, shares)
    if shares.max(initial=0) > np.float64(_LARGEST_WEIGHT):
        shares = np.ldexp(shares, -np.frexp(shares.max(axis=1, keepdims=True))[1])
    return frozen(shares, np.float64)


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
    table = as_labels("labels", labels)
    if table.ndim != 2 or table.shape[1] == 0:
        raise InputError(f"labels must have one row of votes per query; got shape {table.shape}")
    shares = None if weights is None else checked_weights(weights, table.shape)
    if not len(table):
        return table[:, 0]
    classes, ballots = _numbered(table)
    winners = np.empty(len(table), np.int64)

    def count(rows: slice) -> None:
        if shares is None and table.shape[1] <= 8:
            _elect_in_lanes(ballots[rows], lowest, winners[rows])
            return
        counted = None if shares is None else shares[rows]
        tally = np.zeros(len(classes), np.int64 if shares is None else np.float64)
        _elect(ballots[rows], counted, lowest, tally, winners[rows])

    run_all(count, split(len(table), 8 * table.shape[1]))
    return classes.take(winners)
