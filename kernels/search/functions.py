"""Searches of points that are used once."""

import numpy as np
from numpy.typing import ArrayLike

from kernels.runtime.arrays import Array
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import Progress
from kernels.search import answers
from kernels.search.arguments import (
    checked_progress,
    checked_radius,
    forced_strategy,
    given_points,
    given_rows,
    point_count,
    posed,
    unchecked,
)
from kernels.search.bits import Bits
from kernels.search.data import Space
from kernels.search.metrics import METRICS, metric_name
from kernels.search.out_of_core import questions, walk_for
from kernels.search.selection.shortlist import check_k


def knn(
    queries: ArrayLike | Bits,
    points: ArrayLike | Bits,
    k: int,
    metric: str = "euclidean",
    device: str = "cpu",
    *,
    strategy: str | None = None,
    progress: Progress = None,
) -> tuple[Array, Array]:
    """The `k` points nearest to each query, exactly.

    Parameters
    ----------
    queries, points : two-dimensional arrays of real numbers, or `Bits`. Points in a memory map or
        a Dask array are searched block by block, so they need not fit in memory.
    k : how many neighbours
    metric : "euclidean", "sqeuclidean", "manhattan", "chebyshev", "cosine", "inner_product" (whose
        distance is minus the product), or on bits "hamming" or "jaccard"
    device : "cpu", or "cuda" for bits and for bytes with Euclidean distance
    strategy : a way to search, in place of the one that `explain` tells. It changes only the time.
    progress : is called now and then, on this thread, with the share that is done, and last with
        1.0. If it raises an exception, the search ends with that.

    Returns
    -------
    distances, indices : (queries, k) arrays, each row ordered by distance, then by index.
        Distances are float64; Hamming counts are int32.
    """
    strategy, progress = forced_strategy(strategy, device), checked_progress(progress)
    given = given_points(points, strategy)
    k = check_k(k, point_count(given), "points")
    if walk := walk_for(given):
        return walk(questions.Nearest(queries, given, metric, strategy, k), given, progress)
    asked, segments, space = unchecked(queries, given, metric, strategy)
    return answers.k_nearest(asked, segments, space, k, None, progress, are_checked=False)


def knn_self(
    points: ArrayLike | Bits,
    k: int,
    metric: str = "euclidean",
    device: str = "cpu",
    *,
    strategy: str | None = None,
    progress: Progress = None,
) -> tuple[Array, Array]:
    """As `knn(points, points, k)`, but no row is its own neighbour. Its duplicates are."""
    given = given_rows("points", points, forced_strategy(strategy, device))
    k = check_k(k, point_count(given) - 1, "other points")
    distances, indices = knn(
        given, given, k + 1, metric, device, strategy=strategy, progress=progress
    )
    own = indices == np.arange(len(indices))[:, None]
    own[:, -1] |= ~own.any(axis=1)  # earlier duplicates crowded the row itself out
    return distances[~own].reshape(-1, k), indices[~own].reshape(-1, k)


def radius_search(
    queries: ArrayLike | Bits,
    points: ArrayLike | Bits,
    radius: float,
    metric: str = "euclidean",
    *,
    strategy: str | None = None,
    progress: Progress = None,
) -> tuple[Array, Array, Array]:
    """Every point whose distance from a query, as `knn` would give it, is at most `radius`.

    Returns
    -------
    distances, indices, offsets : query i's neighbours are at `offsets[i] : offsets[i + 1]` in the
        first two, ordered by distance, then by index.

    Raises
    ------
    MemoryError : if there are more pairs than memory holds. This is found by counting them.
    """
    strategy, progress = forced_strategy(strategy, "cpu"), checked_progress(progress)
    given = given_points(points, strategy)
    reach = checked_radius(radius, METRICS[metric_name(metric)])
    if walk := walk_for(given):
        return walk(questions.Within(queries, given, metric, strategy, reach), given, progress)
    return answers.within_radius(*posed(queries, given, metric, strategy), reach, progress=progress)


def pairwise_distances(
    a: ArrayLike | Bits, b: ArrayLike | Bits | None = None, metric: str = "euclidean"
) -> Array:
    """The distance from every row of `a` to every row of `b`, or of `a`; metrics as in `knn`."""
    left = given_rows("a", a)
    right = left if b is None else given_rows("b", b)
    if left.shape[1] != right.shape[1]:
        raise InputError(f"a has {left.shape[1]} columns, but b has {right.shape[1]}")
    space = Space.of(metric, left).including("b", right)
    rows = space.rows("a", left, compact=True)
    compact = rows.values.dtype == np.uint8
    return answers.matrix(rows, space.unchecked_rows("b", right, compact), space)
