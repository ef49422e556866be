"""Everything that leans on Numba's private parts, all of it to spend less time compiling.

Importing this fails if Numba lacks one of them. `jit` then compiles in Numba's own way, with no
cache, and the results are the same.
"""

import inspect
import pickle
from collections.abc import Callable
from operator import attrgetter
from types import SimpleNamespace
from typing import Any

import llvmlite.binding as llvm
import numba
from numba.core import caching, codegen, compiler, serialize, typed_passes, types, untyped_passes
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

from kernels.runtime.cache import Shelf
from kernels.runtime.waiting import checkpoint, waiting_for_compiler

# These would otherwise be missed only halfway through a compilation, or not at all.
attrgetter(
    "core.codegen.JITCodeLibrary._optimize_functions",
    "core.codegen.JITCodeLibrary._optimize_final_module",
    "core.codegen.JITCodeLibrary._get_module_for_linking",
    "core.codegen.JITCPUCodegen._pass_builder",
    "core.codegen.JITCPUCodegen.magic_tuple",
    "core.compiler.CompileResult._rebuild",
    "core.compiler.CompileResult._reduce",
    "core.compiler.DefaultPassBuilder.define_nopython_pipeline",
    "core.cpu.CPUTargetOptions._nrt",
    "core.dispatcher.Dispatcher.get_call_template",
    "core.typed_passes.IRLegalization",
    "core.typed_passes.NopythonRewrites",
    "core.untyped_passes.InlineClosureLikes",
)(numba)

compiler_lock = global_compiler_lock


class _LinkOnlyLibrary(codegen.JITCodeLibrary):
    """A helper's code, which is linked, optimised and made machine code only inside a kernel.

    Numba would do all three again at every level of nesting.
    """

    def _optimize_functions(self, module: Any) -> None:
        """Just enough to shrink what each kernel has to copy."""
        module.data_layout = self._codegen._data_layout
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())

    def finalize(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration:
                function.linkage = "linkonce_odr"
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Numba would store a pointer in the machine code, and there is none."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def _get_module_for_linking(self) -> Any:
        return _with_callees(self._final_module.clone(), self, set())


def _with_callees(module: Any, library: Any, linked: set[Any]) -> Any:
    """Link into `module` whatever `library` calls, however indirectly, and each just once."""
    for callee in library._linking_libraries:
        if callee not in linked:
            linked.add(callee)
            if isinstance(callee, _LinkOnlyLibrary):
                module.link_in(callee._final_module, preserve=True)
                _with_callees(module, callee, linked)
            else:
                module.link_in(callee._get_module_for_linking(), preserve=True)
    return module


class _OnePassLibrary(codegen.JITCodeLibrary):
    """A kernel's code. Numba would optimise it thrice, to prune reference counts that it lacks.

    Loops over blocks are as wide as they should be, so unrolling them would only take time.
    """

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        _with_callees(self._final_module, self, set())
        self._linking_libraries.clear()
        super().finalize()

    def _optimize_final_module(self) -> None:
        checkpoint()
        options = llvm.create_pipeline_tuning_options(int(numba.config.OPT))
        options.loop_vectorization, options.loop_unrolling = True, False
        builder = llvm.create_pass_builder(self._codegen._tm, options)
        builder.getModulePassManager().run(self._final_module, builder)


def _needless_passes(function: Any) -> set[type]:
    """Kernels have no array expressions to fuse, nothing to free, and seldom an inner function."""
    has_inner = any(map(inspect.iscode, function.__code__.co_consts))
    inlining = [] if has_inner else [untyped_passes.InlineClosureLikes]
    return {typed_passes.NopythonRewrites, typed_passes.IRLegalization, *inlining}


def _pipeline(library: type) -> type:
    class Pipeline(compiler.Compiler):
        def __init__(self, typing: Any, target: Any, _: Any, *rest: Any) -> None:
            checkpoint()
            super().__init__(typing, target, library(target.codegen(), "kernels"), *rest)
            self.state.library.enable_object_caching()

        def define_pipelines(self) -> list[Any]:
            manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            needless = _needless_passes(self.state.func_id.func)
            manager.passes = [step for step in manager.passes if step[0] not in needless]
            manager.finalize()
            return [manager]

    return Pipeline


_KERNEL_PIPELINE, _HELPER_PIPELINE = _pipeline(_OnePassLibrary), _pipeline(_LinkOnlyLibrary)


def _without_constants(kind: Any) -> Any:
    if isinstance(kind, types.BaseTuple):
        members = list(map(_without_constants, kind))
        return types.BaseTuple.from_types(members, getattr(kind, "instance_class", None))
    return types.unliteral(kind)


def _records_in(kind: Any) -> set[type]:
    members = kind if isinstance(kind, tuple | types.BaseTuple) else ()
    own = {kind.instance_class} if isinstance(kind, types.BaseNamedTuple) else set()
    return own.union(*map(_records_in, members))


class _Cache(caching.NullCache):
    def __init__(self, shelf: Shelf) -> None:
        self._shelf = shelf

    def _entry(self, signature: Any, target: Any) -> Any:
        flags = numba.config.BOUNDSCHECK, int(numba.config.OPT)
        return self._shelf.entry((flags, target.magic_tuple(), signature), _records_in(signature))

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        payload = self._entry(sig, target_context.codegen()).read()
        if payload is None:
            return None
        rtsys.initialize(target_context)
        return compiler.CompileResult._rebuild(target_context, *pickle.loads(payload))

    def save_overload(self, sig: Any, cres: Any) -> None:
        self._entry(sig, cres.codegen).write(serialize.dumps(cres._reduce()))


def _dispatcher(function: Callable[..., Any], **options: Any) -> Any:
    # Kernels never allocate, so they run without Numba's reference counting.
    dispatcher = numba.njit(_nrt=False, no_cfunc_wrapper=True, **options)(function)
    # Numba would compile the function again for every constant that a caller passes it.
    find = dispatcher.get_call_template
    dispatcher.get_call_template = lambda kinds, named: find(
        tuple(map(_without_constants, kinds)), named
    )
    return dispatcher


def compile_helper(function: Callable[..., Any], **options: Any) -> Any:
    return _dispatcher(
        function, pipeline_class=_HELPER_PIPELINE, no_cpython_wrapper=True, **options
    )


def compile_kernel(function: Callable[..., Any], **options: Any) -> Any:
    dispatcher = _dispatcher(function, pipeline_class=_KERNEL_PIPELINE, **options)
    compile_or_load = dispatcher.compile

    def undisturbed(signature: Any) -> Any:
        with compiler_lock, waiting_for_compiler():
            return compile_or_load(signature)

    dispatcher.compile = undisturbed
    if shelf := Shelf.of(function):
        dispatcher._cache = _Cache(shelf)
    return dispatcher
