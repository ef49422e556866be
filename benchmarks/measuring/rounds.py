"""The timing policy of every face: how long a round is, and what is noted beside its times."""

import math
import os
import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from benchmarks.jobs import Call, Estimate
from experiments.runner.timing import steady_times, timed

ROUND_SECONDS, ROUNDS, FEWEST_ROUNDS = 0.1, 7, 3
MOST_SAMPLES = 100  # that are kept of a round


@dataclass
class Round:
    samples: list[float] = field(default_factory=list)  # seconds of single calls
    calls: int = 0  # of which the samples are an even selection
    others: float = 0.0  # the CPUs that other programs kept busy, of those that ours may use
    stolen: float = 0.0  # the share of their time that a virtual machine's host kept


def wait_until_idle() -> None:
    """BLAS and OpenMP threads spin for a while after their work. Let them fall asleep."""
    for _ in range(100):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def _our_cpus() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(psutil.cpu_count()))


def _clocks() -> tuple[float, float, float]:
    """Seconds so far: on the wall, used by other programs on our CPUs, and stolen from those."""
    process, ours = psutil.Process(), 0.0
    for child in process.children(recursive=True):  # as of a process pool
        with suppress(psutil.Error):
            ours += sum(child.cpu_times()[:4])
    every, allowed = psutil.cpu_times(percpu=True), _our_cpus()
    ours += time.process_time() + sum(process.cpu_times()[2:4])
    cpus = [every[cpu] for cpu in allowed if cpu < len(every)]
    busy = sum(cpu.user + cpu.system + getattr(cpu, "nice", 0) for cpu in cpus)
    return time.perf_counter(), busy - ours, sum(getattr(cpu, "steal", 0) for cpu in cpus)


@contextmanager
def watching_load() -> Iterator[Round]:
    """The round's load is filled in at the end."""
    timing, before = Round(), _clocks()
    yield timing
    wall, others, stolen = (now - then for now, then in zip(_clocks(), before, strict=True))
    cpus = len(_our_cpus())
    spare = max(0, cpus - int(os.environ.get("NUMBA_NUM_THREADS", cpus)))
    timing.others = round(max(0, others / wall - spare), 3)
    timing.stolen = round(max(0, stolen / wall / cpus), 3)


def time_round(call: Call, seconds: float = ROUND_SECONDS) -> Round:
    """However quick the call, a round lasts its time, and its samples span all of it."""
    with watching_load() as timing:
        answer, samples = steady_times(call, seconds)
    timing.calls, kept = len(samples), samples[:: math.ceil(len(samples) / MOST_SAMPLES)]
    timing.samples = [answer.seconds] if isinstance(answer, Estimate) else kept
    return timing


def _seconds_queued() -> float:
    """For which this process's threads were ready but had no CPU. Only Linux tells."""
    nanoseconds = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):
            nanoseconds += int(file.read_text().split()[1])
    return nanoseconds / 1e9


def time_turn(call: Call, seconds: float) -> tuple[float, float]:
    """The usual call's time, and the share of the turn in which a thread waited for a CPU.

    A turn is too short for the clocks of `watching_load`.
    """
    queued = _seconds_queued()
    (answer, samples), wall = timed(lambda: steady_times(call, seconds))
    usual = answer.seconds if isinstance(answer, Estimate) else statistics.median(samples)
    return usual, round(max(0, _seconds_queued() - queued) / wall, 3)
