"""k-NN in NumPy, with distances from one matrix product."""

from collections.abc import Callable, Iterator

import numpy as np

from experiments.data.dataset import Array

_PRODUCT_ENTRIES = 1 << 25  # many queries repay BLAS for packing the points
_CACHED_ENTRIES = 1 << 18


def top_k(distances: Array, k: int) -> Array:
    """The columns of each row's k smallest, lower columns first on ties."""
    if k <= 16:
        left, found = distances.copy(), []
        taken = np.inf if left.dtype.kind == "f" else np.iinfo(left.dtype).max
        for _ in range(k):
            found.append(left.argmin(axis=1))
            left[np.arange(len(left)), found[-1]] = taken
        return np.stack(found, axis=1)
    kth = np.partition(distances, k - 1, axis=1)[:, k - 1]
    candidates = (np.flatnonzero(row <= limit) for row, limit in zip(distances, kth, strict=True))
    pairs = zip(distances, candidates, strict=True)
    return np.array([near[np.argsort(row[near], kind="stable")[:k]] for row, near in pairs])


def squared_distances(queries: Array, points: Array) -> Iterator[Array]:
    """For a few queries at a time. Exact for bytes; for floats the formula can cancel."""
    exact = queries.dtype == points.dtype == np.uint8
    centre = (int(max(points.max(), queries.max())) + 1) // 2 if exact else 0
    # Centred, sums of whole numbers stay where float32 is exact.
    small = exact and points.shape[1] * centre**2 <= 2**24
    dtype = np.float32 if small else np.float64 if exact else points.dtype
    sums = np.int32 if small else dtype
    stored = np.subtract(points, centre, dtype=dtype)
    stored_norms = np.einsum("ij,ij->i", stored, stored).astype(sums)
    rows, few = (max(1, entries // len(points)) for entries in (_PRODUCT_ENTRIES, _CACHED_ENTRIES))
    buffer = np.empty((min(rows, len(queries)), len(points)), dtype)
    for start in range(0, len(queries), rows):
        chunk = np.subtract(queries[start : start + rows], centre, dtype=dtype)
        products = np.matmul(-2 * chunk, stored.T, out=buffer[: len(chunk)])
        norms = np.einsum("ij,ij->i", chunk, chunk).astype(sums)[:, None]
        for at in range(0, len(chunk), few):
            distances: Array = products[at : at + few].astype(sums)
            distances += stored_norms
            distances += norms[at : at + few]
            yield distances


def nearest(queries: Array, points: Array, k: int, done: Callable[[int], None]) -> Array:
    found, count = np.empty((len(queries), k), np.int64), 0
    for distances in squared_distances(queries, points):
        found[count : count + len(distances)] = top_k(distances, k)
        count += len(distances)
        done(count)
    return found


def vote(labels: Array, ties: str) -> Array:
    """Labels are class numbers from 0."""
    classes, rows = int(labels.max()) + 1, np.arange(len(labels))
    slots = (rows[:, None] * classes + labels).ravel()
    tally = np.bincount(slots, minlength=len(labels) * classes).reshape(-1, classes)
    if ties == "lowest":
        return tally.argmax(axis=1)
    return labels[rows, np.take_along_axis(tally, labels, axis=1).argmax(axis=1)]
