"""Codes: the form of a row that the tile loop reads.

Bits and bytes are their own codes. Other rows get lossy ones, which only ever *exclude* points:

    z    = clip((row - centre) * gain)           rounded to float32
    y    = z @ basis                             optional: fewer columns
    code = round(clip((y - shift) * scale))      optional: to int8, or int16 of limited range

Why that is safe. Let q and p be D apart. Clipping brings no two rows further apart, and the basis
stretches by at most `stretch`. Float32 rounding moves y by at most `rho * |z|`, where
`|z_p| <= |z_q| + gain * D`. Rounding to integers moves a code by `error`, measured for each row. So

    |code_q - code_p| <= scale * (gain * (stretch + rho) * D + 2 * rho * |z_q|) + error_q + error_p

A point whose code is further than this from the query's, with D the k-th best distance so far,
cannot be a neighbour. All others are rescored exactly.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernels.arrays import Array, frozen, round_up
from kernels.jit import inline, kernel
from kernels.parallel import run_all, split
from kernels.product import multiply
from kernels.search.metrics import Metric, Rows, unit_scale
from kernels.search.panels import BLOCK_BYTES
from kernels.search.steps import HALF_SQUARES, Step
from kernels.simd.arithmetic import convert, magnitude, maximum, minimum, rint, sum_of
from kernels.simd.block import Block
from kernels.simd.memory import load_some, store_some, zeros

_LANES = 16
_FLOAT_CLIP = 1e15  # sums of squares stay finite in float32
_ROUNDING = 2.0**-23  # twice float32's unit roundoff
_TINY = 1e-18  # more than all underflow in float32


class Codes(NamedTuple):
    words: Array
    errors: Array  # per row: how far rounding to integers moved it
    lengths: Array  # per row: |z|

    def part(self, rows: slice | Array) -> "Codes":
        return Codes(*(field[rows] for field in self))


@inline
def _clip(block: Block, bound: float) -> Block:
    return minimum(maximum(block, -bound), bound)


@inline
def _powers(block: Block, power: int) -> Block:
    return block * block if power == 2 else magnitude(block)


@inline
def root(score: float, power: int) -> float:
    return math.sqrt(score) if power == 2 else score


@kernel
def _standardise(
    rows: Rows, centre: Array, gain: float, power: int, z: Array, sizes: Array
) -> None:
    values, width = rows.values, len(centre)
    for row in range(len(values)):
        scale = unit_scale(rows.squared_norms[row]) if len(rows.squared_norms) else 1.0
        total = zeros(np.float64, 1, _LANES)
        for at in range(0, width, _LANES):
            x = convert(load_some(values, (row, at), width - at, total), total) * scale
            x = _clip((x - load_some(centre, at, width - at, total)) * gain, _FLOAT_CLIP)
            total += _powers(x, power)
            store_some(z, (row, at), width - at, convert(x, z))
        sizes[row] = root(sum_of(total), power)


@kernel
def _quantise(
    y: Array, shift: Array, scale: float, top: int, power: int, out: Array, errors: Array
) -> None:
    width = len(shift)
    for row in range(len(y)):
        total = zeros(y, 1, _LANES)
        for at in range(0, width, _LANES):
            x = load_some(y, (row, at), width - at, total) - load_some(shift, at, width - at, total)
            x = _clip(x * scale, top)
            total += _powers(x - rint(x), power)
            store_some(out, (row, at), width - at, convert(convert(rint(x), np.int32), out))
        # The margins cover the float32 arithmetic of this very loop.
        errors[row] = 1.01 * root(sum_of(total), power) + 1e-6 * top * root(width, power)


@dataclass(frozen=True)
class Coder:
    """A lossy code; the module's note defines each field."""

    metric: Metric
    width: int
    centre: Array | None = None  # None if the rows are float32, and are taken as z
    gain: float = 1.0
    basis: Array | None = None
    stretch: float = 1.0
    shift: Array | None = None
    scale: float = 1.0
    top: int = 127  # the largest integer in a code

    @property
    def integers(self) -> np.dtype[Any]:
        return np.dtype(np.int8 if self.top <= 127 else np.int16)

    @property
    def step(self) -> Step:
        integer_step = self.metric.integer_step if self.top <= 127 else HALF_SQUARES
        step = self.metric.float_step if self.shift is None else integer_step
        assert step is not None
        return step

    def floats(self, rows: Rows) -> tuple[Array, Array]:
        """y and |z| for each row. The length is only for rounding, so it is 0 where none occurs."""
        if self.centre is None:
            return rows.values, np.zeros(len(rows.values))
        z, lengths = np.empty(rows.values.shape, np.float32), np.empty(len(rows.values))
        _standardise(rows, self.centre, self.gain, self.metric.power, z, lengths)
        return (z if self.basis is None else multiply(z, self.basis, self.basis.shape[1])), lengths

    def encode(self, rows: Rows) -> Codes:
        y, lengths = self.floats(rows)
        errors = np.zeros(len(y))
        if self.shift is None:
            return Codes(y, errors, lengths)
        columns = round_up(len(self.shift), 4 // self.integers.itemsize)
        codes = np.zeros((len(y), columns), self.integers)
        _quantise(y, self.shift, self.scale, self.top, self.metric.power, codes, errors)
        return Codes(codes.view(np.int32), errors, lengths)

    def encode_all(self, rows: Rows) -> Codes:
        """`encode`, in parallel and a few rows at a time."""
        count, width = rows.values.shape
        shares = split(count, 4 * width + 30, most=max(1, BLOCK_BYTES // width))
        parts = run_all(lambda part: self.encode(rows.part(part)), shares)
        return (
            parts[0] if len(parts) == 1 else Codes(*map(np.concatenate, zip(*parts, strict=True)))
        )

    def bound(self, queries: Codes, point_error: float) -> tuple[float, Array]:
        """`slope` and `slack` such that codes are less than `slope * D + slack[query]` apart."""
        width, rho = self.width, _ROUNDING
        if self.basis is not None:
            rho *= (0.51 * width + 2) * math.sqrt(self.basis.shape[1]) * self.stretch
        margin = 1 + (width + 8) * _ROUNDING  # for the sums in the tile loop and in D itself
        slope = margin * self.scale * self.gain * (self.stretch + rho)
        # D is off by the rounding of unit vectors, or by underflow.
        floor = 1e-10 if self.metric.unit_rows else 1e-150
        rest = self.scale * _TINY + point_error + slope * floor
        return slope, margin * (2 * rho * self.scale * queries.lengths + queries.errors + rest)


def as_words(values: Array) -> Array:
    """Bits or bytes as int32 words. Only bytes that do not fill their last word are copied."""
    if missing := -values.shape[1] * values.itemsize % 4:
        padded = np.zeros((len(values), values.shape[1] + missing), values.dtype)
        padded[:, :-missing] = values
        return padded.view(np.int32)
    return frozen(values.view(np.int32))


def sign_flips(values: Array) -> int:
    """The bits to flip in each word, so that unsigned bytes become signed ones."""
    return -0x7F7F7F80 if values.dtype == np.uint8 else 0


def lossless_codes(values: Array) -> Array:
    return as_words(values) ^ sign_flips(values)
