"""Searches of points that are used once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernels.runtime.arrays import Array
from kernels.runtime.errors import InputError
from kernels.search import answers
from kernels.search.arguments import checked_radius, forced_strategy, given_points, given_rows
from kernels.search.bits import Bits
from kernels.search.data import Space
from kernels.search.rows import Rows
from kernels.search.segments import Segment
from kernels.search.selection.shortlist import check_k


def posed(
    queries: ArrayLike | Bits, points: Any, metric: str, strategy: str | None
) -> tuple[Rows, Sequence[Segment], Space]:
    """Whole numbers are searched as bytes, if they fit and both sides hold nothing else."""
    given = given_rows("queries", queries, strategy)
    space = Space.of(metric, points).including("queries", given)
    asked = space.rows("queries", given, compact=True)
    stored = space.unchecked_rows("points", points, compact=asked.values.dtype == np.uint8)
    return asked, [Segment(stored, space, strategy)] if len(points) else [], space


def knn(
    queries: ArrayLike | Bits,
    points: ArrayLike | Bits,
    k: int,
    metric: str = "euclidean",
    device: str = "cpu",
    *,
    strategy: str | None = None,
) -> tuple[Array, Array]:
    """The `k` points nearest to each query, exactly.

    Parameters
    ----------
    queries, points : two-dimensional arrays of real numbers, or results of `pack_bits`
    k : how many neighbours
    metric : "euclidean", "sqeuclidean", "manhattan", "cosine" or "hamming"
    device : "cpu", or "cuda" for bits and for bytes with Euclidean distance
    strategy : a way to search, in place of the one that `explain` tells. It changes only the time.

    Returns
    -------
    distances, indices : (queries, k) arrays, each row ordered by distance, then by index.
        Distances are float64; Hamming counts are int32.
    """
    strategy = forced_strategy(strategy, device)
    given = given_points(points, strategy)
    k = check_k(k, len(given), "points")
    return answers.k_nearest(*posed(queries, given, metric, strategy), k)


def knn_self(
    points: ArrayLike | Bits,
    k: int,
    metric: str = "euclidean",
    device: str = "cpu",
    *,
    strategy: str | None = None,
) -> tuple[Array, Array]:
    """As `knn(points, points, k)`, but no row is its own neighbour. Its duplicates are."""
    count = len(given_points(points, forced_strategy(strategy, device)))
    k = check_k(k, count - 1, "other points")
    distances, indices = knn(points, points, k + 1, metric, device, strategy=strategy)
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
    strategy = forced_strategy(strategy, "cpu")
    given, reach = given_rows("points", points), checked_radius(radius)
    return answers.within_radius(*posed(queries, given, metric, strategy), reach)


def pairwise_distances(
    a: ArrayLike | Bits, b: ArrayLike | Bits, metric: str = "euclidean"
) -> Array:
    """The distance from every row of `a` to every row of `b`, with the metrics of `knn`."""
    left, right = given_rows("a", a), given_rows("b", b)
    if left.shape[1] != right.shape[1]:
        raise InputError(f"a has {left.shape[1]} columns, but b has {right.shape[1]}")
    space = Space.of(metric, left).including("b", right)
    rows = space.rows("a", left, compact=True)
    compact = rows.values.dtype == np.uint8
    return answers.matrix(rows, space.unchecked_rows("b", right, compact), space)
