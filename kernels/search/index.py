"""Points that are prepared once, and can be added to."""

import os
import threading
from collections.abc import Sequence
from functools import cache
from typing import Any
from weakref import WeakSet

import numpy as np
from numpy.typing import ArrayLike

from kernels.runtime.arrays import Array, frozen
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import Progress
from kernels.search import answers
from kernels.search.arguments import (
    checked_mask,
    checked_progress,
    checked_radius,
    forced_strategy,
    given_rows,
)
from kernels.search.bits import Bits
from kernels.search.costs import Request
from kernels.search.data import Space, check_rows
from kernels.search.mapped import MappedFile
from kernels.search.rows import Rows
from kernels.search.segments import EXPECTED_BATCH, PreparedSegment, Segment, joined, to_merge
from kernels.search.selection.shortlist import check_k
from kernels.search.strategies.tiled import Tiled

# Added points wait for the next search, unless they are this many, and as many as all others.
_FEW_POINTS = 4096

_indexes: WeakSet[Index] = WeakSet()


def _renew_locks() -> None:
    """A forked child lacks the threads that held them."""
    for index in _indexes:
        index._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)


@cache
def _compile_for_any_query(space: Space, dtype: np.dtype, is_tiled: bool) -> None:
    """What only some queries need, so that none makes a live index wait. `space` has one column."""
    for kind in (bool,) if space.bits else (np.float32, np.float64):
        queries = space.rows("queries", (np.arange(100)[:, None] / 3).astype(kind))
    # Final scores turn rough if queries must be rounded, and `Interleaved` then scans as `Tiled`.
    if is_tiled and dtype.char in "bBf":
        points = Rows(frozen(np.arange(1000)[:, None] % 100, dtype))
        answers.k_nearest(queries, [Segment(points, space, Tiled.name)], space, 1)


