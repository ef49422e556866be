"""A user's vectors, and the search cases on them."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

import kernels
from benchmarks.case import Case
from benchmarks.jobs import Array, Job
from benchmarks.jobs.search import SEARCH
from benchmarks.jobs.search_growing import GROWING_SEARCH
from benchmarks.jobs.search_masked import MASKED_SEARCH
from benchmarks.jobs.search_radius import RADIUS_SEARCH

METRICS = "euclidean", "cosine", "inner_product", "hamming"
_ANN_METRICS = {"angular": "cosine", "dot": "inner_product", "ip": "inner_product"}
_VECS = {".fvecs": "<f4", ".bvecs": "u1"}
_HDF5 = ".hdf5", ".h5"
_MOST_QUERIES, _FEWEST_ROWS = 1000, 200
_BYTES_PER_ENTRY = 48  # every worker's copy and index, and the judge's float64
_WIDEST_TREE = 16


def _read_vecs(path: Path) -> Array:
    """Each row is its width as an int32, and then its entries."""
    content, dtype = np.memmap(path, np.uint8, "r"), np.dtype(_VECS[path.suffix.lower()])
    width = int(content[:4].view("<i4")[0])
    if width < 1 or len(content) % (4 + width * dtype.itemsize):
        raise ValueError(f"its size is no multiple of the first row's, of {width:,} entries")
    rows = content.reshape(-1, 4 + width * dtype.itemsize)
    if (rows[:: -(-len(rows) // 1000), :4] != content[:4]).any():
        raise ValueError("its rows differ in width")
    return rows[:, 4:].view(dtype)


def _read_hdf5(path: Path) -> tuple[list[Any], str]:
    import pyfive

    file = pyfive.File(str(path))
    if "train" not in file:
        raise ValueError(f"it has no data set named train, only {', '.join(file) or 'attributes'}")
    distance = np.asarray(file.attrs.get("distance", ""), str).item()
    return [file[name] for name in ("train", "test") if name in file], distance


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # a damaged HDF5 file can raise any kind
        raise kernels.InputError(f"{name} is damaged or of another kind: {error}") from error


def _opened(path: Path) -> tuple[list[Any], str]:
    """The file's matrices, not yet read, and the metric that it names."""
    suffix = path.suffix.lower()
    if suffix not in (known := (".npy", *_VECS, *_HDF5)):
        raise kernels.InputError(f"{path} must end in one of {', '.join(known)}")
    if not path.is_file():
        raise kernels.InputError(f"{path} is not a file")
    with _reading(path.name):
        if suffix in _HDF5:
            return _read_hdf5(path)
        return [_read_vecs(path) if suffix in _VECS else np.lib.format.open_memmap(path, "r")], ""


