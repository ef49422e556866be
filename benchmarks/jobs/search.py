"""Nearest neighbours and distance matrices.

A timed call goes from raw arrays (packed, for bits) to results, with all conversion and
preparation inside it. Only in `indexed` cases may an index be built beforehand.
"""

from functools import partial
from typing import Any

import numpy as np

import kernels
from benchmarks.jobs import Call, Job
from benchmarks.jobs import search_peers as peers
from benchmarks.jobs.search_problem import Search, are_distances, are_nearest, inputs


def _ours(case: Search) -> tuple[Any, Any]:
    pack = kernels.pack_bits if case.bits else np.asarray
    return pack(case.queries), pack(case.points)


def numba_search(case: Search) -> Call:
    queries, points = _ours(case)
    if case.indexed:
        index = kernels.Index(points, case.metric)
        return lambda: index.search(queries, case.k)[1]
    return lambda: kernels.knn(queries, points, case.k, case.metric)[1]


def estimator_search(case: Search) -> Call:
    from kernels.estimators import KNeighborsClassifier

    return peers.classifier_search(KNeighborsClassifier, case)


def _python_distances(case: Search) -> Call:
    from experiments.reference import knn_python

    case.only("euclidean", "hamming")
    if case.bits:
        return partial(
            knn_python.hamming, list(map(bytes, case.queries)), list(map(bytes, case.points))
        )
    return partial(
        knn_python.euclidean, case.queries.tolist(), list(map(tuple, case.points.tolist()))
    )


def python_search(case: Search) -> Call:
    from experiments.reference import knn_python

    distances = _python_distances(case)
    return lambda: knn_python.nearest(distances(), case.k, lambda _: None)


def operations(case: Search) -> tuple[float, str]:
    kind = "bits" if case.bits else "bytes" if case.points.itemsize == 1 else case.points.dtype.name
    return float(len(case.queries) * case.points.size), kind


SEARCH = Job(
    "search",
    inputs,
    {
        "numba": numba_search,
        "numba-estimator": estimator_search,
        "numpy": peers.numpy_search,
        "python": python_search,
        "scipy": peers.scipy_search,
        "pykdtree": peers.pykdtree_search,
        "sklearn": peers.sklearn_search,
        "faiss": peers.faiss_search,
        "faiss-panorama": peers.panorama_search,
        "torch": peers.torch_search,
    },
    are_nearest,
    operations,
    truth="nearest",
)


def python_distances(case: Search) -> Call:
    distances = _python_distances(case)
    return lambda: list(distances())


DISTANCES = Job(
    "distances",
    inputs,
    {
        "numba": lambda case: partial(kernels.pairwise_distances, *_ours(case), case.metric),
        "numpy": peers.numpy_distances,
        "python": python_distances,
        "scipy": peers.scipy_distances,
        "sklearn": peers.sklearn_distances,
        "torch": peers.torch_distances,
    },
    are_distances,
    operations,
    truth="matrix",
)
