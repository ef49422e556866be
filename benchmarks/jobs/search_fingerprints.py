"""The most similar of many sparse fingerprints, by Jaccard distance.

Each peer gets the points in its own form, untimed. Ours starts from the packed bytes.
FAISS's binary indexes have no such metric, and on floats it is hundreds of times slower than these.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from time import perf_counter
from typing import Any

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Estimate, Job, search_numpy

_ROWS_AT_ONCE = 4096
_SLICE = 16  # queries, from which RDKit's time is estimated


@dataclass
class Fingerprints:
    queries: Array  # both as `np.packbits` gives them
    points: Array
    k: int

    @cached_property
    def nearest(self) -> Array:
        return np.sort(_distances_to(self, scipy_search(self)()))


def inputs(queries: int, points: int, width: int, k: int) -> Fingerprints:
    """Each row has its own share of ones, from 2% to 5%."""
    random = np.random.default_rng(0)

    def draw(rows: slice) -> Array:
        shares = random.uniform(0.02, 0.05, (rows.stop - rows.start, 1))
        return np.packbits(random.random((len(shares), width), np.float32) < shares, axis=1)

    rows = np.vstack(search_numpy.in_chunks(draw, queries + points, _ROWS_AT_ONCE, 1))
    return Fingerprints(rows[:queries], rows[queries : queries + points], k)


def _ones(packed: Array) -> Array:
    return np.bitwise_count(packed).sum(axis=-1, dtype=np.int32)


def _distances_to(case: Fingerprints, indices: Array) -> Array:
    a, b = case.queries[: len(indices), None], case.points[indices]
    return _ones(a ^ b) / np.maximum(1, _ones(a | b))


def _begins_right(case: Fingerprints, indices: Array) -> bool:
    """Judged by distance, so that any order of ties is right."""
    truth = case.nearest[: len(indices)]
    is_whole = indices.shape == truth.shape and np.diff(np.sort(indices)).all()
    return bool(is_whole and np.array_equal(_distances_to(case, indices), truth))


def _by_chunks(search: Callable[[slice], Any], case: Fingerprints, most: int) -> Call:
    count, threads = len(case.queries), kernels.thread_count()
    return lambda: np.vstack(search_numpy.in_chunks(search, count, most, threads))


def numba_search(case: Fingerprints) -> Call:
    read = kernels.Bits.from_packed
    return lambda: kernels.knn(read(case.queries), read(case.points), case.k, "jaccard")[1]


def scipy_search(case: Fingerprints) -> Call:
    """A sparse matrix of the points, times a few dense queries at a time."""
    from scipy.sparse import csr_array, vstack

    def as_sparse(rows: slice) -> Any:
        return csr_array(np.unpackbits(case.points[rows], axis=1), dtype=np.float32)

    points = vstack(search_numpy.in_chunks(as_sparse, len(case.points), _ROWS_AT_ONCE, 1), "csr")
    ones = _ones(case.points).astype(np.float32)

    def search(rows: slice) -> Array:
        queries = np.unpackbits(case.queries[rows], axis=1).astype(np.float32)
        shared = (points @ queries.T).T.copy()
        # Similarity rises with this ratio, and float32 keeps such small fractions apart.
        shared /= -np.maximum(ones + queries.sum(axis=1, keepdims=True), 1)
        return search_numpy.top_k(shared, case.k)

    return _by_chunks(search, case, 32)


def fpsim2_search(case: Fingerprints) -> Call:
    """Its engine's own kernel and table, with the threads on queries and no file."""
    from FPSim2.FPSim2lib import GenericSearch

    def as_table(packed: Array) -> Array:
        columns = np.arange(len(packed)), packed.view(np.uint64), _ones(packed)
        return np.column_stack([column.astype(np.uint64) for column in columns])

    queries, points = as_table(case.queries), as_table(case.points)
    points = points[points[:, -1].argsort()]

    def search(rows: slice) -> Any:
        found = (
            GenericSearch(query, points, 0, case.k, 0, 0, len(points)) for query in queries[rows]
        )
        return [hits["mol_id"].astype(int) for hits in found]

    return _by_chunks(search, case, 16)


def rdkit_search(case: Fingerprints) -> Call:
    """It holds the GIL, so it has one thread."""
    from rdkit.DataStructs import BulkTanimotoSimilarity, CreateFromBinaryText

    points = [CreateFromBinaryText(row.tobytes()) for row in case.points]

    def call() -> Estimate:
        start, queries = perf_counter(), case.queries[:_SLICE]
        rows = [BulkTanimotoSimilarity(CreateFromBinaryText(q.tobytes()), points) for q in queries]
        found = search_numpy.top_k(-np.array(rows), case.k)
        seconds = (perf_counter() - start) * len(case.queries) / len(found)
        return Estimate(seconds, _begins_right(case, found))

    return call


FINGERPRINT_SEARCH = Job(
    "jaccard",
    inputs,
    {
        "numba": numba_search,
        "scipy": scipy_search,
        "FPSim2": fpsim2_search,
        "rdkit": rdkit_search,
    },
    lambda case, answer: len(answer) == len(case.queries) and _begins_right(case, answer),
    truth="nearest",
)
