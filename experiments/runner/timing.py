"""Timing a call, with Numba's compiling and cache loading kept apart."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

from numba.core import event

_MOST_COMPILING_CALLS = 10


class Preparation(event.Listener):
    """Adds up the wall time during which any thread compiles or loads a kernel."""

    def __init__(self) -> None:
        self.seconds = 0.0
        self.compiled = False
        self._depth = 0
        self._since = 0.0
        self._lock = threading.Lock()

    def on_start(self, happening: Any) -> None:
        with self._lock:
            self.compiled |= happening.kind == "numba:compile"
            self._since = self._since if self._depth else perf_counter()
            self._depth += 1

    def on_end(self, happening: Any) -> None:
        with self._lock:
            self._depth -= 1
            self.seconds += 0.0 if self._depth else perf_counter() - self._since


@contextmanager
def watching_preparation() -> Iterator[Preparation]:
    listener = Preparation()
    with (
        event.install_listener("numba:compiler_lock", listener),
        event.install_listener("numba:compile", listener),
    ):
        yield listener


def timed(call: Callable[[], Any]) -> tuple[Any, float]:
    start = perf_counter()
    return call(), perf_counter() - start


def steady_times(
    call: Callable[[], Any], seconds: float, most: float = math.inf
) -> tuple[Any, list[float]]:
    """The one timing loop: the last answer, and the time of each call over about `seconds`.

    A call that compiled or loaded anything does not count, and nor does freeing an answer.
    """
    samples: list[float] = []
    with watching_preparation() as preparation:
        for _ in range(_MOST_COMPILING_CALLS):
            prepared, deadline = preparation.seconds, perf_counter() + seconds
            while True:
                answer = None
                answer, elapsed = timed(call)
                if preparation.seconds != prepared:
                    break
                samples.append(elapsed)
                if len(samples) >= most or perf_counter() >= deadline:
                    return answer, samples
    raise RuntimeError("it compiles in every call; define its Numba functions outside the call")


def duration(seconds: float) -> str:
    """Three significant digits in a fitting unit."""
    for unit, size, start in (("h", 3600, 7200), ("min", 60, 120), ("s", 1, 1), ("ms", 1e-3, 1e-3)):
        if seconds >= 0.9995 * start:
            return f"{three_digits(seconds / size)} {unit}"
    return f"{three_digits(seconds * 1e6)} µs"


def three_digits(number: float) -> str:
    """Below 1, two."""
    rounded = float(f"{number:.3g}")
    places = 2 - math.floor(math.log10(abs(rounded))) - (rounded < 1) if rounded else 2
    return f"{rounded:,.{max(0, places)}f}"