class Index:
    """Points prepared once for many searches. There may be none at first.

    Later changes to `points` do not affect it: it keeps its own copy, on the card with
    `device="cuda"`. A read-only memory map is not copied; once its file changes, `search` refuses.
    `strategy` is as in `knn`. Any number of threads may search and add at once.
    """

    _file: MappedFile | None = None

    def __init__(
        self,
        points: ArrayLike | Bits,
        metric: str = "euclidean",
        device: str = "cpu",
        *,
        strategy: str | None = None,
    ) -> None:
        self._strategy = forced_strategy(strategy, device)
        given = given_rows("points", points, self._strategy)
        self._space, self._count = Space.of(metric, given), len(given)
        self._segments: tuple[PreparedSegment, ...] = ()
        self._waiting: list[Array | Bits] = []
        self._lock = threading.Lock()
        _indexes.add(self)
        if len(given):
            self._segments = (self._segment(given, self._space, 0, is_callers=True),)

    @property
    def metric(self) -> str:
        return self._space.name

    @property
    def device(self) -> str:
        return "cuda" if self._strategy == "cuda" else "cpu"

    @property
    def shape(self) -> tuple[int, int]:
        return self._count, self._space.width

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"<Index of {self._count:,} x {self._space.width:,}, {self.metric}, {self.device}>"

    def __reduce__(self) -> tuple[Any, ...]:
        if self.device == "cuda":
            raise TypeError("an Index on a GPU cannot be pickled; pickle its points")
        self._check_file()
        with self._lock:
            parts = [segment.as_given() for segment in self._segments] + self._waiting
            none = np.empty((0, self._space.width), bool if self._space.bits else np.uint8)
            # Panels are laid out for one kind of CPU, so a pickle holds the points.
            points = joined(parts or [none], self._space)
        return Index, (points, self.metric)

    def _kept(self, values: Array) -> Array:
        """The caller's array, safe from later changes."""
        self._file = MappedFile.behind(values)
        return values if self._file else frozen(values.copy())

    def _check_file(self) -> None:
        if self._file:
            self._file.check_unchanged()

    def _read(self, name: str, rows: ArrayLike | Bits) -> Any:
        """Among bits, zeros and ones of any dtype are bits too."""
        given = given_rows(name, rows, self._strategy)
        self._check_file()
        if self._space.bits and isinstance(given, np.ndarray) and given.dtype != bool:
            return binary if ((binary := given != 0) == given).all() else given
        return given

    def _segment(self, given: Any, space: Space, first: int, is_callers: bool) -> PreparedSegment:
        rows = space.unchecked_rows("points", given, compact=space.metric.is_of_gaps)
        if is_callers:  # `add` has checked all others
            check_rows("points", rows)
        source = given.words if isinstance(given, Bits) else given
        if is_callers and self.device == "cpu" and np.may_share_memory(rows.values, source):
            rows = rows._replace(values=self._kept(rows.values))
        segment = PreparedSegment(rows, space, self._strategy, first)
        segment.original = np.array(given) if space.extended else None
        segment.prepare(EXPECTED_BATCH if is_callers else min(len(given), EXPECTED_BATCH))
        if self.device == "cpu":
            is_tiled = Tiled.supports(Request.of(1, rows.values, space.metric, 1))
            _compile_for_any_query(space._replace(width=1), rows.values.dtype, is_tiled)
        return segment

    def add(self, points: ArrayLike | Bits) -> None:
        """Append a copy of `points`, which take the next indices. If it fails, none is added."""
        self._refuse_gpu("add")
        given = self._read("points", points)
        with self._lock:
            space = self._space.including("new points", given)
            rows = space.rows("points", given)
            if not len(given):
                return
            copy = np.array(given if space.extended else rows.values)
            own = Bits(copy, space.width) if space.bits else copy
            count, prepared = self._count + len(given), sum(s.count for s in self._segments)
            is_due = count - prepared >= max(_FEW_POINTS, prepared)
            if is_due or space != self._space or self._strategy:  # a forced one may refuse them
                self._take_in([*self._waiting, own], space)
            else:
                self._waiting.append(own)
                self._count = count

    def _take_in(self, parts: list[Array | Bits], space: Space) -> None:
        """Make a segment of the waiting `parts`. A mapped file stays where it is, if it can."""
        movable = self._segments[1:] if self._file else self._segments
        merged = to_merge(movable, sum(map(len, parts)))
        staying = self._segments[: len(self._segments) - merged] if space == self._space else ()
        points = joined([s.as_given() for s in self._segments[len(staying) :]] + parts, space)
        self._check_file()
        segment = self._segment(points, space, sum(s.count for s in staying), is_callers=False)
        self._segments, self._waiting, self._space = (*staying, segment), [], space
        self._count, self._file = segment.first + segment.count, self._file if staying else None

    def _refuse_gpu(self, what: str) -> None:
        if self.device == "cuda":
            raise InputError(f'an Index with device="cuda" has no {what}')

    def _posed(
        self, queries: ArrayLike | Bits, mask: ArrayLike | None
    ) -> tuple[Rows, Sequence[Segment], Space, Array | None]:
        given = self._read("queries", queries)
        with self._lock:
            if self._waiting:
                self._take_in(self._waiting, self._space)
            segments, own, count = self._segments, self._space, self._count
        space = own.including("queries", given)
        space = space if self.device == "cpu" else own  # the card's points cannot be read anew
        if mask is not None:
            self._refuse_gpu("mask")
        allowed = None if mask is None else checked_mask(mask, count)
        return space.rows("queries", given), segments, space, allowed

    def search(
        self,
        queries: ArrayLike | Bits,
        k: int,
        mask: ArrayLike | None = None,
        *,
        progress: Progress = None,
    ) -> tuple[Array, Array]:
        """The same as `knn(queries, points, k, metric, device)`.

        `mask` has a bool for each point, and only those where it is true can be returned.
        """
        k = check_k(k, self._count, "points")
        asked, segments, space, allowed = self._posed(queries, mask)
        if allowed is not None:
            check_k(k, int(np.count_nonzero(allowed)), "points that the mask allows")
        found = answers.k_nearest(asked, segments, space, k, allowed, checked_progress(progress))
        self._check_file()
        return found

    def search_radius(
        self,
        queries: ArrayLike | Bits,
        radius: float,
        mask: ArrayLike | None = None,
        *,
        progress: Progress = None,
    ) -> tuple[Array, Array, Array]:
        """The same as `radius_search(queries, points, radius, metric)`; `mask` as in `search`."""
        self._refuse_gpu("search_radius")
        asked, segments, space, allowed = self._posed(queries, mask)
        reach, progress = checked_radius(radius, space.metric), checked_progress(progress)
        found = answers.within_radius(asked, segments, space, reach, allowed, progress)
        self._check_file()
        return found
