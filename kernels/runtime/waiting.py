"""While Numba works: Ctrl-C is held back, and a long wait is explained.

Numba fills its tables of types and functions as it goes, and never returns to what an interrupt
made it skip. So the signal waits for the next checkpoint, at which failing is safe.
"""

import gc
import math
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from time import perf_counter
from typing import Any

_PATIENCE, _BREAK = 1.0, 2.0  # seconds
_NOTICE = (
    "digitbench is compiling kernels for this CPU. `python -m kernels warm` compiles them all "
    "ahead; DIGITBENCH_QUIET=1 hides this line."
)


class _Holder:
    """A signal handler that puts another off."""

    def __init__(self, handler: Any) -> None:
        self.handler = handler
        self.waiting: tuple[Any, ...] = ()

    def __call__(self, *arguments: Any) -> None:
        self.waiting = arguments

    def deliver(self) -> None:
        arguments, self.waiting = self.waiting, ()
        if arguments:
            self.handler(*arguments)


class _Wait:
    """Compilations that follow one another closely are one wait."""

    seconds, latest, is_explained = 0.0, -math.inf, False

    def resume(self) -> None:
        before, self.latest = self.latest, perf_counter()
        if self.latest - before > _BREAK:
            self.seconds, self.is_explained = 0.0, False

    def go_on(self) -> None:
        before, self.latest = self.latest, perf_counter()
        self.seconds += self.latest - before

    def explain_if_long(self) -> None:
        if self.seconds > _PATIENCE and not self.is_explained:
            self.is_explained = True
            is_watched = "ipykernel" in sys.modules or (sys.stderr and sys.stderr.isatty())
            if is_watched and not os.environ.get("DIGITBENCH_QUIET"):
                print(_NOTICE, file=sys.stderr, flush=True)


_wait = _Wait()


def _handler() -> Any:
    """Python interrupts only the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    return signal.getsignal(signal.SIGINT) if is_main else None


@contextmanager
def _interrupts_held() -> Iterator[None]:
    handler = _handler()
    if not callable(handler) or isinstance(handler, _Holder):
        yield
        return
    holder = _Holder(handler)
    signal.signal(signal.SIGINT, holder)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        holder.deliver()


@contextmanager
def waiting_for_compiler() -> Iterator[None]:
    """Collecting garbage meanwhile would walk all of the caller's objects many times."""
    with _interrupts_held():
        collecting = gc.isenabled()
        gc.disable()
        _wait.resume()
        try:
            yield
        finally:
            _wait.go_on()
            if collecting:
                gc.enable()


def checkpoint() -> None:
    """Called between the steps of a compilation."""
    _wait.go_on()
    _wait.explain_if_long()
    if isinstance(handler := _handler(), _Holder):
        handler.deliver()
