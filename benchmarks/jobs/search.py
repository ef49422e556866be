"""Nearest neighbours and distance matrices.

A timed call goes from raw arrays (packed, for bits) to results, with all conversion and
preparation inside it. Only in `indexed` cases may an index be built beforehand.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Job, Skip
from benchmarks.jobs.data import query_and_point_rows

_CHECKED_QUERIES = 16
_SCIPY_NAMES = {"manhattan": "cityblock", "hamming": "cityblock"}


@dataclass
class Search:
    queries: Array
    points: Array
    k: int
    metric: str
    indexed: bool

    @property
    def bits(self) -> bool:
        return self.metric == "hamming"

    @cached_property
    def checked(self) -> Array:
        return np.unique(np.linspace(0, len(self.queries) - 1, _CHECKED_QUERIES).astype(int))

    @cached_property
    def truth(self) -> Array:
        """Directly computed float64 distances for some queries."""
        from scipy.spatial.distance import cdist

        rows, metric = self.queries[self.checked], _SCIPY_NAMES.get(self.metric, self.metric)
        starts = range(0, len(self.points), 4096)
        return np.hstack([cdist(rows, self.points[at : at + 4096], metric) for at in starts])

    def only(self, *metrics: str) -> None:
        if self.metric not in metrics:
            raise Skip(f"has no {self.metric} metric")

    def call(self, build: Call, search: Callable[[Any], Any]) -> Call:
        return partial(search, build()) if self.indexed else lambda: search(build())


def inputs(
    queries: int,
    points: int,
    width: int = 0,
    *,
    data: str = "random",
    dtype: str = "uint8",
    k: int = 3,
    metric: str = "euclidean",
    indexed: bool = False,
) -> Search:
    rows = query_and_point_rows(data, queries, points, width, dtype)
    return Search(*rows, k, "hamming" if dtype == "bits" else metric, indexed)


def _ours(case: Search) -> tuple[Any, Any]:
    pack = kernels.pack_bits if case.bits else np.asarray
    return pack(case.queries), pack(case.points)


def numba_search(case: Search) -> Call:
    queries, points = _ours(case)
    if case.indexed:
        index = kernels.Index(points, case.metric)
        return lambda: index.search(queries, case.k)[1]
    return lambda: kernels.knn(queries, points, case.k, case.metric)[1]


def _classifier(kind: Any, case: Search) -> Call:
    model, labels = kind(case.k, metric=case.metric, n_jobs=-1), np.arange(len(case.points)) % 2
    return case.call(
        lambda: model.fit(case.points, labels),
        lambda fitted: fitted.kneighbors(case.queries, return_distance=False),
    )


def estimator_search(case: Search) -> Call:
    from kernels.estimators import KNeighborsClassifier

    return _classifier(KNeighborsClassifier, case)


def sklearn_search(case: Search) -> Call:
    from sklearn.neighbors import KNeighborsClassifier

    case.only("euclidean", "manhattan", "cosine")
    return _classifier(KNeighborsClassifier, case)


def scipy_search(case: Search) -> Call:
    from scipy.spatial import KDTree

    case.only("euclidean")
    ranks, workers = range(1, case.k + 1), kernels.thread_count()
    # Midpoint splits build faster than medians, and search as well.
    build = partial(KDTree, case.points, balanced_tree=False, compact_nodes=False)
    return case.call(build, lambda tree: tree.query(case.queries, ranks, workers=workers)[1])


def numpy_search(case: Search) -> Call:
    """Bits are not packed for it: BLAS needs numbers."""
    from experiments.reference import knn_numpy

    case.only("euclidean", "hamming")
    return lambda: knn_numpy.nearest(case.queries, case.points, case.k, lambda _: None)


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


def _float32(case: Search, rows: Array) -> Array:
    floats = rows.astype(np.float32, copy=False)
    if case.metric == "cosine":
        return floats / np.sqrt(np.einsum("ij,ij->i", floats, floats))[:, None]
    return floats


def faiss_search(case: Search) -> Call:
    import faiss

    if case.bits:
        queries, points = (np.packbits(rows, axis=1) for rows in (case.queries, case.points))
        return lambda: faiss.knn_hamming(queries, points, case.k)[1]
    if case.points.dtype == np.float64:
        raise Skip("has no float64")
    kinds = {"manhattan": faiss.METRIC_L1, "cosine": faiss.METRIC_INNER_PRODUCT}
    kind = kinds.get(case.metric, faiss.METRIC_L2)
    return case.call(
        lambda: _float32(case, case.points),
        lambda points: faiss.knn(_float32(case, case.queries), points, case.k, kind)[1],
    )


def panorama_search(case: Search) -> Call:
    """FAISS's exact pruning, after a PCA rotation. Levels of 32 columns were its fastest."""
    import faiss

    case.only("euclidean")

    def build() -> tuple[Any, Any]:
        points, width = _float32(case, case.points), case.points.shape[1]
        rotation = faiss.PCAMatrix(width, width)
        index = faiss.IndexFlatL2Panorama(width, -(-width // 32), 512)
        rotation.train(np.ascontiguousarray(points[::10]))
        index.add(rotation.apply(points))
        return rotation, index

    return case.call(
        build,
        lambda built: built[1].search(built[0].apply(_float32(case, case.queries)), case.k)[1],
    )


def torch_search(case: Search) -> Call:
    import torch

    case.only("euclidean", "manhattan", "cosine")
    integers = case.metric == "euclidean" and case.points.itemsize == 1

    def load(rows: Array) -> Any:
        if integers:
            return torch.from_numpy((rows ^ 128).view(np.int8) if rows.dtype == np.uint8 else rows)
        floats = (
            torch.from_numpy(rows) if rows.dtype.kind == "f" else torch.from_numpy(rows).float()
        )
        return torch.nn.functional.normalize(floats) if case.metric == "cosine" else floats

    def build() -> tuple[Any, Any]:
        points = load(case.points)
        parts = (part.int() if integers else part for part in points.split(1024))
        return points, torch.cat([(part * part).sum(1, dtype=part.dtype) for part in parts])

    def scores(chunk: Any, points: Any, norms: Any) -> Any:
        if case.metric == "manhattan":
            return torch.cdist(chunk, points, p=1)
        if integers:
            return torch.add(norms, torch._int_mm(chunk, points.T), alpha=-2)
        return torch.addmm(norms, chunk, points.T, alpha=-2)

    def search(built: tuple[Any, Any]) -> Array:
        chunks = load(case.queries).split(max(16, 6_000_000 // len(case.points)))
        return torch.cat([scores(c, *built).topk(case.k, largest=False)[1] for c in chunks]).numpy()

    return case.call(build, search)


def are_nearest(case: Search, answer: Any) -> bool:
    """Judged by distance, so that any order of ties is right. float32 peers may round."""
    indices = np.asarray(answer)
    if indices.shape != (
        len(case.queries),
        case.k,
    ) or not 0 <= indices.min() <= indices.max() < len(case.points):
        return False
    found = np.sort(np.take_along_axis(case.truth, indices[case.checked], axis=1))
    distinct = bool(np.diff(np.sort(indices)).all())
    return distinct and np.allclose(found, np.sort(case.truth)[:, : case.k], rtol=1e-4, atol=0)


def operations(case: Search) -> tuple[float, str]:
    kind = "bits" if case.bits else "bytes" if case.points.itemsize == 1 else case.points.dtype.name
    return float(len(case.queries) * case.points.size), kind


SEARCH = Job(
    "search",
    inputs,
    {
        "numba": numba_search,
        "numba-estimator": estimator_search,
        "numpy": numpy_search,
        "python": python_search,
        "scipy": scipy_search,
        "sklearn": sklearn_search,
        "faiss": faiss_search,
        "faiss-panorama": panorama_search,
        "torch": torch_search,
    },
    are_nearest,
    operations,
)


def numpy_distances(case: Search) -> Call:
    from experiments.reference.knn_numpy import squared_distances

    case.only("euclidean", "hamming")

    def call() -> Array:
        squares = np.concatenate(list(squared_distances(case.queries, case.points)))
        return squares if case.bits else np.sqrt(np.maximum(squares, 0, out=squares))

    return call


def python_distances(case: Search) -> Call:
    distances = _python_distances(case)
    return lambda: list(distances())


def sklearn_distances(case: Search) -> Call:
    from sklearn.metrics import pairwise_distances

    case.only("euclidean", "manhattan", "cosine")
    return partial(pairwise_distances, case.queries, case.points, case.metric)


def torch_distances(case: Search) -> Call:
    import torch

    case.only("euclidean", "manhattan")
    pair, power = (case.queries, case.points), 2 if case.metric == "euclidean" else 1
    return lambda: torch.cdist(*(torch.from_numpy(rows).double() for rows in pair), p=power).numpy()


def are_distances(case: Search, answer: Any) -> bool:
    matrix = np.asarray(answer)
    shaped = matrix.shape == (len(case.queries), len(case.points))
    return shaped and np.allclose(matrix[case.checked], case.truth, rtol=1e-6, atol=1e-9)


DISTANCES = Job(
    "distances",
    inputs,
    {
        "numba": lambda case: partial(kernels.pairwise_distances, *_ours(case), case.metric),
        "numpy": numpy_distances,
        "python": python_distances,
        "sklearn": sklearn_distances,
        "torch": torch_distances,
    },
    are_distances,
    operations,
)
