"""One thread pool for all kernels.

Kernels release the GIL, so plain threads run them in parallel. Unlike Numba's `prange` layers,
this survives `fork` and concurrent callers, and Ctrl-C gets in between two tasks.
"""

import itertools
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from queue import SimpleQueue
from typing import Any

from kernels.runtime.arrays import whole_number
from kernels.runtime.resources import default_threads

# Is told the share of some work that is done, on the thread that asked for the work.
type Progress = Callable[[float], object] | None

# A second thread pays for itself from about this many vector instructions.
WORTH_A_THREAD = 500_000
# About 20 ms of vector instructions: the longest that a task should keep Ctrl-C waiting.
LONGEST_TASK = 50_000_000

_limit: ContextVar[int | None] = ContextVar("threads", default=None)


def thread_count() -> int:
    """The number of threads that a kernel called from here would use."""
    return _limit.get() or default_threads()


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Run this thread's kernels on `count` threads. BLAS and Numba settings are not touched."""
    token = _limit.set(whole_number("the thread count", count))
    try:
        yield
    finally:
        _limit.reset(token)


def split(count: int, cost: float, multiple: int = 1, most: int | None = None) -> list[slice]:
    """Cut `count` items of `cost` vector instructions each into even shares for the threads.

    Shares start at multiples of `multiple` and, rounding aside, hold at most `most` items.
    """
    work = count * cost
    if work < WORTH_A_THREAD and not most:
        return [slice(0, count)] if count else []
    workers = min(thread_count(), int(work / WORTH_A_THREAD) + 1)
    shares = max(int(work / LONGEST_TASK) + 1, -(-count // most) if most else 1)
    shares = -(-shares // workers) * workers
    size = max(1, -(-count // (shares * multiple))) * multiple
    return [slice(start, min(start + size, count)) for start in range(0, count, size)]


class _Job:
    """Tasks that the caller and any idle workers take in turn."""

    def __init__(self, function: Callable[[Any], object], tasks: list[Any]) -> None:
        self.function = function
        self.tasks = deque(enumerate(tasks))
        self.results: list[Any] = [None] * len(tasks)
        self.outcomes: SimpleQueue[BaseException | None] = SimpleQueue()

    def work(self) -> None:
        while True:
            try:
                number, task = self.tasks.popleft()
            except IndexError:
                return
            try:
                self.results[number] = self.function(task)
            except BaseException as error:  # SystemExit too, or the caller would wait for ever
                self.tasks.clear()
                self.outcomes.put(error)
            else:
                self.outcomes.put(None)


class _Pool:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.jobs: SimpleQueue[_Job] = SimpleQueue()
        self.size = 0

    def offer(self, job: _Job, helpers: int) -> None:
        while self.size < helpers:
            self.size += 1
            threading.Thread(target=self._serve, name="digitbench", daemon=True).start()
        for _ in range(helpers):
            self.jobs.put(job)

    def _serve(self) -> None:
        _limit.set(1)
        while True:
            self.jobs.get().work()


_pool = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.reset)


def run_all[Task, Result](
    function: Callable[[Task], Result], tasks: Iterable[Task]
) -> list[Result]:
    """`function` of every task, computed on this thread and the pool's."""
    waiting = list(tasks)
    if len(waiting) < 2 or thread_count() == 1:
        return [function(task) for task in waiting]
    job, helpers = _Job(function, waiting), min(thread_count(), len(waiting)) - 1
    token = _limit.set(1)  # tasks that call kernels do not fan out again
    try:
        _pool.offer(job, helpers)
        job.work()
        for _ in waiting:
            if (error := job.outcomes.get()) is not None:
                raise error
        return job.results
    finally:
        job.tasks.clear()
        _limit.reset(token)


def run_with_progress[Task, Result](
    function: Callable[[Task], Result], tasks: list[Task], progress: Progress
) -> list[Result]:
    """`run_all`, for tasks of about one size."""
    if progress is None:
        return run_all(function, tasks)
    caller, finished = threading.get_ident(), itertools.count(1)

    def counted(task: Task) -> Result:
        result, share = function(task), next(finished) / len(tasks)
        if share < 1 and threading.get_ident() == caller:
            progress(share)
        return result

    results = run_all(counted, tasks)
    progress(1.0)
    return results
