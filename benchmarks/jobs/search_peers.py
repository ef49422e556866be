"""Search and distances in other libraries, each with the settings that its experts would try."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_info

import kernels
from benchmarks.jobs import Array, Call, Settings, Skip, search_numpy
from benchmarks.jobs.search_problem import NORMS, Search, true_matrix

_LEAF_SIZES = (10, 32)
_WIDEST_TREE = 15  # columns, as in scikit-learn
_FAISS_THRESHOLD = 128_000  # queries x columns, below which FAISS keeps off BLAS by default
_FAISS_BATCH = 4000  # queries; much larger batches take half as long again for each


def numpy_settings(rows: int, make: Callable[[int, int], Call]) -> Settings:
    """`make(chunk, threads)`, with the threads left to BLAS, or each on rows of its own."""
    most = kernels.thread_count()
    choices = {(min(chunk, -(-rows // n)), n) for chunk in (128, 2048) for n in (1, most)}
    return {
        f"chunks of {chunk}, {'pool' if threads > 1 else 'BLAS'} threads": make(chunk, threads)
        for chunk, threads in sorted(choices, reverse=True)
    }


def _floats(rows: Array) -> Array:
    return rows if rows.dtype.kind == "f" else rows.astype(np.float32)


def numpy_search(case: Search) -> Settings:
    """Bits are not packed for it: BLAS needs numbers."""
    case.only("euclidean", "hamming", "cosine", "inner_product")

    # Crowded into a few columns, neighbours are nearer than float32 products can tell.
    load: Any = partial(np.asarray, dtype=float) if case.points.shape[1] <= 3 else _floats

    def make(chunk: int, threads: int) -> Call:
        return case.call(
            lambda: search_numpy.FlatIndex.of(load(case.points), case.metric, threads),
            lambda index: index.search(load(case.queries), case.k, chunk, threads),
        )

    return numpy_settings(len(case.queries), make)


def classifier_search(kind: Any, case: Search, load: Any = np.asarray, **settings: Any) -> Call:
    model = kind(case.k, metric=case.metric, n_jobs=kernels.thread_count(), **settings)
    labels = np.arange(len(case.points)) % 2
    return case.call(
        lambda: model.fit(load(case.points), labels),
        lambda fitted: fitted.kneighbors(load(case.queries), return_distance=False),
    )


def sklearn_search(case: Search) -> Settings:
    """Only floats take its fast path."""
    from sklearn.neighbors import KNeighborsClassifier

    case.only("euclidean", "manhattan", "cosine", "chebyshev")
    suits_a_tree = case.points.shape[1] <= _WIDEST_TREE and case.metric != "cosine"
    return {
        algorithm: classifier_search(KNeighborsClassifier, case, _floats, algorithm=algorithm)
        for algorithm in ["kd_tree"] * suits_a_tree + ["brute"]
    }


def _with_leaf_sizes(case: Search, tree: Any, query: Callable[[Any], Array]) -> Settings:
    case.only("euclidean")
    return {
        f"leaves of {size}": case.call(partial(tree, case.points, leafsize=size), query)
        for size in _LEAF_SIZES
    }


def scipy_search(case: Search) -> Settings:
    from scipy.spatial import KDTree

    ranks, workers = range(1, case.k + 1), kernels.thread_count()
    # Midpoint splits build faster than medians, and search as well.
    tree = partial(KDTree, balanced_tree=False, compact_nodes=False)
    return _with_leaf_sizes(case, tree, lambda t: t.query(case.queries, ranks, workers=workers)[1])


def pykdtree_search(case: Search) -> Settings:
    from pykdtree.kdtree import KDTree

    def query(tree: Any) -> Array:
        return tree.query(case.queries, case.k, sqr_dists=True)[1].reshape(-1, case.k)

    return _with_leaf_sizes(case, KDTree, query)


def import_faiss() -> Any:
    """Its own OpenBLAS is too old to know new CPUs, so it is told the kernel that NumPy's chose."""
    variables = {}
    for library in threadpool_info():
        if library["internal_api"] == "openblas" and "numpy" in library["filepath"]:
            variables["OPENBLAS_CORETYPE"] = library["architecture"]
    with mock.patch.dict(os.environ, variables):
        import faiss
    return faiss


def _faiss_bits(faiss: Any, case: Search) -> Settings:
    queries, points = (np.packbits(rows, axis=1) for rows in (case.queries, case.points))

    def build(use_heap: bool) -> Any:
        index = faiss.IndexBinaryFlat(8 * points.shape[1])
        index.use_heap = use_heap
        index.add(points)
        return index

    settings = {
        f"IndexBinaryFlat, {name}": case.call(
            partial(build, name == "heap"), lambda index: index.search(queries, case.k)[1]
        )
        for name in ("heap", "counting")
    }
    return settings | {"knn_hamming": lambda: faiss.knn_hamming(queries, points, case.k)[1]}


def faiss_search(case: Search) -> Settings:
    faiss = import_faiss()
    if case.bits:
        return _faiss_bits(faiss, case)
    if case.points.dtype == np.float64:
        raise Skip("has no float64")
    kinds = {"manhattan": faiss.METRIC_L1, "chebyshev": faiss.METRIC_Linf}
    kinds |= dict.fromkeys(("cosine", "inner_product"), faiss.METRIC_INNER_PRODUCT)

    def build() -> Array:
        if case.metric != "cosine":
            return _floats(case.points)
        points = case.points.astype(np.float32)  # a query's own length changes no order
        faiss.normalize_L2(points)
        return points

    def search(threshold: int, batch: int, points: Array) -> Array:
        faiss.cvar.distance_compute_blas_threshold = threshold
        kind, starts = kinds.get(case.metric, faiss.METRIC_L2), range(0, len(case.queries), batch)
        batches = (_floats(case.queries[start : start + batch]) for start in starts)
        return np.vstack([faiss.knn(queries, points, case.k, kind)[1] for queries in batches])

    choices = {"defaults": (_FAISS_THRESHOLD, len(case.queries))}
    if case.metric not in ("manhattan", "chebyshev"):
        choices[f"always BLAS, batches of {_FAISS_BATCH}"] = 0, _FAISS_BATCH
    return {name: case.call(build, partial(search, *choice)) for name, choice in choices.items()}


