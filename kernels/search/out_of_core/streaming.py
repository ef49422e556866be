"""A memory map is read once, from start to end. Only one block's copy and codes exist at a time."""

from typing import Any

from kernels.runtime.parallel import Progress
from kernels.search.bits import Bits
from kernels.search.mapped import is_mapped
from kernels.search.out_of_core.questions import Question

BLOCK_ENTRIES = 1 << 25  # numbers, or words of bits: 256 MB if they must be copied to float64
_LEAST_WIDTH = 16  # for narrower rows, what a strategy keeps about each counts for more


def _stored(points: Any) -> Any:
    return points.words if isinstance(points, Bits) else points


def _block_count(points: Any) -> int:
    count, width = _stored(points).shape
    return min(count, -(-count * max(width, _LEAST_WIDTH) // BLOCK_ENTRIES))


def is_worth_streaming(points: Any) -> bool:
    return is_mapped(_stored(points)) and _block_count(points) > 1


def answer(question: Question, points: Any, progress: Progress) -> Any:
    count, done, parts = _block_count(points), 0, []

    def of_all_blocks(share: float) -> None:
        if progress is not None:
            progress((done + share) / count)

    for done in range(count):
        first, stop = (len(points) * end // count for end in (done, done + 1))
        parts.append(question.search(points[first:stop], first, of_all_blocks))
        parts = [question.merge(parts)]
    return question.finish(parts[0])
