"""Starting workers with equal threads, and asking them so that a crash loses one measurement."""

import multiprocessing
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any
from unittest import mock

from benchmarks import machine
from benchmarks.case import WrongAnswer
from benchmarks.choice import Choice
from benchmarks.jobs import Skip
from benchmarks.measuring.worker import Brief, Source, serve
from benchmarks.own.failures import Failure
from benchmarks.record import FAILED, SKIPPED, WRONG, Measurement

_STATUSES = {Skip: SKIPPED, WrongAnswer: WRONG, Failure: FAILED}
_PATH = list(sys.path)  # before a user's folder, which may hold another `benchmarks`, joins it


@contextmanager
def _inherited(threads: int, cache: str | None) -> Iterator[None]:
    """What a new process takes from this one."""
    variables = machine.thread_limits(threads) | {"DIGITBENCH_OFFLINE": "1", "JAX_PLATFORMS": "cpu"}
    if cache:
        variables["NUMBA_CACHE_DIR"] = cache
    with mock.patch.dict(os.environ, variables), ExitStack() as stack:
        stack.enter_context(mock.patch.object(sys, "path", _PATH))
        if hasattr(os, "sched_setaffinity"):
            cpus = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, cpus[:threads])
            stack.callback(os.sched_setaffinity, 0, cpus)
        yield


def _death(status: int | None) -> str:
    if status is None or status >= 0:
        return f"its process died with status {status}"
    hint = "; NUMBA_BOUNDSCHECK=1 finds a bad index" * (-status in (signal.SIGSEGV, signal.SIGABRT))
    return f"its process died ({signal.strsignal(-status)}){hint}"


class _Worker:
    def __init__(self, brief: Brief, threads: int, cache: str | None) -> None:
        self.brief, context = brief, multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, brief))
        with _inherited(threads, cache):
            self.process.start()
        theirs.close()

    def ask(self, request: tuple[Any, ...], timeout: float) -> Any:
        try:
            self.connection.send(request)
            if self.connection.poll(timeout):
                return self.connection.recv()
            reason = f"took more than {timeout:g} s"
        except EOFError, OSError:
            self.process.join(1)
            reason = _death(self.process.exitcode)
        self.stop()
        return Failure(reason)

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


class Workers(AbstractContextManager["Workers"]):
    """A process for each version and thread count, started when it is first needed."""

    def __init__(self, choice: Choice, timeout: float, source: Source | None = None) -> None:
        self.choice, self.timeout, self.source = choice, timeout, source
        self._running: dict[tuple[str, int], _Worker] = {}
        self._truth: tuple[str, Any] = "", None
        self._shown: set[str] = set()

    def start(self, entry: Measurement, file: str | None, cache: str | None = None) -> None:
        """`file` holds the version, if a user wrote it. A `cache` needs a new process."""
        key = entry.impl, entry.threads
        worker = self._running.get(key)
        brief = Brief(entry.impl, self.choice.only_with(file).as_json(), self.source)
        if worker and not cache and worker.process.is_alive() and worker.brief == brief:
            return
        if worker:
            worker.stop()
        self._running[key] = _Worker(brief, entry.threads, cache)

    def ask(self, entry: Measurement, *request: Any) -> Any:
        """The reply; or None, and then the entry has its status and reason."""
        reply = self._running[entry.impl, entry.threads].ask(request, self.timeout)
        if type(reply) not in _STATUSES:
            return reply
        entry.status, entry.reason = _STATUSES[type(reply)], reply.args[0]
        if isinstance(reply, Failure) and reply.traceback and reply.traceback not in self._shown:
            self._shown.add(reply.traceback)
            print(f"{entry.impl} failed on {entry.case}\n{reply.traceback}", file=sys.stderr)
        return None

    def prepare(self, entry: Measurement) -> None:
        """Have the version set up and judged, and note the facts that this shows."""
        case, truth = self._truth
        facts = self.ask(entry, "prepare", entry.case, truth if case == entry.case else None) or {}
        if "truth" in facts:
            self._truth = entry.case, facts.pop("truth")
        vars(entry).update(facts)

    def versions(self, preset: str) -> list[tuple[str, str, str]]:
        """The case, name and file of each version of a user's; none if a file cannot be loaded."""
        worker = _Worker(Brief("", self.choice.as_json(), self.source), 1, None)
        try:
            found = worker.ask(("versions", preset), self.timeout)
        finally:
            worker.stop()
        return found if isinstance(found, list) else []

    def __exit__(self, *_: Any) -> None:
        """Stops every process. They start again if they are needed."""
        while self._running:
            self._running.popitem()[1].stop()
