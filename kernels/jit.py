"""How kernels are compiled, and where the machine code is kept.

Numba's own cache watches one source file per function, so it misses an edited helper, and its
shared index files can be mixed up by two writers. Here each compiled function is one checksummed
file, named after everything that went into it and written atomically.
"""

import hashlib
import inspect
import os
import pickle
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

# No fast-math: the exactness proofs rely on IEEE rounding. Kernels never allocate, so they run
# without Numba's reference counting.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.rglob("[!.]*.py")))
).hexdigest()
_VERSIONS = (sys.version, numba.__version__, llvmlite.__version__, np.__version__)


def cache_folder() -> Path:
    """The folder of compiled kernels. It is safe to delete."""
    root = numba.config.CACHE_DIR or platformdirs.user_cache_dir("digitbench")
    return Path(root, "compiled")


class _Cache(caching.NullCache):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def _path(self, signature: Any, codegen: Any) -> Path:
        own_source = Path(inspect.getfile(self._function)).read_bytes()
        flags = (numba.config.BOUNDSCHECK, int(numba.config.OPT))
        name = self._function.__qualname__
        key = (_SOURCES, own_source, _VERSIONS, flags, codegen.magic_tuple(), name, str(signature))
        return cache_folder() / f"{hashlib.sha256(repr(key).encode()).hexdigest()[:40]}.nbc"

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            stored = self._path(sig, target_context.codegen()).read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:32], stored[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return None
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        payload = serialize.dumps(cres._reduce())
        with suppress(OSError):  # a read-only home only costs the next run its compile time
            path = self._path(sig, cres.codegen)
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_suffix(f".{uuid.uuid4().hex}")
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            os.replace(draft, path)


def _compile(function: Any, **options: bool) -> Any:
    # Closures of one factory share a name. Cache files and linker symbols need them told apart.
    for cell in function.__closure__ or ():
        value = cell.cell_contents
        function.__qualname__ += f"[{getattr(value, '__qualname__', value)}]"
    return numba.njit(**_OPTIONS, **options)(function)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls: on first use, cached on disk, without the GIL."""
    dispatcher = _compile(function)
    dispatcher._cache = _Cache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return _compile(function, no_cpython_wrapper=True)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into its callers, so that blocks stay in registers."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)
