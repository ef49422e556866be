"""Repeated points. No code can tell them apart, so a lossy search would rescore every copy.

Ties go to the lower index, so a point with k earlier copies is nobody's neighbour, and can go.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import Array
from kernels.search.fitting import sample
from kernels.search.lossless import as_words
from kernels.search.metrics import Rows
from kernels.search.screen import Screen

_MIXER = np.uint64(0x9E3779B97F4A7C15)


@kernel
def _count_copies(words: Array, latest: Array, copies: Array) -> None:
    """`latest` is a hash table of rows. A collision only makes a count too low, which is safe."""
    for row in range(len(words)):
        own, mixed = words[row], np.uint64(0)
        for word in range(len(own)):
            mixed += (
                np.uint64(own[word] ^ own[word] >> 15) * _MIXER * np.uint64(2 * word * word + 1)
            )
        slot = (mixed ^ mixed >> np.uint64(32)) * _MIXER % np.uint64(len(latest) - 1)
        earlier, latest[slot] = latest[slot], row
        other, differences = words[earlier], 0
        for word in range(len(own)):
            differences |= own[word] ^ other[word]
        copies[row] = copies[earlier] + 1 if earlier >= 0 and not differences else 0


def _earlier_copies(points: Rows) -> Array:
    """For each point, a lower bound on the number of identical ones before it."""
    words, count = as_words(points.values).view(np.uint32), len(points.values)
    copies = np.empty(count, np.int64)
    _count_copies(words, np.full(4 * count, -1), copies)
    return copies


def without_spare_copies(points: Rows, k: int) -> Array | None:
    """The points that can be among k nearest; None unless that leaves many out."""
    some = _earlier_copies(sample(points, math.isqrt(len(points.values)) + 16))
    if np.count_nonzero(some) < 0.1 * len(some):
        return None
    kept = np.flatnonzero(_earlier_copies(points) < k)
    return kept if len(kept) < 0.9 * len(points.values) else None


@dataclass(frozen=True)
class Thinned(Screen):
    """Another screen, of only the points that `kept` lists."""

    inner: Screen
    kept: Array
    most_k: int
    divisible = False

    @property
    def places(self) -> int:
        return self.inner.places

    @property
    def pair_cost(self) -> float:
        return self.inner.pair_cost

    def arrange(self, queries: Rows) -> tuple[Any, Array | None]:
        return self.inner.arrange(queries)

    def search(self, queries: Any, span: slice, k: int) -> tuple[Array, Array]:
        scores, places = self.inner.search(queries, span, k)
        return scores, self.kept.take(places)
