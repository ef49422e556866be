"""An estimator's rows, searched by the kernels with scikit-learn's meaning of each metric."""

import numpy as np

import kernels
from kernels.runtime.arrays import Array, compilable
from kernels.runtime.errors import InputError
from kernels.runtime.finite import check_finite
from kernels.runtime.parallel import run_all, split
from kernels.search.bits import Bits
from kernels.search.data import LARGEST
from kernels.search.metrics import METRICS


class _IndexOfOwnRows(kernels.Index):
    def _kept(self, values: Array) -> Array:
        return values  # they are the estimator's own copy already


def own_copy(rows: Array) -> Array:
    """Checked while each part is in cache. scikit-learn's own check is several times slower."""
    copy, is_float = np.empty(rows.shape, rows.dtype), rows.dtype.kind == "f"

    def fill(part: slice) -> None:
        copy[part] = rows[part]
        if is_float:
            check_finite("X", compilable(copy[part]), LARGEST)

    try:
        run_all(fill, split(len(rows), copy.strides[0] / 4, most=1 + 2**20 // copy.strides[0]))
    except InputError:
        check_finite("X", compilable(rows), LARGEST)  # for the entry's place among all rows
    return copy


def as_compared(rows: Array, metric: str) -> Array | Bits | None:
    """None for the Hamming distance of categories, which the kernels lack."""
    if not METRICS[metric].needs_bits:
        return rows
    if rows.dtype.kind == "f":
        check_finite("X", compilable(rows), LARGEST)
    try:
        return kernels.pack_bits(rows if metric == "hamming" else rows != 0)
    except InputError:
        return None


class FittedRows:
    """One batch is quickest without an index. A second call suggests that more will come."""

    def __init__(self, rows: Array | Bits, metric: str, device: str) -> None:
        self.rows, self.metric, self.device = rows, metric, device
        self._index: kernels.Index | None = None
        self._was_searched = False

    def _index_if_due(self) -> kernels.Index | None:
        if self._was_searched and self._index is None:
            self._index = _IndexOfOwnRows(self.rows, self.metric, self.device)
        self._was_searched = True
        return self._index

    def _as_reported(self, distances: Array) -> Array:
        return distances / self.rows.shape[1] if self.metric == "hamming" else distances

    def nearest(self, queries: Array | Bits | None, k: int) -> tuple[Array, Array]:
        """With no queries, those of each row but itself."""
        if queries is None:
            distances, indices = kernels.knn_self(self.rows, k, self.metric, self.device)
        elif index := self._index_if_due():
            distances, indices = index.search(queries, k)
        else:
            distances, indices = kernels.knn(queries, self.rows, k, self.metric, self.device)
        return self._as_reported(distances), indices

    def within(self, queries: Array | Bits | None, radius: float) -> tuple[Array, Array, Array]:
        """As `radius_search`. With no queries, as in `nearest`."""
        asked, reach, width = self.rows if queries is None else queries, radius, self.rows.shape[1]
        if self.metric == "hamming":  # the most bits whose share is within it
            reach = int(np.count_nonzero(np.arange(1, width + 1) / width <= radius))
        if index := self._index_if_due():
            distances, indices, offsets = index.search_radius(asked, reach)
        else:
            distances, indices, offsets = kernels.radius_search(
                asked, self.rows, reach, self.metric
            )
        if queries is None:
            kept = indices != owners_of(offsets)
            distances, indices = distances[kept], indices[kept]
            offsets = np.r_[0, kept.cumsum()][offsets]
        return self._as_reported(distances), indices, offsets


def owners_of(offsets: Array) -> Array:
    """The query of each pair that a radius search found."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
