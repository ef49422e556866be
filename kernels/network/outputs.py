"""The output layer: probabilities, the two cross-entropy losses, and accuracy.

A row's softmax is one long chain of dependent steps, so blocks hold several rows side by side.
"""

import numpy as np

from kernels.jit import helper, inline
from kernels.runtime.arrays import Array
from kernels.simd.arithmetic import convert, maximum, minimum, row_maxima, row_sums, where
from kernels.simd.block import Block
from kernels.simd.functions import exp, flush_tiny, log, log1p
from kernels.simd.memory import (
    full,
    load,
    load_rows,
    matrix_at,
    scratch,
    shape_of,
    spread,
    store,
    zero_bytes,
)

OUTPUTS = ("sigmoid", "softmax")

_ROWS, _BYTES = 4, 32  # rows are padded to a multiple of this size
_LANE_NUMBERS = np.arange(8, dtype=np.int32)
_SPILL = _ROWS * 8


@inline
def _or_else(block: Block, count: int, filler: float) -> Block:
    """`block` with `filler` in the padding after `count` lanes."""
    return where(load(_LANE_NUMBERS, 0, block) < count, block, filler)


@inline
def _largest(matrix: Array, row: int, count: int) -> Block:
    tops = full(zero_bytes(matrix, _ROWS, _BYTES), -np.inf)
    for at in range(0, count, shape_of(tops)[1]):
        tops = maximum(tops, _or_else(load_rows(matrix, (row, at), tops), count - at, -np.inf))
    return row_maxima(tops)


@inline
def _softmax(z: Array, row: int, count: int, top: Block) -> Block:
    """Turn logits into probabilities, and return what their powers summed to."""
    powers = full(top, 0)
    for at in range(0, count, shape_of(top)[1]):
        power = _or_else(exp(load_rows(z, (row, at), top) - top), count - at, 0.0)
        powers += power
        store(z, (row, at), power)
    total = row_sums(powers)
    for at in range(0, count, shape_of(top)[1]):
        store(z, (row, at), load_rows(z, (row, at), top) / total)
    return total


@helper
def to_probabilities(z: Array, count: int, softmax: bool) -> None:
    like = zero_bytes(z, _ROWS, _BYTES)
    for row in range(0, len(z), _ROWS):
        if softmax:
            _softmax(z, row, count, _largest(z, row, count))
            continue
        for at in range(0, count, shape_of(like)[1]):
            store(z, (row, at), 1.0 / (1.0 + exp(-load_rows(z, (row, at), like))))


@inline
def _sigmoid_loss(z: Array, row: int, count: int, t: Array, weight: Block, deltas: Array) -> Block:
    total = full(weight, 0)
    for at in range(0, count, shape_of(total)[1]):
        logit, wanted = load_rows(z, (row, at), total), load_rows(t, (row, at), total)
        odds_against = exp(-logit)
        p = _or_else(1.0 / (1.0 + odds_against), count - at, 0.0)
        small = flush_tiny(minimum(odds_against, 1.0 / odds_against))
        total += _or_else(maximum(0.0, logit) - wanted * logit + log1p(small), count - at, 0.0)
        store(z, (row, at), p)
        store(deltas, (row, at), flush_tiny((p - wanted) * weight))
    return row_sums(total)


@inline
def _softmax_loss(z: Array, row: int, count: int, t: Array, weight: Block, deltas: Array) -> Block:
    top = _largest(z, row, count)
    masses = matches = full(top, 0)
    for at in range(0, count, shape_of(top)[1]):
        wanted = load_rows(t, (row, at), top)
        masses, matches = masses + wanted, matches + wanted * (load_rows(z, (row, at), top) - top)
    total, mass = _softmax(z, row, count, top), row_sums(masses)  # targets need not sum to 1
    for at in range(0, count, shape_of(top)[1]):
        gap = load_rows(z, (row, at), top) * mass - load_rows(t, (row, at), top)
        store(deltas, (row, at), flush_tiny(gap * weight))
    return mass * log(total) - row_sums(matches)


@inline
def _are_right(p: Array, row: int, count: int, t: Array) -> Block:
    """1 if a row's first largest *probability* has a largest target, else 0.

    Saturated sigmoids tie where their logits do not.
    """
    top, top_target = _largest(p, row, count), _largest(t, row, count)
    first = first_right = full(top, -np.inf)  # as negated columns
    for at in range(0, count, shape_of(top)[1]):
        columns = convert(-at - load(_LANE_NUMBERS, 0, top), top)
        found = where(load_rows(p, (row, at), top) == top, columns, -np.inf)
        right = where(load_rows(t, (row, at), top) == top_target, found, -np.inf)
        first, first_right = maximum(first, found), maximum(first_right, right)
    return where(row_maxima(first) == row_maxima(first_right), 1.0, full(top, 0))


@inline
def _weigh(spilled: Array, weights: Array, out: Array) -> None:
    for row in range(min(_ROWS, len(out))):
        out[row] = weights[row] * spilled[row, 0]


@helper
def score_rows(
    z: Array, count: int, softmax: bool, targets: Array, weights: Array, deltas: Array, out: Array
) -> None:
    """Turn logits into probabilities, and fill in each row's deltas.

    `out[row]` becomes its weighted loss, and its weight if it is right.
    """
    like, spilled = zero_bytes(z, _ROWS, _BYTES), matrix_at(scratch(z, _SPILL), 0, _ROWS, 8)
    for row in range(0, len(z), _ROWS):
        weight = spread(weights, row, like)
        if softmax:
            store(spilled, (0, 0), _softmax_loss(z, row, count, targets, weight, deltas))
        else:
            store(spilled, (0, 0), _sigmoid_loss(z, row, count, targets, weight, deltas))
        _weigh(spilled, weights[row:], out[row:, 0])
    for row in range(0, len(z), _ROWS):
        store(spilled, (0, 0), _are_right(z, row, count, targets))
        _weigh(spilled, weights[row:], out[row:, 1])
