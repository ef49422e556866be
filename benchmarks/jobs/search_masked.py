"""Searching the points that a mask allows. An index of all points is built beforehand."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Job, Settings, search_numpy, search_peers, search_problem
from benchmarks.jobs.search_problem import Search


@dataclass
class Masked:
    whole: Search
    mask: Array

    @cached_property
    def allowed(self) -> Search:
        return replace(self.whole, points=self.whole.points[self.mask])

    @property
    def nearest(self) -> Array:
        return self.allowed.nearest

    @nearest.setter
    def nearest(self, distances: Array) -> None:
        self.allowed.nearest = distances


def inputs(*sizes: int, share: float, **settings: Any) -> Masked:
    whole = search_problem.inputs(*sizes, **settings)
    return Masked(whole, np.random.default_rng(0).random(len(whole.points)) < share)


def numba_search(case: Masked) -> Call:
    index, whole = kernels.Index(case.whole.points), case.whole
    return lambda: index.search(whole.queries, whole.k, case.mask)[1]


def numpy_search(case: Masked) -> Settings:
    whole = case.whole
    index = search_numpy.FlatIndex.of(whole.points, whole.metric, 1)

    def search(chunk: int, threads: int) -> Array:
        rows = np.flatnonzero(case.mask)
        part = index._replace(points=index.points.take(rows, 0), terms=index.terms.take(rows))
        return rows.take(part.search(whole.queries, whole.k, chunk, threads))

    return search_peers.numpy_settings(len(whole.queries), lambda *how: lambda: search(*how))


def faiss_search(case: Masked) -> Settings:
    """With a selector FAISS keeps off BLAS, so its experts copy the allowed rows instead."""
    faiss, whole = search_peers.import_faiss(), case.whole
    index = faiss.IndexFlatL2(whole.points.shape[1])
    index.add(whole.points)

    def with_a_selector() -> Array:
        bitmap = np.packbits(case.mask, bitorder="little")
        selector = faiss.IDSelectorBitmap(len(bitmap), faiss.swig_ptr(bitmap))
        return index.search(whole.queries, whole.k, params=faiss.SearchParameters(sel=selector))[1]

    def on_a_copy() -> Array:
        rows = np.flatnonzero(case.mask)
        return rows.take(faiss.knn(whole.queries, whole.points.take(rows, 0), whole.k)[1])

    return {"IDSelectorBitmap": with_a_selector, "knn on a copy": on_a_copy}


def _is_right(case: Masked, indices: Array) -> bool:
    places = np.where(case.mask, case.mask.cumsum() - 1, -1)
    return indices.min() >= 0 and search_problem.are_nearest(case.allowed, places[indices])


MASKED_SEARCH = Job(
    "masked search",
    inputs,
    {"numba": numba_search, "numpy": numpy_search, "faiss": faiss_search},
    _is_right,
    truth="nearest",
)
