"""The one top-k: per row, an unsorted list of (value, index) and a limit on what may join it.

Joining a list is two stores. Only when it is full is it cut back to its k best, which lowers the
limit. To start with a low limit, callers *seed* it: the minima of any k or more disjoint groups are
k different entries, so the k-th of those minima is no better than the k-th best of all.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from kernels.jit import helper, inline, kernel
from kernels.runtime.arrays import Array, aligned_empty, round_up, whole_number
from kernels.runtime.errors import InputError
from kernels.search.ordering import SHORT, SPARE, put_in_order
from kernels.simd.arithmetic import count_bits, lowest_bit
from kernels.simd.memory import load, load_some, store, zeros

MOST_AT_ONCE = 32  # entries that may join between two checks for room
_LANE_NUMBERS = np.arange(MOST_AT_ONCE, dtype=np.int64)


class Shortlist(NamedTuple):
    values: Array
    indices: Array
    counts: Array
    limits: Array  # no larger value can be among the k best
    k: int
    room: int  # a longer list has to be cut back


def check_k(k: int, available: int, what: str) -> int:
    if whole_number("k", k) > available:
        raise InputError(f"k={k} is more than the {available} {what}")
    return int(k)


def largest(dtype: DTypeLike) -> Any:
    kind = np.dtype(dtype)
    return np.inf if kind.kind == "f" else (1 << 8 * kind.itemsize - (kind.kind == "i")) - 1


def new_shortlist(rows: int, k: int, dtype: DTypeLike, room: int = 0) -> Shortlist:
    room = max(room, 2 * k, SHORT - 1)
    shape = rows, round_up(room + MOST_AT_ONCE, SHORT) + SPARE
    counts, limits = np.zeros(rows, np.int64), np.full(rows, largest(dtype), dtype)
    values, indices = aligned_empty(shape, dtype), np.empty(shape, np.int64)
    return Shortlist(values, indices, counts, limits, k, room)


class Seeding(NamedTuple):
    """A sample of `groups * each` runs of entries, which give a minimum per lane and group."""

    groups: int
    each: int  # 0 if there are too few runs to seed from
    available: int  # whole runs

    @staticmethod
    def of(count: int, k: int, lanes: int, hit_cost: float) -> "Seeding":
        """`hit_cost` is that of an entry that passes the limit, in units of looking at one."""
        groups, runs = -(-2 * k // lanes), count // lanes
        # Every doubling of the sample spares about k hits.
        each = 2 + int(2 * k * hit_cost / (groups * lanes))
        return Seeding(groups, min(each, runs // groups), runs)

    def runs(self) -> Array:
        """Spread from the first to the last, since sorted entries have their best at an end."""
        count = self.groups * self.each
        return np.arange(count) * (self.available - 1) // max(1, count - 1)


@inline
def add_lanes(lists: Shortlist, row: int, values: Array, at: int, lanes: int, first: int) -> bool:
    """Add (values[at + i], first + i) for each set bit i of `lanes`; tell if the list is full."""
    count = np.uint64(lists.counts[row])
    if lanes > 0xFF and not lanes & (lanes + 1):  # a run from lane 0, as before any limit
        numbers, size = load(_LANE_NUMBERS, 0, zeros(values, 1, MOST_AT_ONCE)), count_bits(lanes)
        store(lists.values, (row, count), load_some(values, at, size, numbers))
        store(lists.indices, (row, count), numbers + first)
        count, lanes = count + np.uint64(size), 0
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        lists.values[row, count] = values[np.uint64(at + lane)]
        lists.indices[row, count] = first + lane
        count += np.uint64(1)
    lists.counts[row] = count
    return lists.counts[row] > lists.room


@inline
def add(lists: Shortlist, row: int, value: float, index: int) -> None:
    """Add an entry if it is within the limit. There is no branch to mispredict."""
    count = np.uint64(lists.counts[row])
    lists.values[row, count], lists.indices[row, count] = value, index
    lists.counts[row] += value <= lists.limits[row]


@helper
def cut_back(lists: Shortlist, row: int) -> None:
    """Keep the k best. If there are that many, the worst of them becomes the limit."""
    if lists.counts[row] >= lists.k:
        put_in_order(lists.values[row], lists.indices[row], lists.counts[row], lists.k - 1, lists.k)
        lists.counts[row], lists.limits[row] = lists.k, lists.values[row, lists.k - 1]


@inline
def fold_minima(minima: Array, count: int, k: int) -> int:
    """Merge groups while more than enough remain, and return their number."""
    while count >= 4 * k and count % 2 == 0:
        count //= 2
        for group in range(count):
            minima[group] = min(minima[group], minima[np.uint64(count + group)])
    return count


@helper
def seed_limit(lists: Shortlist, row: int, count: int) -> None:
    """Set the limit from the minima in the row's first `count` values, and leave it empty."""
    lists.counts[row] = fold_minima(lists.values[row], count, lists.k)
    for group in range(lists.counts[row]):
        lists.indices[row, group] = group
    cut_back(lists, row)
    lists.counts[row] = 0


@inline
def write_best(lists: Shortlist, row: int, values: Array, indices: Array) -> None:
    count = lists.counts[row]
    put_in_order(lists.values[row], lists.indices[row], count, 0, lists.k)
    for place in range(min(count, lists.k)):
        values[place], indices[place] = lists.values[row, place], lists.indices[row, place]


@kernel
def _write_all(lists: Shortlist, values: Array, indices: Array) -> None:
    for row in range(len(values)):
        write_best(lists, np.uint64(row), values[row], indices[row])


def best_of(lists: Shortlist) -> tuple[Array, Array]:
    """Each row's k best in order, as float64. Every list must hold that many."""
    shape = len(lists.counts), lists.k
    values, indices = np.empty(shape), np.empty(shape, np.int64)
    _write_all(lists, values, indices)
    return values, indices


def merged(parts: list[tuple[Array, Array]], k: int) -> tuple[Array, Array]:
    """The k best of each row, from the best of several searches."""
    if len(parts) == 1:
        return parts[0]
    values, indices = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    rows, count = values.shape
    lists = new_shortlist(rows, k, np.float64, count)
    lists.values[:, :count], lists.indices[:, :count], lists.counts[:] = values, indices, count
    return best_of(lists)
