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

Encoding reads every entry, so it also refuses NaN and the like, which then need no pass of their own.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import CACHE_LINE, Array, frozen, recycled_empty, round_up
from kernels.runtime.parallel import run_all, split
from kernels.search.casting import cast
from kernels.search.collectors.collector import Bound
from kernels.search.data import LARGEST, check_rows
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.simd import target
from kernels.simd.arithmetic import (
    convert,
    larger_size,
    largest_size_of,
    magnitude,
    maximum,
    minimum,
    rint,
    sum_of,
)
from kernels.simd.block import Block
from kernels.simd.memory import item_bytes, load_some, prefetch, store, store_some, zeros
from kernels.tiles.microkernels import INT16_SQUARES, LARGEST_CODE, MicroKernel
from kernels.tiles.panels import BLOCK_BYTES, Words
from kernels.tiles.product import multiply

_LANES, _AHEAD_BYTES = 32 if target.AVX512 else 16, 4096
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


@inline
def _entries(rows: Rows, row: int, at: int, like: Block) -> Block:
    width = rows.values.shape[1]
    for line in range(0, _LANES, CACHE_LINE // item_bytes(rows.values)):
        prefetch(rows.values, (row, at + line + _AHEAD_BYTES // item_bytes(rows.values)))
    return convert(load_some(rows.values, (row, at), width - at, like), like)


@kernel
def _standardise(
    rows: Rows, centre: Array, gain: float, power: int, z: Array, lengths: Array
) -> bool:
    """The arithmetic is in the dtype of `centre`. False tells of an entry that is out of range."""
    width, like = len(centre), zeros(centre, 1, _LANES)
    widest = like
    for row in range(len(z)):
        scale, total = rows.scales[row] if len(rows.scales) else 1.0, like
        for at in range(0, width, _LANES):
            x = _entries(rows, row, at, like)
            widest = larger_size(widest, magnitude(x))
            x = clip((x * scale - load_some(centre, at, width - at, like)) * gain, _FLOAT_CLIP)
            total += _powers(x, power)
            store_some(z, (row, at), width - at, convert(x, z))
        lengths[row] = _root(sum_of(total), power)
    return largest_size_of(widest) <= LARGEST


def _for_arithmetic(centre: Array, rows: Rows) -> Array:
    return centre.astype(np.result_type(centre, rows.values), copy=False)


@dataclass(frozen=True, eq=False)
class Quantizer:
    """float32 codes. The module's note defines each field."""

    metric: Metric
    width: int
    centre: Array | None = None  # None if the rows are float32, and are taken as z
    gain: float = 1.0  # a power of two
    basis: Array | None = None  # padded, as y then is
    components: int = 0  # its columns
    stretch: float = 1.0
    scale: float = 1.0

    @property
    def micro_kernel(self) -> MicroKernel:
        assert self.metric.float32_kernel is not None
        return self.metric.float32_kernel

    @property
    def columns(self) -> int:
        return self.components or self.width

    @property
    def rho(self) -> float:
        """z takes two roundings. An entry of y sums `width` products, whose roundings compound to
        under 1.02 times their sum, of at most |z| times the length of a column of the basis."""
        if self.basis is None:
            return _ROUNDING
        return _ROUNDING * (0.51 * self.width + 2) * math.sqrt(self.columns) * self.stretch

    @property
    def worst_error(self) -> float:
        """Of any row's code."""
        return 0.0

    def floats(self, rows: Rows) -> tuple[Array, Array]:
        """y and |z| for each row. The length is only for rounding, so it is 0 where none occurs."""
        if self.centre is None:
            return rows.values, np.zeros(len(rows.values))
        z, lengths = recycled_empty(rows.values.shape, np.float32), np.empty(len(rows.values))
        centre = _for_arithmetic(self.centre, rows)
        if not _standardise(rows, centre, self.gain, self.metric.power, z, lengths):
            check_rows("rows", rows)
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


@inline
def _grid_error(total: float, width: int, power: int) -> float:
    """With the roundings of its own: 0.2% in a sum of WIDEST_BYTES terms, and three in each entry,
    which is at most 127 and so moves by 2.3e-5."""
    return 1.01 * _root(total, power) + 1e-4 * _root(width, power)


@kernel
def _round_to_grid(
    rows: Rows, origin: Array, scale: float, most: float, power: int, out: Array, errors: Array
) -> bool:
    """As `_standardise`, in the dtype of `origin`. Each row of `out` spills zeros into the next."""
    width, like = len(origin), zeros(origin, 1, _LANES)
    widest = like
    for row in range(len(errors)):
        own, total = rows.scales[row] if len(rows.scales) else 1.0, zeros(np.float32, 1, _LANES)
        for at in range(0, width, _LANES):
            x = _entries(rows, row, at, like)
            widest = larger_size(widest, magnitude(x))
            gaps = (x * own - load_some(origin, at, width - at, like)) * scale
            steps = clip(convert(gaps, total), most)
            total += _powers(steps - rint(steps), power)
            store(out, (row, at), convert(convert(rint(steps), np.int32), out))
        errors[row] = _grid_error(sum_of(total), width, power)
    return largest_size_of(widest) <= LARGEST


def largest_code(metric: Metric) -> int:
    return LARGEST_CODE if metric.code_kernel else 127


@dataclass(frozen=True, eq=False, kw_only=True)
class SharedGrid(Quantizer):
    """code = round(clip((y - origin) * scale)), in signed bytes. Scores are exact integers.

    Without a basis, rows go straight to the grid, and `origin` is in their own units.
    """

    origin: Array

    @property
    def micro_kernel(self) -> MicroKernel:
        return self.metric.byte_code_kernel

    @property
    def worst_error(self) -> float:
        """Half a step in every column, and more than `_grid_error` adds."""
        return 0.51 * self.columns ** (1 / self.metric.norm)

    def encode(self, rows: Rows) -> Codes:
        count, width = len(rows.values), round_up(self.columns, 4)
        lengths, errors, scale = np.zeros(count), np.empty(count), self.scale * self.gain
        if self.basis is not None:
            y, lengths = self.floats(rows)
            rows, scale = Rows(frozen(y[:, : self.columns])), self.scale
        codes = recycled_empty((count + _LANES // 4, width), np.int8)
        grid = _for_arithmetic(self.origin, rows), scale, float(largest_code(self.metric))
        if not _round_to_grid(rows, *grid, self.metric.power, codes, errors):
            check_rows("rows", rows)
        if self.metric.norm == math.inf:  # the widest error, not their sum
            errors.fill(self.worst_error)
        return Codes(codes[:count].view(np.int32), errors, lengths)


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
