"""A task searches each block, and a tree of tasks merges them. Dask reruns any that are lost."""

from itertools import accumulate, pairwise
from typing import Any

import dask
import numpy as np
from dask.callbacks import Callback

from kernels.runtime.arrays import round_up
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import Progress, thread_count, threads
from kernels.search.out_of_core.questions import Question

_FAN_IN = 8
# A search's own overhead is about that of copying so many bytes: once, and for each neighbour.
_BYTES_PER_CALL, _BYTES_PER_NEIGHBOUR = 1 << 22, 1000
_JOINED_BYTES = 1 << 27


def _in_blocks(points: Any, question: Question, workers: int) -> Any:
    """Of whole rows. Chunks are joined if that takes less time than searching them apart."""
    sizes = np.array(points.chunks[0])
    overhead = _BYTES_PER_CALL + _BYTES_PER_NEIGHBOUR * question.k * len(question.queries)
    if 0 < points.nbytes < overhead * len(sizes):
        count = round_up(-(-points.nbytes // _JOINED_BYTES), workers)
        middles = sizes.cumsum() - sizes / 2
        sizes = np.bincount((middles * count / len(points)).astype(int), sizes).astype(int)
    return points.rechunk((tuple(sizes[sizes > 0].tolist()) or (0,), -1), method="tasks")


def _search(question: Question, block: Any, first: int, stop: int, thread_limit: int) -> Any:
    if block.shape[0] != stop - first:  # later indices would all be wrong
        raise InputError(f"a chunk of the points has {block.shape[0]:,} rows, not {stop - first:,}")
    with threads(thread_limit):
        return question.search(block, first)


def _merge(question: Question, *parts: Any) -> Any:
    return question.merge(list(parts))


def _mark(part: Any) -> None:
    """Shows that a block is done, with no hold on its answer."""


def _computed(whole: Any, parts: list[Any], client: Any, progress: Progress) -> Any:
    if progress is None:
        return whole.compute()
    marks, finished = [dask.delayed(_mark)(part) for part in parts], set()
    keys = {mark.key for mark in marks}

    def note(key: Any, *_: Any) -> None:
        if key in keys:
            finished.add(key)
            progress(len(finished) / len(keys))

    if client is None:
        with Callback(posttask=note):
            return dask.compute(whole, *marks)[0]
    from dask.distributed import as_completed

    result, *marked = client.compute([whole, *marks])
    try:
        for future, _ in as_completed(marked, with_results=True):
            note(future.key)
        return result.result()
    finally:
        client.cancel([result, *marked])


def answer(question: Question, points: Any, progress: Progress) -> Any:
    client = getattr(dask.base.get_scheduler(collections=[points]), "__self__", None)
    blocks = _in_blocks(points, question, max(1, sum(client.nthreads().values())) if client else 1)
    # Dask runs a task on each core, so several threads to a task only help with the last few.
    limit = min(thread_count(), -(-2 * thread_count() // blocks.npartitions))
    asked = dask.delayed(question, traverse=False)
    spans = pairwise(accumulate(blocks.chunks[0], initial=0))
    level = parts = [
        dask.delayed(_search)(asked, block, *span, limit)
        for block, span in zip(blocks.to_delayed().flat, spans, strict=True)
    ]
    while len(level) > 1:
        groups = (level[at : at + _FAN_IN] for at in range(0, len(level), _FAN_IN))
        level = [dask.delayed(_merge)(asked, *group) for group in groups]
    return question.finish(_computed(level[0], parts, client, progress))
