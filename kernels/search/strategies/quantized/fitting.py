"""Fitting lossy codes to a sample of the points. A poor fit costs time, never correctness."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import Array
from kernels.search.data import check_rows
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.strategies.quantized.grids import (
    OwnGrids,
    SharedGrid,
    largest_code,
)
from kernels.search.strategies.quantized.products import FloatProducts, RoundedProducts
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.simd.arithmetic import fma, sum_of
from kernels.simd.memory import load_some, store_some, zeros
from kernels.tiles.product import multiply, padded

_PROJECTED_WIDTHS = (16, 32, 64, 96, 128, 192)
_LANES = 64


def in_floats(points: Rows, metric: Metric, as_stored: bool = False) -> Quantizer:
    """Centred on a median, which ignores outliers and leaves sparse data sparse."""
    if as_stored or metric.is_product:
        return (FloatProducts if metric.is_product else Quantizer)(metric, points.values.shape[1])
    values = check_rows("points", points.sample(9)).as_float64()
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
    y = y[:, : quantizer.columns]
    origin = y.mean(axis=0, dtype=np.float64).astype(np.float32)
    sizes = abs(y - origin).reshape(-1)
    rank = int(0.999 * len(sizes))
    reach = max(float(np.partition(sizes, rank)[rank]), 1e-4)
    if quantizer.basis is None and (centre := quantizer.centre) is not None:
        origin = (centre + origin / np.float64(quantizer.gain)).astype(centre.dtype)
    scale = float(np.float32(largest_code(quantizer.metric) / reach))
    return SharedGrid(**vars(replace(quantizer, scale=scale)), origin=origin)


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


def directions(z: Array) -> float:
    """Roughly how many directions hold the variance: in d of them, rows' cosines are 1 / √d."""
    z = np.clip(z, -4, 4) - np.clip(z, -4, 4).mean(axis=0)
    products, squares = np.einsum("ij,ij->i", z[1:], z[:-1]), np.einsum("ij,ij->i", z, z)
    return float(squares.mean() ** 2 / (np.square(products).sum() / len(z) + 1e-30))


def projected_widths(width: int) -> list[int]:
    return [columns for columns in _PROJECTED_WIDTHS if 3 * columns <= width]


def centred_sample(plain: Quantizer, points: Rows, count: int) -> Array:
    z = plain.floats(points.sample(count))[0]
    z = np.clip(z, -4, 4, out=z)  # outliers must not claim the components
    z -= z.mean(axis=0)
    return z


def principal_axes(z: Array, count: int, least_share: float = 0) -> tuple[Array, bool]:
    """About the leading `count`, and whether they hold that share of the variance."""
    z_padded, variance = padded(z, np.float32), np.einsum("ij,ij", z, z)
    y = np.random.default_rng(0).random((len(z), count), np.float32) - 0.5
    for _ in range(2):  # subspace iteration; every prefix of `axes` converges by itself
        axes = _orthonormal(multiply(y.T, z_padded, z.shape[1])[:, : z.shape[1]])
        y = _times(z, axes.T)
        if np.einsum("ij,ij", y, y) < least_share * variance:
            return axes, False
    return axes, True


def onto(plain: Quantizer, axes: Array) -> Quantizer:
    # Gershgorin's bound on the largest singular value, with room for the Gram's rounding.
    gram = multiply(axes, padded(axes.T, np.float64), len(axes))
    stretch = math.sqrt(abs(gram).sum(axis=1).max()) + 1e-6
    return replace(plain, basis=padded(axes.T, np.float32), components=len(axes), stretch=stretch)


def projections(
    plain: Quantizer, points: Rows, widths: list[int], always: bool
) -> Iterator[Quantizer]:
    """Ever more principal components, if those hold most of the variance or `always`."""
    # Fitting takes four products, on one thread, where projecting the points takes one.
    sample = centred_sample(plain, points, min(max(len(points.values) // 8, 512), 2048))
    random = np.random.default_rng(0)
    axes, hold_most = principal_axes(sample, widths[-1], 0 if always else 0.5)
    for width in widths if hold_most else []:
        # A random rotation evens out the columns' ranges, so that one byte scale suits them all.
        yield onto(
            plain, _times(_orthonormal(random.standard_normal((width, width))), axes[:width])
        )
