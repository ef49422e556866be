"""Where machine code is kept.

Numba's own cache watches one source file per function, so it misses an edited helper, and its
shared index files can be mixed up by two writers. Here each compiled function is one checksummed
file, named after everything that went into it and written atomically.
"""

import hashlib
import inspect
import os
import pickle
import stat
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("[!.]*.py")))
).hexdigest()
_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)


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


class _Cache(caching.NullCache):
    def __init__(self, identity: tuple[str, str, bytes]) -> None:
        self._identity = identity

    def _path(self, signature: Any, target: Any) -> Path:
        flags = (numba.config.BOUNDSCHECK, int(numba.config.OPT))
        key = (_SOURCES, _VERSIONS, flags, target.magic_tuple(), self._identity, str(signature))
        return cache_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:40]}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        path = self._path(sig, target_context.codegen())
        try:
            stored = _read_trusted(path)
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if _checksum(path, payload) != checksum:
            return None
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        path, payload = self._path(sig, cres.codegen), serialize.dumps(cres._reduce())
        with suppress(OSError):  # a read-only home only costs the next run its compile time
            path.parent.mkdir(parents=True, exist_ok=True)
            write_atomically(path, _checksum(path, payload) + payload, 0o644)


def _modules_of(function: Any) -> set[str]:
    """Where it, and each function that it was made from, is written."""
    closure = getattr(getattr(function, "py_func", function), "__closure__", None) or ()
    parts = (cell.cell_contents for cell in closure)
    made_from = (part for part in parts if callable(part) and not isinstance(part, type))
    return {str(getattr(function, "__module__", None))}.union(*map(_modules_of, made_from))


def cache_for(function: Callable[..., Any]) -> Any:
    """A kernel made from another file's function, such as a user's metric, is not kept.

    That function may read any global or helper, and nothing tells when one of those changes.
    """
    outside = {name for name in _modules_of(function) if not name.startswith("kernels.")}
    if outside <= {function.__module__}:
        with suppress(OSError):  # a notebook's cell has no file
            own_source = Path(inspect.getfile(function)).read_bytes() if outside else b""
            return _Cache((function.__module__, function.__qualname__, own_source))
    return caching.NullCache()
