"""Search as a NumPy expert writes it: products in blocks, and a top-k that reads each score once.

The nearest point has the least `|p|² / 2 - q·p`, or `-q·p / |p|` for cosine, or just `-q·p`.
Equal scores come in any order, where the reference keeps that of the points.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import ThreadpoolController

from benchmarks.jobs import Array

BLOCK_ENTRIES = 1 << 22  # of scores, which should stay in the last-level cache
_GROUP = 16  # columns that share a minimum


@cache
def _pool(threads: int) -> tuple[ThreadPoolExecutor, Any]:
    return ThreadPoolExecutor(threads), ThreadpoolController().select(user_api="blas")


def in_chunks(work: Callable[[slice], Any], count: int, most: int, threads: int) -> list[Any]:
    """`work` on even chunks. Several threads each get a BLAS of one; a lone one gets all of it."""
    size = -(-count // (threads * -(-count // (threads * most))))
    chunks = [slice(start, start + size) for start in range(0, count, size)]
    if threads == 1 or len(chunks) == 1:
        return list(map(work, chunks))
    pool, blas = _pool(threads)
    with blas.limit(limits=1):
        return list(pool.map(work, chunks))


def squared_lengths(rows: Array, threads: int) -> Array:
    def measure(part: slice) -> Array:
        return np.einsum("ij,ij->i", rows[part], rows[part])

    return np.concatenate(in_chunks(measure, len(rows), len(rows), threads))


def _gather(matrix: Array, columns: Array) -> Array:
    return matrix.take(columns + matrix.shape[1] * np.arange(len(matrix))[:, None])


def _least(scores: Array, k: int) -> Array:
    """The columns of each row's k least, in no order.

    They lie within the k groups of columns that have the least minima.
    """
    rows, width = scores.shape
    if k == 1:
        return scores.argmin(axis=1)[:, None]
    stride = width // _GROUP
    if stride < max(64, 4 * k):
        return np.argpartition(scores, min(k, width) - 1, axis=1)[:, :k]
    minima = scores[:, : _GROUP * stride].reshape(rows, _GROUP, stride).min(axis=1)
    members = _least(minima, k)[:, :, None] + stride * np.arange(_GROUP)
    left_over = np.broadcast_to(np.arange(_GROUP * stride, width), (rows, width % _GROUP))
    columns = np.hstack([members.reshape(rows, -1), left_over])
    return _gather(columns, np.argpartition(_gather(scores, columns), k - 1, axis=1)[:, :k])


def top_k(scores: Array, k: int) -> Array:
    """The columns of each row's k least, in order."""
    if scores.shape[1] <= max(_GROUP, 2 * k):
        return scores.argsort(axis=1)[:, :k]
    columns = _least(scores, k)
    return columns if k == 1 else _gather(columns, _gather(scores, columns).argsort(axis=1))


class FlatIndex(NamedTuple):
    points: Array
    terms: Array
    metric: str

    @staticmethod
    def of(points: Array, metric: str, threads: int) -> FlatIndex:
        if metric == "inner_product":
            return FlatIndex(points, np.empty(0), metric)
        squares = squared_lengths(points, threads)
        return FlatIndex(
            points, -1 / np.sqrt(squares) if metric == "cosine" else squares / 2, metric
        )

    def _scores(self, queries: Array, part: slice, buffer: Array) -> Array:
        block = self.points[part]
        out = buffer[: len(queries) * len(block)].reshape(-1, len(block))
        if self.metric == "inner_product":
            return np.matmul(-queries, block.T, out=out)
        combine = np.multiply if self.metric == "cosine" else np.subtract
        return combine(self.terms[part], np.matmul(queries, block.T, out=out), out=out)

    def _search_chunk(self, queries: Array, k: int) -> Array:
        total = len(self.points)
        size = min(total, max(BLOCK_ENTRIES // len(queries), 64 * k))
        buffer, found = np.empty(len(queries) * size, queries.dtype), []
        if size == total:
            return top_k(self._scores(queries, slice(None), buffer), k)
        for start in range(0, total, size):
            scores = self._scores(queries, slice(start, start + size), buffer)
            columns = _least(scores, k)
            found.append((_gather(scores, columns), columns + start))
        scores, indices = map(np.hstack, zip(*found, strict=True))
        return _gather(indices, top_k(scores, k))

    def search(self, queries: Array, k: int, chunk: int, threads: int) -> Array:
        found = in_chunks(
            lambda rows: self._search_chunk(queries[rows], k), len(queries), chunk, threads
        )
        return np.vstack(found)


def distances(a: Array, b: Array, cosine: bool, chunk: int, threads: int) -> Array:
    """Each chunk is finished in place, while it is in cache."""
    out = np.empty((len(a), len(b)), a.dtype)
    a_squares, b_squares = squared_lengths(a, 1)[:, None], squared_lengths(b, threads)
    b_scales = 1 / np.sqrt(b_squares) if cosine else None

    def fill(rows: slice) -> None:
        block = np.matmul(
            a[rows] * (-1 / np.sqrt(a_squares[rows]) if cosine else -2), b.T, out=out[rows]
        )
        if cosine:
            block *= b_scales
            block += 1
        else:
            block += b_squares
            block += a_squares[rows]
            np.sqrt(np.maximum(block, 0, out=block), out=block)

    in_chunks(fill, len(a), chunk, threads)
    return out
