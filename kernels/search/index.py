"""The public face of search."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernels.cuda.index import Card, check_request, on_device
from kernels.runtime.arrays import Array, frozen, one_of
from kernels.runtime.errors import InputError
from kernels.runtime.reading import as_matrix
from kernels.search.bits import Bits
from kernels.search.extended import extend, underflowed
from kernels.search.mapped import MappedFile
from kernels.search.metrics import Metric, Rows
from kernels.search.nearest import nearest
from kernels.search.pairwise import all_distances
from kernels.search.plan import choose_screen, screen_for
from kernels.search.rows import Space
from kernels.search.rowwise import RowByRow
from kernels.search.screen import Screen
from kernels.search.shortlist import check_k

DEVICES = ("cpu", "cuda")
# An index is planned for at least this many queries, of this many neighbours each.
_EXPECTED_BATCH, _EXPECTED_K = 10_000, 8


def _checked(name: str, given: ArrayLike | Bits, device: str = "cpu") -> Any:
    if isinstance(given, Bits):
        return given
    resident = on_device(name, given)
    if resident is not None and device != "cuda":
        raise InputError(f'{name} are on a GPU; copy them to the host or search with device="cuda"')
    return as_matrix(name, given) if resident is None else resident


def _checked_points(points: ArrayLike | Bits, device: str) -> Any:
    given = _checked("points", points, one_of("device", device, DEVICES))
    if not len(given):
        raise InputError(f"there must be at least 1 point, but points has shape {given.shape}")
    return given


def _extended_again(
    metric: Metric, a: Rows, b: Rows, *found: Array
) -> tuple[Array, Rows, Rows] | None:
    """The rows of `a` whose squares have underflowed in `found`; those, and `b`, extended."""
    if metric.power == 2 and metric.extended:
        rows = underflowed(a.values, b.values, *found)
        if rows is not None:
            return rows, Rows(extend("rows", a.values[rows])), Rows(extend("rows", b.values))
    return None


def _search(queries: Rows, screen: Screen, k: int) -> tuple[Array, Array]:
    scores, indices = nearest(queries, screen, k)
    metric = screen.metric
    distances = metric.report(scores)
    if again := _extended_again(metric, queries, screen.points, distances, indices):
        rows, asked, stored = again
        distances[rows], indices[rows] = _search(asked, RowByRow(stored, metric.extended), k)
    return distances, indices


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
        return space.metric.report(scores), indices
    asked = space.rows("queries", given_queries)
    stored = space.unchecked_rows("points", given_points)
    return _search(asked, choose_screen(asked, stored, space.metric, k, len(given_queries)), k)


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
        raise InputError(f"a has {left.shape[1]} columns, but b has {right.shape[1]}")
    space = Space.of(metric, left, right)
    dtype = np.int32 if metric == "hamming" else np.float64
    rows = space.rows("a", left), space.unchecked_rows("b", right)
    distances = all_distances(*rows, space.metric, dtype)
    if again := _extended_again(space.metric, *rows, distances):
        distances[again[0]] = all_distances(*again[1:], space.metric.extended, dtype)
    return distances


class Index:
    """Points prepared once for many calls of `search`.

    Later changes to `points` do not affect it: it keeps its own copy, on the card with
    `device="cuda"`. A read-only memory map is not copied; once its file changes, `search` refuses.
    """

    _file: MappedFile | None = None

    def __init__(
        self, points: ArrayLike | Bits, metric: str = "euclidean", device: str = "cpu"
    ) -> None:
        given = _checked_points(points, device)
        self.metric, self.device, self.shape = metric, device, given.shape
        self._space = space = Space.of(metric, given)
        if device == "cuda":
            check_request(metric, 1)
            self._card = Card(given, space)
            return
        rows = space.rows("points", given)
        if np.may_share_memory(rows.values, given.words if isinstance(given, Bits) else given):
            rows = rows._replace(values=self._kept(rows.values))
        self._points: Array | Bits = rows.values
        if space.bits or space.extended:
            self._points = Bits(rows.values, space.width) if space.bits else given.copy()
        k, batch = min(_EXPECTED_K, len(given)), max(_EXPECTED_BATCH, len(given) // 8)
        self._screen = choose_screen(rows, rows, space.metric, k, batch)

    def _kept(self, values: Array) -> Array:
        """The caller's array, safe from later changes."""
        self._file = MappedFile.behind(values)
        return values if self._file else frozen(values.copy())

    def _check_file(self) -> None:
        if self._file:
            self._file.check_unchanged()

    def __len__(self) -> int:
        return self.shape[0]

    def __reduce__(self) -> tuple[Any, ...]:
        if self.device == "cuda":
            raise TypeError("an Index on a GPU cannot be pickled; pickle its points")
        self._check_file()
        # Panels are laid out for one kind of CPU, so a pickle holds the points.
        return Index, (self._points, self.metric)

    def search(self, queries: ArrayLike | Bits, k: int) -> tuple[Array, Array]:
        """The same as `knn(queries, points, k, metric, device)`."""
        given, space = _checked("queries", queries, self.device), self._space
        k = check_k(k, len(self), "points")
        if self.device == "cuda":
            check_request(self.metric, k)
            scores, indices = self._card.search(given, k)
            return space.metric.report(scores), indices
        self._check_file()
        if space.can_read(Space.of(self.metric, given)):
            asked = space.rows("queries", given)
            found = _search(asked, screen_for(asked, self._screen, k), k)
        else:
            found = knn(given, self._points, k, self.metric)
        self._check_file()
        return found
