"""The hidden layers' activations, and their derivatives."""

from kernels.jit import helper
from kernels.runtime.arrays import Array
from kernels.simd import target
from kernels.simd.arithmetic import (
    maximum,
    where,
)
from kernels.simd.functions import exp, flush_tiny, tanh
from kernels.simd.memory import load_some, shape_of, store_some, zero_bytes

ACTIVATIONS = ("sigmoid", "tanh", "relu")
_SIGMOID, _TANH, _RELU = range(3)

_WIDE = 2 * target.REGISTER_BYTES  # two registers hide the latency of exp's polynomial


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
