"""An error on its way to the user, with the part of its traceback that is theirs."""

import traceback
from itertools import dropwhile
from pathlib import Path

from benchmarks.measuring.imports import OUR_PACKAGES

_ROOT = Path(__file__).parents[2]
_HARNESS = str(_ROOT / "benchmarks"), str(_ROOT / "experiments" / "runner"), "<frozen "
_LONGEST_REASON = 200


class Failure(Exception):
    """Its reason is one line, which may be published. The traceback is only shown."""

    def __init__(self, reason: str, traceback: str = "") -> None:
        super().__init__(reason, traceback)
        self.reason, self.traceback = reason, traceback

    @staticmethod
    def of(error: BaseException) -> Failure:
        package = (getattr(error, "name", None) or "").partition(".")[0]
        if isinstance(error, ImportError) and package in OUR_PACKAGES:
            error.add_note(f"Here `{package}` is digitbench's. Give one of yours another name.")
        trace = traceback.TracebackException.from_exception(error)
        theirs = dropwhile(
            lambda frame: frame.filename.startswith(_HARNESS) or "functools" in frame.filename,
            trace.stack,
        )
        trace.stack[:] = list(theirs) or trace.stack
        reason = f"{type(error).__name__}: {error}".splitlines()[0]
        return Failure(reason[:_LONGEST_REASON], "".join(trace.format()))
