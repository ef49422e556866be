"""The public face of search."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernels.arrays import Array, as_matrix, frozen, one_of
from kernels.cuda.index import Card, check_request, on_device
from kernels.search.bits import Bits
from kernels.search.nearest import nearest
from kernels.search.pairwise import all_distances
from kernels.search.plan import choose_screen, screen_for
from kernels.search.rows import Space
from kernels.search.shortlist import check_k

DEVICES = ("cpu", "cuda")
# An index is planned for at least this many queries, of this many neighbours each.
_EXPECTED_BATCH, _EXPECTED_K = 10_000, 8


def _checked(name: str, given: ArrayLike | Bits, device: str = "cpu") -> Any:
    if isinstance(given, Bits):
        return given
    resident = on_device(name, given)
    if resident is not None and device != "cuda":
        raise ValueError(f'{name} are on a GPU; copy them to the host or search with device="cuda"')
    return as_matrix(name, given) if resident is None else resident


def _checked_points(points: ArrayLike | Bits, device: str) -> Any:
    given = _checked("points", points, one_of("device", device, DEVICES))
    if not len(given):
        raise ValueError(f"there must be at least 1 point, but points has shape {given.shape}")
    return given


def knn(
    queries: ArrayLike | Bits,
    points: ArrayLike | Bits,
    k: int,
    metric: str = "euclidean",
    device: str = "cpu",
) -> tuple[Array, Array]:
    """The `k` points nearest to each query, exactly.

    Parameters
    ----------
    queries, points : two-dimensional arrays of real numbers, or results of `pack_bits`
    k : how many neighbours
    metric : "euclidean", "sqeuclidean", "manhattan", "cosine" or "hamming"
    device : "cpu", or "cuda" for bits and for bytes with Euclidean distance

    Returns
    -------
    distances, indices : (queries, k) arrays, each row ordered by distance, then by index.
        Distances are float64; Hamming counts are int32.
    """
    given_points = _checked_points(points, device)
    given_queries = _checked("queries", queries, device)
    k = check_k(k, len(given_points), "points")
    space = Space.of(metric, given_points, given_queries)
    if device == "cuda":
        check_request(metric, k)
        scores, indices = Card(given_points, space).search(given_queries, k)
    else:
        asked = space.rows("queries", given_queries)
        stored = space.unchecked_rows("points", given_points)
        screen = choose_screen(asked, stored, space.metric, k, len(given_queries))
        scores, indices = nearest(asked, screen, k)
    return space.metric.report(scores), indices


def knn_self(
    points: ArrayLike | Bits, k: int, metric: str = "euclidean", device: str = "cpu"
) -> tuple[Array, Array]:
    """As `knn(points, points, k)`, but no row is its own neighbour. Its duplicates are."""
    k = check_k(k, len(_checked_points(points, device)) - 1, "other points")
    distances, indices = knn(points, points, k + 1, metric, device)
    own = indices == np.arange(len(indices))[:, None]
    own[:, -1] |= ~own.any(axis=1)  # earlier duplicates crowded the row itself out
    return distances[~own].reshape(-1, k), indices[~own].reshape(-1, k)


def pairwise_distances(
    a: ArrayLike | Bits, b: ArrayLike | Bits, metric: str = "euclidean"
) -> Array:
    """The distance from every row of `a` to every row of `b`, with the metrics of `knn`."""
    left, right = _checked("a", a), _checked("b", b)
    if left.shape[1] != right.shape[1]:
        raise ValueError(f"a has {left.shape[1]} columns, but b has {right.shape[1]}")
    space = Space.of(metric, left, right)
    dtype = np.int32 if metric == "hamming" else np.float64
    rows = space.rows("a", left), space.unchecked_rows("b", right)
    return all_distances(*rows, space.metric, dtype)


def _is_read_only_map(array: Any) -> bool:
    while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
        array = array.base
    return isinstance(array, np.memmap) and array.mode == "r"


class Index:
    """Points prepared once for many calls of `search`.

    Later changes to `points` do not affect it: it keeps its own copy, unless they are a read-only
    memory map. With `device="cuda"` that copy is on the card.
    """

    def __init__(
        self, points: ArrayLike | Bits, metric: str = "euclidean", device: str = "cpu"
    ) -> None:
        given = _checked_points(points, device)
        self.metric, self.device, self.shape = metric, device, given.shape
        self._space = Space.of(metric, given)
        if device == "cuda":
            check_request(metric, 1)
            self._card = Card(given, self._space)
            return
        rows = self._space.rows("points", given)
        callers = given.words if isinstance(given, Bits) else given
        if np.may_share_memory(rows.values, callers) and not _is_read_only_map(callers):
            rows = rows._replace(values=frozen(rows.values.copy()))
        k, batch = min(_EXPECTED_K, len(given)), max(_EXPECTED_BATCH, len(given) // 8)
        self._screen = choose_screen(rows, rows, self._space.metric, k, batch)

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        if self.device == "cuda":
            raise TypeError("an Index on a GPU cannot be pickled; pickle its points")
        # Panels are laid out for one kind of CPU, so a pickle holds the points.
        return Index, (self._points(), self.metric)

    def _points(self) -> Array | Bits:
        values = self._screen.points.values
        return Bits(values, self.shape[1]) if self._space.bits else values

    def search(self, queries: ArrayLike | Bits, k: int) -> tuple[Array, Array]:
        """The same as `knn(queries, points, k, metric, device)`."""
        given, space = _checked("queries", queries, self.device), self._space
        k = check_k(k, len(self), "points")
        if self.device == "cuda":
            check_request(self.metric, k)
            scores, indices = self._card.search(given, k)
            return space.metric.report(scores), indices
        if space.bits and not Space.of(self.metric, given).bits:  # numbers against bits
            return knn(given, self._points(), k, self.metric)
        asked = space.rows("queries", given)
        scores, indices = nearest(asked, screen_for(asked, self._screen, k), k)
        return space.metric.report(scores), indices
