"""How kernels are compiled."""

import os
from collections.abc import Callable
from typing import Any, NoReturn

import numba
import numpy.ma  # noqa: F401 (Numba's late import of it holds a lock that a fork could inherit)

from kernels.runtime.errors import InputError

try:
    from kernels.runtime.numba_internals import compile_helper, compile_kernel, compiler_lock
except ImportError, AttributeError:
    compile_helper = compile_kernel = numba.njit
    KEEPS_CODE = False
else:
    KEEPS_CODE = not numba.config.DISABLE_JIT
    if hasattr(os, "register_at_fork"):
        # A child would inherit the lock without the thread that holds it, so a fork waits its turn.
        os.register_at_fork(
            before=compiler_lock.acquire,
            after_in_parent=compiler_lock.release,
            after_in_child=compiler_lock.release,
        )


def _cannot_run(*arguments: Any) -> NoReturn:
    raise InputError(
        "digitbench's kernels are vector instructions with no Python form; unset NUMBA_DISABLE_JIT"
    )


def _compile(function: Any, compiler: Any, **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return _cannot_run
    # Closures of one factory share a name. Cache files and linker symbols need them told apart.
    for cell in function.__closure__ or ():
        value = cell.cell_contents
        function.__qualname__ += f"[{getattr(value, '__qualname__', value)}]"
    # No fast-math: the exactness proofs rely on IEEE rounding. Left unset, `forceinline` would be
    # inherited from whichever caller is compiled first.
    defaults = {"nogil": True, "error_model": "numpy", "forceinline": False}
    return compiler(function, **defaults | options)


def kernel(function: Callable[..., Any]) -> Any:
    """Compile a function that Python calls: on first use, cached on disk, without the GIL."""
    return _compile(function, compile_kernel)


def brief_kernel(function: Callable[..., Any]) -> Any:
    """A kernel that keeps the GIL, because getting it back would take longer than the work."""
    return _compile(function, compile_kernel, nogil=False)


def helper(function: Callable[..., Any]) -> Any:
    """Compile a function that only kernels call."""
    return _compile(function, compile_helper)


def inline(function: Callable[..., Any]) -> Any:
    """Compile a helper into its callers, so that blocks stay in registers."""
    return _compile(function, compile_helper, forceinline=True)


def macro(function: Callable[..., Any]) -> Any:
    """Paste a helper into its callers before typing. Only so can it return a view of an array."""
    return _compile(function, compile_helper, inline="always")
