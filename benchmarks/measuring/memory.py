"""The peak memory of one call, whichever library allocates it."""

import ctypes
from contextlib import suppress
from pathlib import Path
from typing import Any

from benchmarks.jobs import Call


def _status(field: str) -> int:
    lines = Path("/proc/self/status").read_text().splitlines()
    return 1024 * int(next(line for line in lines if line.startswith(field)).split()[1])


def with_extra_memory(call: Call) -> tuple[Any, int]:
    """The call's result, and the most bytes that it added to the process (0 except on Linux)."""
    try:
        with suppress(AttributeError, TypeError):
            ctypes.CDLL(None).malloc_trim(0)  # or reusing freed memory would look free
        Path("/proc/self/clear_refs").write_text("5")  # forgets the peak so far
    except OSError:
        return call(), 0
    before = _status("VmRSS")
    return call(), max(0, _status("VmHWM") - before)
