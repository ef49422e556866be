"""Fitting lossy codes to a sample of the points. A poor fit costs time, never correctness."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import Array
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.strategies.quantized.products import FloatProducts, RoundedProducts
from kernels.search.strategies.quantized.quantizers import OwnGrids, Quantizer, SharedGrid
from kernels.simd.arithmetic import fma, sum_of
from kernels.simd.memory import load_some, store_some, zeros
from kernels.tiles.product import multiply, padded

_PROJECTED_WIDTHS = (16, 32, 64, 96, 128, 192)
_LANES = 64


def in_floats(points: Rows, metric: Metric, as_stored: bool = False) -> Quantizer:
    """Centred on a median, which ignores outliers and leaves sparse data sparse."""
    if as_stored or metric.is_product:
        return (FloatProducts if metric.is_product else Quantizer)(metric, points.values.shape[1])
    values = points.sample(9).as_float64()
    centre = np.sort(values.T)[:, len(values) // 2].copy()
    spread = sorted(abs(values - centre).max(axis=1).tolist())[len(values) // 2]
    gain = 2.0 ** -math.frexp(spread)[1] if spread > 1e-100 else 1.0
    # Gaps between float32 numbers are as good in float32, unless the gain brings overflows back.
    if points.values.itemsize < 8 and not metric.unit_rows and 1e-10 < gain < 1e10:
        centre = centre.astype(np.float32)
    return Quantizer(metric, len(centre), centre, gain)


def in_int16(quantizer: Quantizer) -> Quantizer:
    if quantizer.metric.is_product:
        return RoundedProducts(**vars(quantizer), dtype=np.int16)
    return OwnGrids(**vars(quantizer))


def in_bytes(quantizer: Quantizer, queries: Rows, points: Rows) -> Quantizer:
    """`quantizer`, rounding to a shared grid so that about one entry in a thousand is clipped."""
    if quantizer.metric.is_product:
        return RoundedProducts(**vars(quantizer), dtype=np.int8)
    count = min(512, 24 + 2**13 // quantizer.columns)
    y = np.concatenate([quantizer.floats(rows.sample(count))[0] for rows in (queries, points)])
    shift = y.mean(axis=0, dtype=np.float64).astype(np.float32)
    sizes = abs(y - shift).reshape(-1)
    rank = int(0.999 * len(sizes))
    reach = max(float(np.partition(sizes, rank)[rank]), 1e-4)
    scaled = replace(quantizer, scale=float(np.float32(127 / reach)))
    return SharedGrid(**vars(scaled), shift=shift)


@kernel
def _orthonormalise(rows: Array) -> None:
    """Gram-Schmidt. A row that depends on the earlier ones becomes zero."""
    width, like = rows.shape[1], zeros(rows, 1, _LANES)
    for i in range(len(rows)):
        before = 0.0
        for j in range(-1, i + 1):  # j = -1 and j = i measure the row itself
            other, total = i if j < 0 else j, like
            for at in range(0, width, _LANES):
                own = load_some(rows, (i, at), width - at, like)
                total = fma(own, load_some(rows, (other, at), width - at, like), total)
            overlap = sum_of(total)
            if j < 0:
                before = overlap
                continue
            if j == i:
                overlap = 1 - 1 / math.sqrt(overlap) if overlap > 1e-9 * before else 1.0
            for at in range(0, width, _LANES):
                own = load_some(rows, (i, at), width - at, like)
                own -= load_some(rows, (j, at), width - at, like) * overlap
                store_some(rows, (i, at), width - at, own)


def _orthonormal(rows: Array) -> Array:
    result = np.array(rows, np.float32, order="C")
    for _ in range(2):  # the second pass removes the rounding of the first
        result /= np.maximum(abs(result).max(axis=1, keepdims=True), 1e-30)
        _orthonormalise(result)
    return result


def _times(a: Array, b: Array) -> Array:
    # Not BLAS: its idle threads spin on the cores that the search is about to use.
    return multiply(a, padded(b, np.float32), b.shape[1])[:, : b.shape[1]]


def _directions(z: Array) -> float:
    """Roughly how many directions hold the variance: in d of them, rows' cosines are 1 / √d."""
    z = np.clip(z, -4, 4) - np.clip(z, -4, 4).mean(axis=0)
    products, squares = np.einsum("ij,ij->i", z[1:], z[:-1]), np.einsum("ij,ij->i", z, z)
    return float(squares.mean() ** 2 / (np.square(products).sum() / len(z) + 1e-30))


def projected_widths(width: int) -> list[int]:
    return [columns for columns in _PROJECTED_WIDTHS if 3 * columns <= width]


def projections(plain: Quantizer, points: Rows, always: bool) -> Iterator[Quantizer]:
    """Ever more principal components, if those hold most of the variance or `always`."""
    widths = projected_widths(plain.width)
    if not always and _directions(plain.floats(points.sample(96))[0]) > plain.width / 2:
        return
    z = plain.floats(points.sample(2048))[0]
    z = np.clip(z, -4, 4, out=z)  # outliers must not claim the components
    z -= z.mean(axis=0)
    z_padded, random = padded(z, np.float32), np.random.default_rng(0)
    y, variance = random.random((len(z), widths[-1]), np.float32) - 0.5, np.einsum("ij,ij", z, z)
    for _ in range(2):  # subspace iteration; every prefix of `axes` converges by itself
        axes = _orthonormal(multiply(y.T, z_padded, z.shape[1])[:, : z.shape[1]])
        y = _times(z, axes.T)
        if not always and np.einsum("ij,ij", y, y) < 0.5 * variance:
            return
    for width in widths:
        # A random rotation evens out the columns' ranges, so that one byte scale suits them all.
        basis = _times(_orthonormal(random.standard_normal((width, width))), axes[:width])
        # Gershgorin's bound on the largest singular value, with room for the Gram's rounding.
        gram = multiply(basis, padded(basis.T, np.float64), width)
        stretch = math.sqrt(abs(gram).sum(axis=1).max()) + 1e-6
        yield replace(plain, basis=np.ascontiguousarray(basis.T), stretch=stretch)
