"""How kernels are compiled."""

import os
from collections.abc import Callable
from typing import Any, NoReturn

import llvmlite.binding as llvm
import numba
import numpy.ma  # noqa: F401 (Numba's late import of it holds a lock that a fork could inherit)
from numba.core import codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock

from kernels.runtime.cache import cache_for
from kernels.runtime.errors import InputError
from kernels.runtime.interrupts import deliver_held_interrupt, interrupts_held

# No fast-math: the exactness proofs rely on IEEE rounding. Kernels never allocate, so they run
# without Numba's reference counting.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}

if hasattr(os, "register_at_fork"):
    # A child would inherit the lock without the thread that holds it, so a fork waits its turn.
    os.register_at_fork(
        before=global_compiler_lock.acquire,
        after_in_parent=global_compiler_lock.release,
        after_in_child=global_compiler_lock.release,
    )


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
        deliver_held_interrupt()
        options = llvm.create_pipeline_tuning_options(int(numba.config.OPT))
        options.loop_vectorization, options.loop_unrolling = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


def _pipeline(library: type) -> type:
    class Pipeline(compiler.Compiler):
        def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
            deliver_held_interrupt()
            super().__init__(typing, target, library(target.codegen(), "kernels"), *rest)
            self.state.library.enable_object_caching()

    return Pipeline


def _cannot_run(*arguments: Any) -> NoReturn:
    raise InputError(
        "digitbench's kernels are vector instructions with no Python form; unset NUMBA_DISABLE_JIT"
    )


def _compile(function: Any, library: type, forceinline: bool = False, **options: Any) -> Any:
    if numba.config.DISABLE_JIT:
        return _cannot_run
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
    if dispatcher is _cannot_run:
        return dispatcher
    compile_or_load = dispatcher.compile

    def undisturbed(signature: Any) -> Any:
        with global_compiler_lock, interrupts_held():
            return compile_or_load(signature)

    dispatcher.compile, dispatcher._cache = undisturbed, cache_for(function)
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
