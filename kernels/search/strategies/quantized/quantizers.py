"""Quantizers make lossy codes: short forms of a row that only ever *exclude* points.

    z    = clip((row - centre) * gain)           rounded to float32
    y    = z @ basis                             optional: fewer columns
    code = y, or y rounded to integers           on one grid for all rows, or on each row's own

Why that is safe. Let q and p be D apart. Clipping brings no two rows further apart, and the basis
stretches by at most `stretch`. Floating point and a row's own grid move y by at most `rho * |z|`,
where `|z_p| <= |z_q| + gain * D`. A shared grid, `scale` steps to the unit, moves a code by
`error`, which is measured for each row. So

    |code_q - code_p| <= scale * (gain * (stretch + rho) * D + 2 * rho * |z_q|) + error_q + error_p

A point whose code is further than this from the query's, with D the furthest that a neighbour can
be, is no neighbour. All others are rescored exactly.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, recycled_empty, round_up
from kernels.runtime.parallel import run_all, split
from kernels.search.casting import cast
from kernels.search.collectors.collector import Bound
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.simd.arithmetic import convert, magnitude, maximum, minimum, rint, sum_of
from kernels.simd.block import Block
from kernels.simd.memory import load_some, prefetch, store_some, zeros
from kernels.tiles.microkernels import INT16_SQUARES, MicroKernel
from kernels.tiles.panels import BLOCK_BYTES, Words
from kernels.tiles.product import multiply

_LANES = 16
# Gaps stay under 2e15, so the squares of 80 million columns add up to a finite float32.
_FLOAT_CLIP = 1e15
_ROUNDING = 2.0**-23  # two roundings of a float32
# A square that underflows is off by under 1e-38, so 1e14 of them move a root by less than this.
_TINY = 1e-12
# Of a row on its own grid. Rounding WIDEST_BYTES columns adds under 100, so entries fit an int16
# and products an int32.
CODE_LENGTH = 32_000


class Codes(NamedTuple):
    words: Array
    errors: Array  # per row: how far a shared grid moved it
    lengths: Array  # per row: |z|

    def as_words(self, micro_kernel: MicroKernel) -> Words:
        return Words.of(self.words, micro_kernel)


@inline
def clip(block: Block, bound: float) -> Block:
    return minimum(maximum(block, -bound), bound)


@inline
def _powers(block: Block, power: int) -> Block:
    return block * block if power == 2 else magnitude(block)


@inline
def _root(score: float, power: int) -> float:
    return math.sqrt(score) if power == 2 else score


@kernel
def _standardise(
    rows: Rows, centre: Array, gain: float, power: int, z: Array, lengths: Array
) -> None:
    """The arithmetic is in the dtype of `centre`."""
    values, width = rows.values, len(centre)
    for row in range(len(values)):
        scale, total = rows.scales[row] if len(rows.scales) else 1.0, zeros(centre, 1, _LANES)
        for at in range(0, width, _LANES):
            prefetch(values, (row, at + 512))
            x = convert(load_some(values, (row, at), width - at, total), total) * scale
            x = clip((x - load_some(centre, at, width - at, total)) * gain, _FLOAT_CLIP)
            total += _powers(x, power)
            store_some(z, (row, at), width - at, convert(x, z))
        lengths[row] = _root(sum_of(total), power)


@dataclass(frozen=True, eq=False)
class Quantizer:
    """float32 codes. The module's note defines each field."""

    metric: Metric
    width: int
    centre: Array | None = None  # None if the rows are float32, and are taken as z
    gain: float = 1.0  # a power of two
    basis: Array | None = None
    stretch: float = 1.0
    scale: float = 1.0

    @property
    def micro_kernel(self) -> MicroKernel:
        assert self.metric.float32_kernel is not None
        return self.metric.float32_kernel

    @property
    def columns(self) -> int:
        return self.width if self.basis is None else self.basis.shape[1]

    @property
    def rho(self) -> float:
        """z takes two roundings. An entry of y sums `width` products, whose roundings compound to
        under 1.02 times their sum, of at most |z| times the length of a column of the basis."""
        if self.basis is None:
            return _ROUNDING
        return _ROUNDING * (0.51 * self.width + 2) * math.sqrt(self.columns) * self.stretch

    def floats(self, rows: Rows) -> tuple[Array, Array]:
        """y and |z| for each row. The length is only for rounding, so it is 0 where none occurs."""
        if self.centre is None:
            return rows.values, np.zeros(len(rows.values))
        z, lengths = recycled_empty(rows.values.shape, np.float32), np.empty(len(rows.values))
        centre = self.centre.astype(np.result_type(self.centre, rows.values), copy=False)
        _standardise(rows, centre, self.gain, self.metric.power, z, lengths)
        return (z if self.basis is None else multiply(z, self.basis, self.columns)), lengths

    def encode(self, rows: Rows) -> Codes:
        y, lengths = self.floats(rows)
        return Codes(y, np.zeros(len(y)), lengths)

    def encode_all(self, rows: Rows, points: Rows) -> Codes:
        """`encode`, in parallel and a few rows at a time, of rows cast as the points are."""
        count, width = rows.values.shape
        shares = split(count, 2 * width + 30, most=max(1, BLOCK_BYTES // width))
        parts = run_all(
            lambda part: self.encode(cast(rows.part(part), points, self.metric).rows), shares
        )
        if len(parts) == 1:
            return parts[0]
        return Codes(*map(np.concatenate, zip(*parts, strict=True)))

    def bound(self, queries: Codes, point_error: float) -> Bound:
        """The module's inequality, for points whose errors are at most `point_error`."""
        # The score and |z| each take a rounding for every column, and a few more; so does a limit.
        margin = 1 + (self.width + 8) * _ROUNDING
        slope = margin * self.scale * self.gain * (self.stretch + self.rho)
        # D itself is off by 2**-53 for each column of a unit vector; or by squares that vanish,
        # each below 5e-324.
        floor = 1e-10 if self.metric.unit_rows else 1e-150
        rest = self.scale * _TINY + point_error + slope * floor
        own = 2 * self.rho * self.scale * queries.lengths + queries.errors
        return Bound(slope, margin * (own + rest))


@kernel
def _round_to_grid(
    y: Array, shift: Array, scale: float, power: int, out: Array, errors: Array
) -> None:
    width = len(shift)
    for row in range(len(y)):
        total = zeros(y, 1, _LANES)
        for at in range(0, width, _LANES):
            x = load_some(y, (row, at), width - at, total) - load_some(shift, at, width - at, total)
            x = clip(x * scale, 127.0)
            total += _powers(x - rint(x), power)
            store_some(out, (row, at), out.shape[1] - at, convert(convert(rint(x), np.int32), out))
        # This loop's own roundings: 0.2% in a sum of WIDEST_BYTES terms, and two in each x, which
        # is at most 127 and so moves by 1.6e-5.
        errors[row] = 1.01 * _root(sum_of(total), power) + 1e-4 * _root(width, power)


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedGrid(Quantizer):
    """code = round(clip((y - shift) * scale)), in signed bytes. Scores are exact integers."""

    shift: Array

    @property
    def micro_kernel(self) -> MicroKernel:
        assert self.metric.integer_kernel is not None
        return self.metric.integer_kernel

    def encode(self, rows: Rows) -> Codes:
        (y, lengths), errors = self.floats(rows), np.empty(len(rows.values))
        codes = np.empty((len(y), round_up(self.columns, 4)), np.int8)
        _round_to_grid(y, self.shift, self.scale, self.metric.power, codes, errors)
        if self.metric.norm == math.inf:  # the widest error, not their sum
            errors.fill(0.5 + 1e-4)
        return Codes(codes.view(np.int32), errors, lengths)


@kernel
def _round_to_own_grids(z: Array, lengths: Array, out: Array, terms: Array) -> None:
    width, like = z.shape[1], zeros(z, 1, _LANES)
    for row in range(len(z)):
        spacing = np.float32(lengths[row] / CODE_LENGTH if lengths[row] > _TINY / 4 else 0)
        factor, total = 1 / spacing if spacing else 0, zeros(np.int32, 1, _LANES)
        for at in range(0, width, _LANES):
            code = convert(rint(load_some(z, (row, at), width - at, like) * factor), np.int32)
            total += code * code
            store_some(out, (row, at), width + width % 2 - at, convert(code, out))
        terms[row, -2], terms[row, -1] = spacing, np.float64(spacing) * spacing * sum_of(total)


class OwnGrids(Quantizer):
    """int16 on a grid in proportion to each row's length, which needs no fitting to the data.

    Two float32 follow: the grid's spacing, and the squared length of the rounded row.
    """

    @property
    def micro_kernel(self) -> MicroKernel:
        return INT16_SQUARES

    @property
    def rho(self) -> float:
        """Half a step in every column, and two roundings of a number up to CODE_LENGTH."""
        return 0.51 * math.sqrt(self.width) / CODE_LENGTH + self.micro_kernel.error

    def encode(self, rows: Rows) -> Codes:
        z, lengths = self.floats(rows)
        words = np.empty((len(z), (self.width + 1) // 2 + 2), np.int32)
        _round_to_own_grids(z, lengths, words.view(np.int16), words.view(np.float32))
        return Codes(words, np.zeros(len(z)), lengths)
