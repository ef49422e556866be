"""The one top-k: per row, an unsorted list of (value, index) and a limit on what may join it.

Joining a list is two stores. Only when it is full is it cut back to its k best, which lowers the
limit. To start with a low limit, callers *seed* it: the minima of any k or more disjoint groups are
k different entries, so the k-th of those minima is no better than the k-th best of all.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.jit import helper, inline
from kernels.runtime.arrays import Array, largest, recycled_empty, whole_number
from kernels.runtime.errors import InputError
from kernels.search.selection.ordering import SPARE, put_in_order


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


def new_shortlist(rows: int, k: int, dtype: Any, room: int) -> Shortlist:
    """A run of SPARE entries may join a full list, and as many be read beyond those."""
    shape = rows + 1, room + SPARE
    limits = np.empty(rows, dtype)
    limits.fill(largest(dtype))
    values, indices = recycled_empty(shape, dtype), recycled_empty(shape, np.int64)
    return Shortlist(values, indices, np.zeros(rows, np.int64), limits, k, room)


class Seeding(NamedTuple):
    """A sample of `groups * each` runs of entries, which give a minimum per lane and group."""

    groups: int
    each: int  # 0 if there are too few runs to seed from
    available: int  # whole runs

    @staticmethod
    def of(count: int, k: int, lanes: int, hit_cost: float) -> Seeding:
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
