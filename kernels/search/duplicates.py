"""Repeated points. No code can tell them apart, so a lossy search would rescore every copy.

Ties go to the lower index, so a point with k earlier copies is nobody's neighbour. Sorting the
points by their number of earlier copies lets a search for any k stop before those.
"""

import numpy as np

from kernels.arrays import Array
from kernels.jit import kernel
from kernels.search.fitting import sample
from kernels.search.lossless import as_words
from kernels.search.metrics import Rows

_SAMPLE = 40


def are_repetitive(points: Rows) -> bool:
    rows = sample(points, _SAMPLE).values
    return len({row[:256].tobytes() for row in rows}) < 0.9 * len(rows)


@kernel
def _count_copies(words: Array, factors: Array, latest: Array, copies: Array) -> None:
    """`latest` is a hash table of rows. A collision only makes a count too low, which is safe."""
    for row in range(len(words)):
        own, mixed = words[row], np.uint64(0)
        for word in range(len(own)):
            mixed += own[word] * factors[word]
        slot = (mixed >> np.uint64(32)) % np.uint64(len(latest))
        earlier, latest[slot] = latest[slot], row
        other, differences = words[earlier], 0
        for word in range(len(own)):
            differences |= own[word] ^ other[word]
        copies[row] = copies[earlier] + 1 if earlier >= 0 and not differences else 0


def earlier_copies(points: Rows) -> Array:
    """For each point, a lower bound on the number of identical ones before it."""
    words, count = as_words(points.values).view(np.uint32), len(points.values)
    factors = np.random.default_rng(0).integers(0, 2**64, words.shape[1], np.uint64)
    copies = np.empty(count, np.int64)
    _count_copies(words, factors, np.full(4 * count, -1), copies)
    return copies