def panorama_search(case: Search) -> Call:
    """FAISS's exact pruning, after a PCA rotation. Levels of 32 columns were its fastest."""
    faiss = import_faiss()
    case.only("euclidean")

    def build() -> tuple[Any, Any]:
        points, width = _floats(case.points), case.points.shape[1]
        rotation = faiss.PCAMatrix(width, width)
        index = faiss.IndexFlatL2Panorama(width, -(-width // 32), 512)
        rotation.train(np.ascontiguousarray(points[::10]))
        index.add(rotation.apply(points))
        return rotation, index

    return case.call(
        build, lambda built: built[1].search(built[0].apply(_floats(case.queries)), case.k)[1]
    )


def _multiplies_bytes(torch: Any) -> bool:
    """On x86 without VNNI its int8 product is a plain loop, and one trial would take minutes."""
    cpu = torch.cpu.get_capabilities()
    return bool(cpu["architecture"] != "x86_64" or cpu["avx512_vnni"] or cpu["avx_vnni"])


def _torch_search(case: Search, product: str, entries: int) -> Call:
    import torch

    def load(rows: Array) -> Any:
        if product == "int8":
            return torch.from_numpy((rows ^ 128).view(np.int8) if rows.dtype == np.uint8 else rows)
        floats = torch.from_numpy(_floats(rows))
        return torch.nn.functional.normalize(floats) if case.metric == "cosine" else floats

    def build() -> tuple[Any, Any]:
        points = load(case.points)
        if case.metric == "inner_product":
            return points, points.new_zeros(len(points))
        if product != "int8":
            return points, torch.linalg.vector_norm(points, dim=1).square_()
        parts = (part.int() for part in points.split(1024))
        return points, torch.cat([(part * part).sum(1, dtype=part.dtype) for part in parts])

    def scores(chunk: Any, points: Any, norms: Any, buffer: Any) -> Any:
        out = buffer[: len(chunk)]
        if case.metric in ("manhattan", "chebyshev"):
            return torch.cdist(chunk, points, p=NORMS[case.metric])
        if product == "int8":
            return torch.add(norms, torch._int_mm(chunk, points.T, out=out), alpha=-2, out=out)
        if product == "oneDNN":
            return torch.ops.mkldnn._linear_pointwise(-2 * chunk, points, norms, "none", [], "")
        return torch.addmm(norms, chunk, points.T, alpha=-2, out=out)

    def search(built: tuple[Any, Any]) -> Array:
        chunks = load(case.queries).split(max(16, entries // len(case.points)))
        buffer = built[1].new_empty(len(chunks[0]), len(case.points))  # fresh memory is slow
        found = [scores(chunk, *built, buffer).topk(case.k, largest=False)[1] for chunk in chunks]
        return torch.cat(found).numpy()

    return case.call(build, search)


def torch_search(case: Search) -> Settings:
    """Its default BLAS is MKL, which runs at half the speed of oneDNN on AMD's CPUs."""
    import torch

    case.only("euclidean", "manhattan", "chebyshev", "cosine", "inner_product")
    products = ["default"]
    if case.metric not in ("manhattan", "chebyshev") and case.points.itemsize < 8:
        products += ["oneDNN"] * torch.backends.mkldnn.is_available()
        are_bytes = case.metric == "euclidean" and case.points.itemsize == 1
        products += ["int8"] * (are_bytes and _multiplies_bytes(torch))
    # The smaller chunks of scores stay in cache; the larger repay packing wide points.
    sizes = {min(size, len(case.queries) * len(case.points)) for size in (6_000_000, 48_000_000)}
    return {
        f"{product} product, {size:,} scores at once": _torch_search(case, product, size)
        for product in products[::-1]
        for size in sorted(sizes)
    }


def numpy_distances(case: Search) -> Call | Settings:
    from experiments.reference.knn_numpy import squared_distances

    case.only("euclidean", "hamming", "cosine")
    if case.points.dtype.kind == "f":
        arguments = case.queries, case.points, case.metric == "cosine"
        return numpy_settings(
            len(case.queries),
            lambda *setting: partial(search_numpy.distances, *arguments, *setting),
        )

    def exact_in_float32() -> Array:
        squares = np.concatenate(list(squared_distances(case.queries, case.points)))
        return squares if case.bits else np.sqrt(squares)

    return exact_in_float32


def scipy_distances(case: Search) -> Call:
    return partial(true_matrix, case)


def sklearn_distances(case: Search) -> Call:
    from sklearn.metrics import pairwise_distances

    case.only("euclidean", "manhattan", "cosine")
    return partial(pairwise_distances, case.queries, case.points, case.metric)


def torch_distances(case: Search) -> Call:
    import torch

    case.only("euclidean", "manhattan")
    pair, power = (case.queries, case.points), 2 if case.metric == "euclidean" else 1
    return lambda: torch.cdist(*(torch.from_numpy(rows).double() for rows in pair), p=power).numpy()
