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

Encoding reads every entry, so it also refuses NaN and the like, which spares a pass for that.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, recycled_empty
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
    sum_of,
)
from kernels.simd.block import Block
from kernels.simd.memory import item_bytes, load_some, prefetch_run, store_some, zeros
from kernels.tiles.microkernels import MicroKernel
from kernels.tiles.panels import BLOCK_BYTES, Words
from kernels.tiles.product import multiply

COLUMNS_AT_ONCE, _AHEAD_BYTES = 32 if target.AVX512 else 16, 4096
# Gaps stay under 2e15, so the squares of 80 million columns add up to a finite float32.
_FLOAT_CLIP = 1e15
_ROUNDING = 2.0**-23  # two roundings of a float32
# A square that underflows is off by under 1e-38, so 1e14 of them move a root by less than this.
TINY = 1e-12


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
def powers(block: Block, power: int) -> Block:
    return block * block if power == 2 else magnitude(block)


@inline
def root(score: float, power: int) -> float:
    return math.sqrt(score) if power == 2 else score


@inline
def entries_at(rows: Rows, row: int, at: int, like: Block) -> Block:
    width = rows.values.shape[1]
    prefetch_run(rows.values, (row, at + _AHEAD_BYTES // item_bytes(rows.values)), like)
    return convert(load_some(rows.values, (row, at), width - at, like), like)


@inline
def standardise(
    rows: Rows, row: int, how: tuple[Array, float, int], z: Array
) -> tuple[float, Block]:
    """Fill in a row's z, in the arithmetic of the centre. Return |z|, and the largest entries."""
    (centre, gain, power), scale = how, rows.scales[row] if len(rows.scales) else 1.0
    widest = total = like = zeros(centre, 1, COLUMNS_AT_ONCE)
    for at in range(0, len(z), COLUMNS_AT_ONCE):
        x = entries_at(rows, row, at, like)
        widest = larger_size(widest, magnitude(x))
        x = clip((x * scale - load_some(centre, at, len(z) - at, like)) * gain, _FLOAT_CLIP)
        total += powers(x, power)
        store_some(z, at, len(z) - at, convert(x, z))
    return root(sum_of(total), power), widest


@kernel
def _standardise_all(rows: Rows, how: tuple[Array, float, int], z: Array, lengths: Array) -> bool:
    """False tells of an entry that is out of range."""
    widest = zeros(how[0], 1, COLUMNS_AT_ONCE)
    for row in range(len(z)):
        lengths[row], sizes = standardise(rows, row, how, z[row])
        widest = larger_size(widest, sizes)
    return largest_size_of(widest) <= LARGEST


def for_arithmetic(centre: Array, rows: Rows) -> Array:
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

    def standardising(self, rows: Rows) -> tuple[Array, float, int]:
        assert self.centre is not None
        return for_arithmetic(self.centre, rows), self.gain, self.metric.power

    def floats(self, rows: Rows) -> tuple[Array, Array]:
        """y and |z| for each row. The length is only for rounding, so it is 0 where none occurs."""
        if self.centre is None:
            return rows.values, np.zeros(len(rows.values))
        z, lengths = recycled_empty(rows.values.shape, np.float32), np.empty(len(rows.values))
        if not _standardise_all(rows, self.standardising(rows), z, lengths):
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
        rest = self.scale * TINY + point_error + slope * floor
        own = 2 * self.rho * self.scale * queries.lengths + queries.errors
        return Bound(slope, margin * (own + rest))
