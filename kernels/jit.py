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
import llvmlite.binding as llvm
import numba
import numpy as np
import platformdirs
from numba.core import caching, codegen, compiler, serialize, types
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

    def _path(self, signature: Any, target: Any) -> Path:
        own_source = Path(inspect.getfile(self._function)).read_bytes()
        flags = (numba.config.BOUNDSCHECK, int(numba.config.OPT))
        name = self._function.__qualname__
        key = (_SOURCES, own_source, _VERSIONS, flags, target.magic_tuple(), name, str(signature))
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


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """A helper's code, which is optimised and turned into machine code only inside its callers.

    Numba would do both again at every level of nesting, which doubles the compile time.
    """

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for own, shared in zip(
            self._final_module.functions, self._shared_module.functions, strict=True
        ):
            if not own.is_declaration:
                own.linkage, shared.linkage = "available_externally", "linkonce_odr"


class _OnePassLibrary(codegen.JITCodeLibrary):
    """A kernel's code. Numba would optimise it twice, to prune reference counts that it lacks.

    Loops over blocks are as wide as they should be, so unrolling them would only take time.
    """

    def _optimize_final_module(self) -> None:
        options = llvm.create_pipeline_tuning_options(int(numba.config.OPT))
        options.loop_vectorization, options.loop_unrolling = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


def _pipeline(library: type) -> type:
    class Pipeline(compiler.Compiler):
        def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
            super().__init__(typing, target, library(target.codegen(), "kernels"), *rest)
            self.state.library.enable_object_caching()

    return Pipeline


def _compile(function: Any, library: type, forceinline: bool = False, **options: Any) -> Any:
    # Closures of one factory share a name. Cache files and linker symbols need them told apart.
    for cell in function.__closure__ or ():
        value = cell.cell_contents
        function.__qualname__ += f"[{getattr(value, '__qualname__', value)}]"
    # Left unset, `forceinline` would be inherited from whichever caller is compiled first.
    options |= {"forceinline": forceinline, "pipeline_class": _pipeline(library)}
    dispatcher = numba.njit(**_OPTIONS, **options)(function)
    # Numba would compile the function again for every constant that a caller passes it.
    find = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: find(tuple(map(_plain, kinds)), named)
    return dispatcher


def _plain(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        return types.BaseTuple.from_types(
            list(map(_plain, kind)), getattr(kind, "instance_class", None)
        )
    return types.unliteral(kind)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls: on first use, cached on disk, without the GIL."""
    dispatcher = _compile(function, _OnePassLibrary)
    dispatcher._cache = _Cache(function)
    return dispatcher


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return _compile(function, _LinkOnlyLibrary, no_cpython_wrapper=True)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into its callers, so that blocks stay in registers."""
    return _compile(function, _LinkOnlyLibrary, no_cpython_wrapper=True, forceinline=True)


def macro(function: Callable[..., Any]) -> Any:
    """Paste a helper into its callers before typing. Only so can it return a view of an array."""
    return _compile(function, _LinkOnlyLibrary, inline="always")
