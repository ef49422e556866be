"""Activations, their derivatives, and the two cross-entropy losses."""

import math

import numpy as np

from kernels.arrays import Array
from kernels.jit import helper, inline
from kernels.simd import target
from kernels.simd.arithmetic import (
    lane_bits,
    lowest_bit,
    max_of,
    maximum,
    minimum,
    sum_of,
    where,
)
from kernels.simd.block import Block
from kernels.simd.functions import exp, flush_tiny, log1p, tanh
from kernels.simd.memory import full, load, load_some, shape_of, store, store_some, zero_bytes

ACTIVATIONS = ("sigmoid", "tanh", "relu")
OUTPUTS = ("sigmoid", "softmax")
_SIGMOID, _TANH, _RELU = range(3)

_WIDE = 2 * target.REGISTER_BYTES  # two registers hide the latency of exp's polynomial
_NARROW = 32  # rows are padded to this many bytes
_LANE_NUMBERS = np.arange(8, dtype=np.int32)


@helper
def activate(flat: Array, kind: int) -> None:
    like = zero_bytes(flat, 1, _WIDE)
    for at in range(0, len(flat), shape_of(like)[1]):
        z = load_some(flat, at, len(flat) - at, like)
        if kind == _RELU:
            a = maximum(0.0, z)
        elif kind == _TANH:
            a = tanh(z)
        else:
            a = flush_tiny(1.0 / (1.0 + exp(-z)))
        store_some(flat, at, len(flat) - at, a)


@helper
def times_slope(deltas: Array, activations: Array, kind: int) -> None:
    like = zero_bytes(deltas, 1, _WIDE)
    for at in range(0, len(deltas), shape_of(like)[1]):
        a = load_some(activations, at, len(deltas) - at, like)
        if kind == _RELU:
            slope = where(a > 0.0, 1.0, like)
        elif kind == _TANH:
            slope = 1.0 - a * a
        else:
            slope = a * (1.0 - a)
        delta = load_some(deltas, at, len(deltas) - at, like) * slope
        store_some(deltas, at, len(deltas) - at, flush_tiny(delta))


@inline
def _or_else(block: Block, count: int, filler: float) -> Block:
    """`block` with `filler` in the padding after `count` lanes."""
    return where(load(_LANE_NUMBERS, 0, block) < count, block, filler)


@inline
def _largest(row: Array, count: int) -> float:
    like = zero_bytes(row, 1, _NARROW)
    lanes, tops = shape_of(like)[1], full(like, -np.inf)
    for at in range(0, count, lanes):
        tops = maximum(tops, _or_else(load(row, at, like), count - at, -np.inf))
    return max_of(tops)


@inline
def _first_largest(row: Array, count: int) -> int:
    like, top, first = zero_bytes(row, 1, _NARROW), _largest(row, count), count
    for at in range(0, count, shape_of(like)[1]):
        found = lane_bits(load(row, at, like) == top)
        first = min(first, at + lowest_bit(found) if found else count)
    return min(first, count - 1)  # NaN equals nothing


@inline
def _sigmoid_row(z: Array, count: int, t: Array, weight: float, delta: Array) -> float:
    total = like = zero_bytes(z, 1, _NARROW)
    for at in range(0, count, shape_of(like)[1]):
        logit, wanted = load(z, at, like), load(t, at, like)
        odds_against = exp(-logit)
        p = _or_else(1.0 / (1.0 + odds_against), count - at, 0.0)
        small = flush_tiny(minimum(odds_against, 1.0 / odds_against))
        total += _or_else(maximum(0.0, logit) - wanted * logit + log1p(small), count - at, 0.0)
        store(z, at, p)
        store(delta, at, flush_tiny((p - wanted) * weight))
    return sum_of(total)


@inline
def _softmax_row(z: Array, count: int, t: Array, weight: float, delta: Array) -> float:
    powers = masses = matches = like = zero_bytes(z, 1, _NARROW)
    top = _largest(z, count)
    for at in range(0, count, shape_of(like)[1]):
        shifted, wanted = load(z, at, like) - top, load(t, at, like)
        power = _or_else(exp(shifted), count - at, 0.0)
        powers, masses, matches = powers + power, masses + wanted, matches + wanted * shifted
        store(z, at, power)
    total, mass = sum_of(powers), sum_of(masses)  # the targets need not sum to 1
    for at in range(0, count, shape_of(like)[1]):
        p = load(z, at, like) / total
        store(z, at, p)
        store(delta, at, flush_tiny((p * mass - load(t, at, like)) * weight))
    return mass * math.log(total) - sum_of(matches)


@helper
def score_rows(
    logits: Array,
    count: int,
    softmax: bool,
    targets: Array,
    weights: Array,
    deltas: Array,
    out: Array,
) -> None:
    """Turn logits into probabilities, and fill in each row's deltas.

    `out[row]` becomes its weighted loss, and its weight if it is right. A row is right if its
    first largest *probability* has a largest target: saturated sigmoids tie where logits do not.
    """
    for row in range(len(logits)):
        z, t, weight = logits[row], targets[row], weights[row]
        if softmax:
            out[row, 0] = weight * _softmax_row(z, count, t, weight, deltas[row])
        else:
            out[row, 0] = weight * _sigmoid_row(z, count, t, weight, deltas[row])
    for row in range(len(logits)):
        t, answer = targets[row], np.uint64(_first_largest(logits[row], count))
        out[row, 1] = weights[row] * (t[answer] == _largest(t, count))
