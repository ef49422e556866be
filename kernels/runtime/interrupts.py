"""Holding Ctrl-C back while Numba works.

Numba fills its tables of types and functions as it goes, and never returns to what an interrupt
made it skip. So the signal waits for the next point at which failing is safe.
"""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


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


def _handler() -> Any:
    """Python interrupts only the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    return signal.getsignal(signal.SIGINT) if is_main else None


@contextmanager
def interrupts_held() -> Iterator[None]:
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


def deliver_held_interrupt() -> None:
    if isinstance(handler := _handler(), _Holder):
        handler.deliver()
