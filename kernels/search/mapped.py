"""Points that stay in their file, as a read-only memory map."""

import mmap
import os
import time
import weakref
from contextlib import suppress
from typing import Any

import numpy as np

from kernels.runtime.errors import InputError

_CLOCK_TICK = 0.02  # seconds within which two writes may get the same time stamp


def is_mapped(array: Any) -> bool:
    """Whether it is a view of a memory map of any kind."""
    while isinstance(array, np.ndarray | memoryview):
        array = array.base if isinstance(array, np.ndarray) else array.obj
    return isinstance(array, mmap.mmap)


class MappedFile:
    """Tells when a mapped file is written to. One that is replaced or deleted keeps its content."""

    def __init__(self, path: str) -> None:
        self._path, self._descriptor = path, os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, self._descriptor)
        with suppress(OSError):  # writes through another map show only on pages that were clean
            os.fsync(self._descriptor)
        if abs(time.time() - os.fstat(self._descriptor).st_mtime) < _CLOCK_TICK:
            time.sleep(_CLOCK_TICK)
        self._first_state = self._state()

    @staticmethod
    def behind(array: Any) -> MappedFile | None:
        """None unless `array` is a read-only map of a file that can still be opened."""
        while isinstance(array, np.ndarray) and not isinstance(array, np.memmap):
            array = array.base
        if isinstance(array, np.memmap) and array.mode == "r" and array.filename:
            with suppress(OSError):
                return MappedFile(array.filename)
        return None

    def _state(self) -> tuple[int, int]:
        status = os.fstat(self._descriptor)
        return status.st_size, status.st_mtime_ns

    def check_unchanged(self) -> None:
        if self._state() != self._first_state:
            raise InputError(
                f"{self._path} has changed since this Index was built on it; build a new Index"
            )