class Vectors:
    """Points, and queries from a second matrix or else from evenly spaced rows of the first."""

    def __init__(self, files: tuple[str, ...], metric: str) -> None:
        self.name, self._queries_name = Path(files[0]).name, Path(files[-1]).name
        self._matrices, named = _opened(Path(files[0]))
        if files[1:]:
            self._matrices[1:] = _opened(Path(files[1]))[0][-1:]
        usual = "hamming" if self._matrices[0].dtype == bool else "euclidean"
        self.metric = metric or _ANN_METRICS.get(named, named) or usual
        self._check_form()
        (rows, self.width), *asked = (matrix.shape for matrix in self._matrices)
        self.query_count = min(_MOST_QUERIES, asked[0][0] if asked else rows // 10)
        self.point_count = rows if asked else rows - self.query_count

    def _refuse(self, complaint: str, of_queries: bool = False) -> NoReturn:
        raise kernels.InputError(f"{self._queries_name if of_queries else self.name}: {complaint}")

    def _check_form(self) -> None:
        if self.metric not in METRICS:
            self._refuse(f"its metric is {self.metric}, not one of {', '.join(METRICS)}")
        for place, matrix in enumerate(self._matrices):
            if len(matrix.shape) != 2 or 0 in matrix.shape or matrix.dtype.kind not in "biuf":
                form = f"{matrix.dtype} {matrix.shape}"
                self._refuse(f"rows of numbers are needed, not {form}", of_queries=place > 0)
        if len(set(widths := [matrix.shape[1] for matrix in self._matrices])) > 1:
            self._refuse("the points have {} columns and the queries {}".format(*widths))
        if (rows := self._matrices[0].shape[0]) < _FEWEST_ROWS:
            self._refuse(f"at least {_FEWEST_ROWS} vectors are needed, not {rows}")

    @property
    def dtype(self) -> np.dtype[Any]:
        """One that the peers take too, and that holds the values."""
        if self.metric == "hamming":
            return np.dtype(np.uint8)
        given = np.result_type(*(matrix.dtype for matrix in self._matrices))
        if given.kind in "iu" and given.itemsize == 1:
            return given
        return np.dtype(np.float32 if np.can_cast(given, np.float32) else np.float64)

    def _checked(self, rows: Array, what: str) -> Array:
        faults = {"a NaN or an infinity": ~np.isfinite(rows).all(axis=1)}
        if self.metric == "hamming":
            faults["more than 0 and 1, which hamming needs"] = ((rows != 0) & (rows != 1)).any(1)
        if self.metric == "cosine":
            faults["only zeros, which have no cosine"] = ~rows.any(axis=1)
        for fault, where in faults.items():
            if where.any():
                self._refuse(
                    f"row {where.argmax():,} of the {what} holds {fault}", what == "queries"
                )
        return np.array(rows, self.dtype, order="C")

    def read(self) -> tuple[Array, Array]:
        """The queries and the points."""
        with _reading(self.name):
            rows = self._matrices[0][:]
            asked = [matrix[: self.query_count] for matrix in self._matrices[1:]]
        points = self._checked(rows, "points")
        if asked:
            return self._checked(asked[0], "queries"), points
        held_out = np.arange(self.query_count) * (len(points) // self.query_count)
        return points[held_out], np.delete(points, held_out, axis=0)

    def check(self) -> None:
        """Refuse now what would fail in every worker."""
        from kernels.runtime.resources import spare_bytes

        if (needed := self.point_count * self.width * _BYTES_PER_ENTRY) > spare_bytes():
            self._refuse(
                f"timing every version on it takes about {needed / 1e9:,.1f} GB, "
                f"and {spare_bytes() / 1e9:,.1f} GB are free; give a part of it"
            )
        self.read()

    @cached_property
    def _digest(self) -> str:
        return hashlib.sha256(b"".join(hashlib.sha256(r).digest() for r in self.read())).hexdigest()

    def __repr__(self) -> str:
        """By content, so that a workload follows it."""
        return f"Vectors({self._digest}, {self.dtype})"


opened = cache(Vectors)


def cases_on(files: tuple[str, ...], metric: str) -> list[Case]:
    data = opened(files, metric)
    are_bits, is_narrow = data.metric == "hamming", data.width <= _WIDEST_TREE
    flat = "numpy faiss" + " torch sklearn" * (not are_bits)
    flat += " scipy pykdtree" * (
        is_narrow and data.metric == "euclidean" and data.dtype.kind == "f"
    )

    def case(job: Job, queries: int, rivals: str, detail: str, **settings: Any) -> Case:
        shape = f"{queries:,} x {data.point_count:,} x {data.width:,}"
        label = f"{data.name}, {shape} {'bits' if are_bits else data.dtype}, {detail}"
        settings |= {"data": data, "metric": data.metric}
        sizes = queries, data.point_count
        return Case(job, label, frozenset(), ("numba", *rivals.split()), sizes, settings)

    batch, few = data.query_count, min(data.query_count, 100)
    cases = [
        case(SEARCH, batch, flat, f"{data.metric}, k=10", k=10),
        case(SEARCH, few, flat, f"{data.metric}, k=100, index", k=100, indexed=True),
        case(SEARCH, 1, flat, f"{data.metric}, k=10, index", k=10, indexed=True),
    ]
    if data.metric == "euclidean" and data.dtype == np.float32:  # all that these peers take
        cases += [
            case(RADIUS_SEARCH, batch, "numpy faiss", "about 10 each", k=10),
            case(MASKED_SEARCH, batch, "numpy faiss", "50% allowed, k=10", k=10, share=0.5),
            case(GROWING_SEARCH, batch, "numpy faiss", "k=10", k=10),
        ]
    return cases
