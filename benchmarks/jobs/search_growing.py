"""An index is filled a hundred rows at a time, and then searched. Both are timed."""

from dataclasses import replace

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Job, Settings, search_peers
from benchmarks.jobs.search_problem import Search, are_nearest, inputs


def _parts(case: Search) -> list[Array]:
    return np.split(case.points, range(100, len(case.points), 100))


def numba_search(case: Search) -> Call:
    parts = _parts(case)

    def fill_and_search() -> Array:
        index = kernels.Index(case.points[:0])
        for part in parts:
            index.add(part)
        return index.search(case.queries, case.k)[1]

    return fill_and_search


def numpy_search(case: Search) -> Settings:
    """It has no index, so it joins the rows just before the search."""
    parts, joined = _parts(case), replace(case)

    def after_joining(search: Call) -> Call:
        def join_and_search() -> Array:
            joined.points = np.concatenate(parts)
            return search()

        return join_and_search

    return {name: after_joining(call) for name, call in search_peers.numpy_search(joined).items()}


def faiss_search(case: Search) -> Call:
    faiss, parts = search_peers.import_faiss(), _parts(case)

    def fill_and_search() -> Array:
        index = faiss.IndexFlatL2(case.points.shape[1])
        for part in parts:
            index.add(part)
        return index.search(case.queries, case.k)[1]

    return fill_and_search


GROWING_SEARCH = Job(
    "adding and searching",
    inputs,
    {"numba": numba_search, "numpy": numpy_search, "faiss": faiss_search},
    are_nearest,
    truth="nearest",
)
