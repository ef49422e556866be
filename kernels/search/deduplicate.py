"""Repeated points. No code or tree can tell them apart, so each is searched once for all."""

import math

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import Array, frozen
from kernels.search.collectors.collector import Labels
from kernels.search.rows import Rows
from kernels.tiles.microkernels import HAMMING
from kernels.tiles.panels import Words

_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_DISTINCT = 0.9  # of the rows, beyond which copies are left in


@kernel
def _find_originals(words: Array, latest: Array, originals: Array) -> None:
    """`latest` is a hash table of rows. A collision only splits a group of copies in two."""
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
        originals[row] = originals[earlier] if earlier >= 0 and not differences else row


def deduplicated(points: Rows) -> tuple[Rows, Labels] | None:
    """The distinct rows, and the points that each stands for; None unless copies are many."""
    count = len(points.values)
    some = points.sample(math.isqrt(count) + 16).values
    if len(set(map(np.ndarray.tobytes, some))) > _MOST_DISTINCT * len(some):
        return None
    originals = np.empty(count, np.int64)
    words = Words.of(points.values.view(np.int8), HAMMING).words.view(np.uint32)
    _find_originals(words, np.full(4 * count, -1), originals)
    copies = np.bincount(originals)
    distinct = np.flatnonzero(copies)
    if len(distinct) > _MOST_DISTINCT * count:
        return None
    members, starts = np.argsort(originals, kind="stable"), np.r_[0, copies[distinct].cumsum()]
    return points.part(distinct), Labels(members=frozen(members), starts=frozen(starts))
