"""Integer codes for distances: bytes on one grid for all rows, or int16 on each row's own."""

import math
from dataclasses import dataclass

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import Array, frozen, recycled_empty, round_up
from kernels.search.data import LARGEST, check_rows
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.strategies.quantized.quantizers import (
    COLUMNS_AT_ONCE,
    TINY,
    Codes,
    Quantizer,
    clip,
    entries_at,
    for_arithmetic,
    powers,
    root,
)
from kernels.simd.arithmetic import (
    convert,
    larger_size,
    largest_size_of,
    magnitude,
    rint,
    sum_of,
)
from kernels.simd.memory import load_some, store, store_some, zeros
from kernels.tiles.microkernels import INT16_SQUARES, LARGEST_CODE, MicroKernel

# Of a row on its own grid. Rounding WIDEST_BYTES columns adds under 100, so entries fit an int16
# and products an int32.
CODE_LENGTH = 32_000


@kernel
def _round_to_grid(
    rows: Rows, origin: Array, scale: float, most: float, power: int, out: Array, errors: Array
) -> bool:
    """The arithmetic is in the dtype of `origin`. Each row of `out` spills zeros into the next.

    False tells of an entry that is out of range.
    """
    width, like = len(origin), zeros(origin, 1, COLUMNS_AT_ONCE)
    # This loop's own roundings: 0.2% in a sum of WIDEST_BYTES terms, and three in each entry, which
    # is at most 127 and so moves by 2.3e-5.
    widest, roundings = like, 1e-4 * root(width, power)
    for row in range(len(errors)):
        own, total = rows.scales[row] if len(rows.scales) else 1.0, convert(like, np.float32)
        for at in range(0, width, COLUMNS_AT_ONCE):
            x = entries_at(rows, row, at, like)
            widest = larger_size(widest, magnitude(x))
            gaps = (x * own - load_some(origin, at, width - at, like)) * scale
            steps = clip(convert(gaps, total), most)
            total += powers(steps - rint(steps), power)
            store(out, (row, at), convert(convert(rint(steps), np.int32), out))
        errors[row] = 1.01 * root(sum_of(total), power) + roundings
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

    def encode(self, rows: Rows) -> Codes:
        count, scale = len(rows.values), self.scale * self.gain
        errors, lengths = np.empty(count), np.zeros(count)
        if self.components:
            y, lengths = self.floats(rows)
            rows, scale = Rows(frozen(y[:, : self.columns])), self.scale
        codes = recycled_empty((count + COLUMNS_AT_ONCE // 4, round_up(self.columns, 4)), np.int8)
        grid = for_arithmetic(self.origin, rows), scale, float(largest_code(self.metric))
        if not _round_to_grid(rows, *grid, self.metric.power, codes, errors):
            check_rows("rows", rows)
        # Half a step in each column; for Chebyshev that is less than the sum that was measured.
        worst = 0.501 * self.columns ** (1 / self.metric.norm)
        return Codes(codes[:count].view(np.int32), np.minimum(errors, worst), lengths)


@kernel
def _round_to_own_grids(z: Array, lengths: Array, out: Array, terms: Array) -> None:
    width, like = z.shape[1], zeros(z, 1, COLUMNS_AT_ONCE)
    for row in range(len(z)):
        spacing = np.float32(lengths[row] / CODE_LENGTH if lengths[row] > TINY / 4 else 0)
        factor, total = 1 / spacing if spacing else 0, zeros(np.int32, 1, COLUMNS_AT_ONCE)
        for at in range(0, width, COLUMNS_AT_ONCE):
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
