"""Codes for inner products. Their scores are lower bounds already: see `tiles/product_bounds`."""

import math
from dataclasses import dataclass

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import Array, frozen
from kernels.search.collectors.collector import Bound
from kernels.search.data import check_rows
from kernels.search.rows import Rows
from kernels.search.strategies.quantized.grids import CODE_LENGTH
from kernels.search.strategies.quantized.quantizers import Codes, Quantizer, clip
from kernels.simd.arithmetic import (
    convert,
    fma,
    larger_size,
    largest_size_of,
    magnitude,
    rint,
    sum_of,
)
from kernels.simd.memory import item_bytes, load_some, prefetch, store_some, zeros
from kernels.tiles import product_bounds
from kernels.tiles.microkernels import CODE_BIAS, LARGEST_CODE, MicroKernel
from kernels.tiles.product_bounds import BIAS, ERROR, LEAST_LENGTH, LENGTH, SPACING, TRAILER

_LANES = 16
_SUM_MARGIN = 1.01  # for a float32 sum of up to WIDEST_BYTES squares
# Of a row's length: 16 roundings, for making it float32, its residuals and a tile's last steps.
_ROUNDINGS = 2.0**-20


@kernel
def _round_rows(values: Array, most: float, codes: Array, trailers: Array, words: Array) -> bool:
    """The three outputs are views of the same memory. No entry of a code exceeds `most`.

    Tell whether all lengths are finite.
    """
    are_finite = True
    width, like, end = values.shape[1], zeros(trailers, 1, _LANES), words.shape[1] - TRAILER
    for row in range(len(values)):
        squares = widest = residuals = like
        for at in range(0, width, _LANES):
            prefetch(values, (row, at + 512))
            x = convert(load_some(values, (row, at), width - at, like), like)
            squares, widest = fma(x, x, squares), larger_size(widest, magnitude(x))
        length = math.sqrt(sum_of(squares)) + LEAST_LENGTH
        are_finite &= length < np.inf
        spacing = np.float32(max(largest_size_of(widest) / most, length / CODE_LENGTH))
        total = zeros(words, 1, _LANES)
        for at in range(0, width, _LANES):
            x = convert(load_some(values, (row, at), width - at, like), like)
            steps = rint(clip(x * (1 / spacing), most))
            residuals = fma(x - steps * spacing, x - steps * spacing, residuals)
            total += convert(steps, total)
            store_some(codes, (row, at), codes.shape[1] - at, convert(convert(steps, total), codes))
        error = _SUM_MARGIN * math.sqrt(sum_of(residuals)) + _ROUNDINGS * length + LEAST_LENGTH
        trailers[row, end + SPACING], trailers[row, end + ERROR] = spacing, error
        trailers[row, end + LENGTH] = _SUM_MARGIN * length + error
        words[row, end + BIAS] = CODE_BIAS * sum_of(total) if item_bytes(codes) == 1 else 0
    return are_finite


class FloatProducts(Quantizer):
    """The rows as float32. Moving or clipping them, as other codes do, would change the product."""

    def floats(self, rows: Rows) -> tuple[Array, Array]:
        with np.errstate(over="ignore"):
            return frozen(rows.values, np.float32), np.zeros(len(rows.values))

    def bound(self, queries: Codes, point_error: float) -> Bound:
        return Bound(1.0, queries.errors)


@dataclass(frozen=True, eq=False, kw_only=True)
class RoundedProducts(FloatProducts):
    dtype: type  # int8 or int16

    @property
    def micro_kernel(self) -> MicroKernel:
        return product_bounds.BYTES if self.dtype == np.int8 else product_bounds.INT16

    def encode(self, rows: Rows) -> Codes:
        limits, none = np.iinfo(self.dtype), np.zeros(len(rows.values))
        words = np.empty((len(none), -(-self.width * limits.bits // 32) + TRAILER), np.int32)
        most = float(LARGEST_CODE if self.dtype == np.int8 else limits.max)
        if not _round_rows(rows.values, most, words.view(self.dtype), words.view("f4"), words):
            check_rows("rows", rows)
        return Codes(words, none, none)
