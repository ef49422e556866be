"""Where machine code is kept.

Numba's own cache watches one source file per function, so it misses an edited helper, and its
shared index files can be mixed up by two writers. Here each compiled function is one checksummed
file, written atomically and named after everything that went into it:

    <digest of the modules that it is made from and all they import>-<digest of the rest>.nbc
"""

import hashlib
import os
import re
import stat
import sys
import uuid
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import llvmlite
import numba
import numpy as np
import platformdirs

_ROOT = Path(__file__).parents[2]
# Read now, so that an edit cannot lend its name to the code that this process has imported.
_SOURCES = {
    ".".join(path.relative_to(_ROOT).with_suffix("").parts): path.read_bytes()
    for path in (_ROOT / "kernels").rglob("[!.]*.py")
}
_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)
_IMPORT = re.compile(rb"from (kernels[\w.]*) import (\([^)]*|.*)")


def cache_folder() -> Path:
    """The folder of compiled kernels. It is safe to delete."""
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("digitbench")
    return Path(root, "compiled")


def write_atomically(path: Path, content: bytes, mode: int = 0o666, durable: bool = False) -> None:
    """Readers see the old content or all of the new, and a failure leaves nothing behind."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def _read_trusted(path: Path) -> bytes:
    """Loading runs what a file holds, so only this user or root may have been able to write it."""
    if sys.platform == "win32":  # it has no such owners, and the cache is in the user's profile
        return path.read_bytes()
    with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
        status = os.fstat(file.fileno())
        if status.st_uid not in (os.geteuid(), 0) or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
            raise PermissionError(f"another user could have written {path}")
        return file.read()


def _checksum(path: Path, payload: bytes) -> bytes:
    """With the name in it, one kernel's file cannot pass for another's."""
    return hashlib.sha256(path.name.encode() + payload).digest()


def _digest(*facts: Any) -> str:
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:24]


@cache
def _imports(module: str) -> set[str]:
    """Every `from kernels... import` line names a module, or a package and modules in it."""
    named = set()
    for origin, names in _IMPORT.findall(_SOURCES[module]):
        named |= {origin, *(origin + b"." + name for name in re.findall(rb"\w+", names))}
    return {name.decode() for name in named} & _SOURCES.keys()


@cache
def _sources_digest(modules: frozenset[str]) -> str:
    reached = set(modules & _SOURCES.keys())
    while more := set().union(*map(_imports, reached)) - reached:
        reached |= more
    sources = hashlib.sha256(b"".join(_SOURCES[module] for module in sorted(reached)))
    return _digest(_VERSIONS, sources.hexdigest())


class Entry(NamedTuple):
    """A file: a line that lists `modules`, a checksum, and the code."""

    path: Path
    modules: frozenset[str]

    def read(self) -> bytes | None:
        try:
            stored = _read_trusted(self.path).partition(b"\n")[2]
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        return payload if _checksum(self.path, payload) == checksum else None

    def write(self, payload: bytes) -> None:
        heading = " ".join(sorted(self.modules)).encode() + b"\n"
        with suppress(OSError):  # a read-only home only costs the next run its compile time
            self.path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(self.path, heading + _checksum(self.path, payload) + payload, 0o644)


def _modules_of(function: Any) -> set[str]:
    """Where it, and each function that it was made from, is written."""
    closure = getattr(getattr(function, "py_func", function), "__closure__", None) or ()
    parts = (cell.cell_contents for cell in closure)
    made_from = (part for part in parts if callable(part) and not isinstance(part, type))
    return {str(getattr(function, "__module__", None))}.union(*map(_modules_of, made_from))


class Shelf(NamedTuple):
    """The entries of one function."""

    name: str
    modules: frozenset[str]

    @staticmethod
    def of(function: Callable[..., Any]) -> Shelf | None:
        """None for a kernel made from a function outside `kernels`, such as a user's metric.

        That function may read any global or helper, and nothing tells when one of those changes.
        """
        modules, name = _modules_of(function), f"{function.__module__}.{function.__qualname__}"
        return Shelf(name, frozenset(modules)) if modules <= _SOURCES.keys() else None

    def entry(self, key: Any, records: Iterable[type]) -> Entry:
        """`records` are the named tuples among the arguments, whose fields the code relies on."""
        modules = self.modules | {record.__module__ for record in records}
        name = f"{_sources_digest(modules)}-{_digest(self.name, key)}.nbc"
        return Entry(cache_folder() / name, modules)


def prune() -> int:
    """Delete the entries that other sources or versions made, and tell how many there were."""
    stale = 0
    for path in cache_folder().glob("*.nbc"):
        with suppress(OSError):
            modules = _read_trusted(path).partition(b"\n")[0].decode("latin-1").split()
            if not path.name.startswith(_sources_digest(frozenset(modules))):
                path.unlink()
                stale += 1
    return stale
