"""Timing cases in interleaved rounds, each implementation in a process of its own."""

import multiprocessing
import os
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from time import perf_counter
from typing import Any
from unittest import mock

from benchmarks import machine
from benchmarks.case import Case
from benchmarks.ratios import FEWEST_ROUNDS
from benchmarks.record import FAILED, OK, Measurement, Record
from benchmarks.worker import serve

_ENOUGH_SECONDS = 6  # after which an implementation that has had the fewest rounds gets no more


@contextmanager
def _inherited(threads: int, cache: str | None) -> Iterator[None]:
    """What a new process takes from this one."""
    variables = machine.thread_limits(threads) | {"DIGITBENCH_OFFLINE": "1", "JAX_PLATFORMS": "cpu"}
    if cache:
        variables["NUMBA_CACHE_DIR"] = cache
    with mock.patch.dict(os.environ, variables), ExitStack() as stack:
        if hasattr(os, "sched_setaffinity"):
            cpus = sorted(os.sched_getaffinity(0))
            os.sched_setaffinity(0, cpus[:threads])
            stack.callback(os.sched_setaffinity, 0, cpus)
        yield


class _Worker:
    def __init__(self, impl: str, threads: int, cache: str | None) -> None:
        context = multiprocessing.get_context("spawn")
        self.connection, theirs = context.Pipe()
        self.process = context.Process(target=serve, args=(theirs, impl))
        with _inherited(threads, cache):
            self.process.start()
        theirs.close()

    def ask(self, action: str, case: str, timeout: float, truth: Any = None) -> dict[str, Any]:
        try:
            self.connection.send((action, case, truth))
            if self.connection.poll(timeout):
                return self.connection.recv()
            reason = f"took more than {timeout:g} s"
        except EOFError, OSError:
            self.process.join(1)
            reason = f"its process died with status {self.process.exitcode}"
        self.stop()
        return {"status": FAILED, "reason": reason}

    def stop(self) -> None:
        self.process.kill()
        self.process.join()


class _Session:
    def __init__(self, record: Record, rounds: int, timeout: float) -> None:
        self.record, self.rounds, self.timeout = record, rounds, timeout
        self.workers: dict[tuple[str, int], _Worker] = {}

    def _ask(
        self, action: str, entry: Measurement, cache: str | None = None, truth: Any = None
    ) -> dict[str, Any]:
        key = entry.impl, entry.threads
        if cache and key in self.workers:
            self.workers[key].stop()
        if key not in self.workers or not self.workers[key].process.is_alive():
            self.workers[key] = _Worker(*key, cache)
        return self.workers[key].ask(action, entry.case, self.timeout, truth)

    def _peak(self, kind: str, threads: int) -> float:
        rates, key = [machine.peak(kind, threads) for _ in range(7)], f"{kind}/{threads}"
        self.record.peaks[key] = max(self.record.peaks.get(key, 0), *rates)
        return statistics.median(rates)

    def _round(self, entry: Measurement) -> None:
        reply = self._ask("round", entry)
        if "status" in reply:
            vars(entry).update(reply)
            return
        entry.rounds.append(reply["samples"])
        entry.peak_bytes = max(entry.peak_bytes, reply["peak_bytes"])
        if entry.impl == "numba":
            entry.control.append(self._peak("float32", entry.threads))
            self._peak(entry.operation_kind or "float32", entry.threads)

    def measure(
        self, case: Case, impls: list[str], threads: Sequence[int], cache: str | None
    ) -> list[Measurement]:
        """With an empty `cache`, Numba starts afresh, so that its compile time is whole."""
        shared: dict[str, Any] = {
            "workload": case.workload,
            "series": case.series,
            "size": case.size,
        }
        entries = [
            Measurement(case.name, impl, count, **shared) for count in threads for impl in impls
        ]
        truth = None
        for entry in entries:
            facts = self._ask("prepare", entry, cache if entry.impl == "numba" else None, truth)
            truth = facts.pop("truth", truth)
            vars(entry).update(facts)
            if not cache or entry.impl != "numba":
                entry.compile_seconds = 0.0
        spent = [0.0] * len(entries)
        for number in range(self.rounds):
            for place in range(len(entries))[:: -1 if number % 2 else 1]:
                entry = entries[place]
                enough = number >= FEWEST_ROUNDS and (
                    entry.estimate or spent[place] > _ENOUGH_SECONDS
                )
                if entry.status == OK and not enough:
                    start = perf_counter()
                    self._round(entry)
                    spent[place] += perf_counter() - start
        return entries

    def close(self) -> None:
        for worker in self.workers.values():
            worker.stop()


def run(
    cases: list[Case], options: Any, path: Path, finished: Callable[[list[Measurement]], None]
) -> Record:
    """Measure the cases, saving the record to `path` after each."""
    created = datetime.now(UTC).isoformat(timespec="seconds")
    record = Record(
        created, options.preset, machine.commit(), machine.description(), machine.libraries()
    )
    record.complete, session = False, _Session(record, options.rounds, options.timeout)
    try:
        for case in cases:
            impls = [impl for impl in case.impls if not options.impl or impl in options.impl]
            with tempfile.TemporaryDirectory() as empty:
                entries = session.measure(
                    case, impls, options.threads, None if options.warm else empty
                )
            record.measurements += entries
            record.complete = case is cases[-1]
            record.save(path)
            finished(entries)
    finally:
        session.close()
    return record
