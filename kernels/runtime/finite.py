"""Refusing NaN and infinity at the speed of memory."""

from collections.abc import Callable

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, refuse_entries
from kernels.runtime.parallel import run_all, split
from kernels.simd.arithmetic import lane_bits, magnitude
from kernels.simd.memory import load_some, prefetch, zeros

LARGEST_FLOAT = {size: float(np.finfo(f"f{size}").max) for size in (4, 8)}


@inline
def all_within(flat: Array, bound: float) -> bool:
    like, wrong = zeros(flat, 1, 32), 0
    for at in range(0, len(flat), 32):
        prefetch(flat, at + 1024)
        prefetch(flat, at + 1024 + 16)
        wrong |= lane_bits(~(magnitude(load_some(flat, at, len(flat) - at, like)) <= bound))
    return not wrong


@inline
def all_finite(flat: Array) -> bool:
    return all_within(flat, np.finfo(flat.dtype).max)


@kernel
def _all_within(flat: Array, bound: float) -> bool:
    return all_within(flat, bound)


def holds_everywhere(test: Callable[[slice], bool], size: int) -> bool:
    """Whether `test` holds on all parts of `range(size)`. It is not run on after a failure."""
    outcomes: list[bool] = []
    run_all(lambda part: outcomes.append(all(outcomes) and test(part)), split(size, 0.25))
    return all(outcomes)


def check_finite(name: str, values: Array, largest: float) -> Array:
    """`values`, a contiguous float array, if no entry is NaN or beyond ±`largest`."""
    flat, bound = values.reshape(-1), min(largest, LARGEST_FLOAT[values.itemsize])
    if not holds_everywhere(lambda part: _all_within(flat[part], bound), flat.size):
        refuse_entries(name, values, ~np.isfinite(values), "hold no NaN or infinity")
        refuse_entries(name, values, abs(values) > bound, f"stay within ±{bound:.3g}")
    return values
