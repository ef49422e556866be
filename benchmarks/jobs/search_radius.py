"""All points within a Euclidean distance. An answer is indices and offsets; peers need not sort."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Job, Settings, search_numpy, search_peers, search_problem
from benchmarks.jobs.search_problem import Search

_BLUR = 1e-5  # of the radius, within which a float32 product may put a pair on either side


@dataclass
class Radius:
    search: Search
    radius: float

    @cached_property
    def pairs(self) -> tuple[Array, Array]:
        """Those that must be found and those that may, as `query * points + point`."""
        queries, points = self.search.queries.astype(float), self.search.points.astype(float)
        must: list[Array] = []
        may: list[Array] = []
        for first in range(0, len(queries), 500):
            block = search_numpy.distances(queries[first : first + 500], points, False, 128, 1)
            for pairs, factor in ((must, 1 - _BLUR), (may, 1 + _BLUR)):
                pairs.append(np.flatnonzero(block <= factor * self.radius) + first * len(points))
        return np.concatenate(must), np.concatenate(may)


def inputs(*sizes: int, k: int, **settings: Any) -> Radius:
    """The radius holds about `k` points for each query."""
    search = search_problem.inputs(*sizes, k=k, **settings)
    some = search_numpy.distances(search.queries[:200], search.points, False, 128, 1)
    return Radius(search, float(np.quantile(some, k / len(search.points))))


def numba_search(case: Radius) -> Call:
    queries, points = case.search.queries, case.search.points
    return lambda: kernels.radius_search(queries, points, case.radius)[1:]


def numpy_search(case: Radius) -> Settings:
    """One more column on each side leaves `q·p - |p|² / 2` in the product itself."""
    queries, points = case.search.queries, case.search.points

    def search(chunk: int, threads: int) -> tuple[Array, Array]:
        longer = np.column_stack([points, search_numpy.squared_lengths(points, threads) / -2])
        size = max(1, search_numpy.BLOCK_ENTRIES // chunk)

        def search_chunk(rows: slice) -> tuple[Array, Array]:
            asked = np.pad(queries[rows], ((0, 0), (0, 1)), constant_values=1)
            least = (search_numpy.squared_lengths(queries[rows], 1)[:, None] - case.radius**2) / 2
            buffer, found = np.empty(len(asked) * size, asked.dtype), []
            for first in range(0, len(points), size):
                block = longer[first : first + size]
                out = buffer[: len(asked) * len(block)].reshape(len(asked), -1)
                hits = np.flatnonzero(np.matmul(asked, block.T, out=out) >= least)
                found.append(np.add(np.divmod(hits, len(block)), [[0], [first]]))
            owners, indices = np.hstack(found)
            return indices[owners.argsort(kind="stable")], np.bincount(owners, minlength=len(asked))

        parts = search_numpy.in_chunks(search_chunk, len(queries), chunk, threads)
        indices, counts = map(np.concatenate, zip(*parts, strict=True))
        return indices, np.r_[0, counts.cumsum()]

    return search_peers.numpy_settings(len(queries), lambda *how: lambda: search(*how))


def faiss_search(case: Radius) -> Call:
    faiss, points = search_peers.import_faiss(), case.search.points

    def search() -> tuple[Array, Array]:
        index = faiss.IndexFlatL2(points.shape[1])
        index.add(points)
        offsets, _, indices = index.range_search(case.search.queries, case.radius**2)
        return indices, offsets.astype(np.int64)

    return search


def _is_right(case: Radius, answer: tuple[Array, Array]) -> bool:
    (indices, offsets), (must, may) = answer, case.pairs
    firsts = np.arange(len(case.search.queries)) * len(case.search.points)
    found = firsts.repeat(np.diff(offsets)) + indices
    is_once = len(np.unique(found)) == len(found)
    return bool(is_once and np.isin(must, found).all() and np.isin(found, may).all())


RADIUS_SEARCH = Job(
    "radius search",
    inputs,
    {"numba": numba_search, "numpy": numpy_search, "faiss": faiss_search},
    _is_right,
    truth="pairs",
)
