"""Compiling a user's functions with source lines, and gathering what Numba and LLVM say of them.

This changes Numba's settings for good, so it has a process of its own, with an empty cache.
"""

import os
import re
import tempfile
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numba
from llvmlite import binding
from numba.core import base, cpu, debuginfo, event
from numba.core.runtime import _nrt_python, rtsys

import kernels
from benchmarks.explain.llvm_text import Code, Line, Module
from benchmarks.own.eager import run_by

_LIBRARIES = tuple(os.path.dirname(package.__file__ or "") + os.sep for package in (numba, kernels))
_REMARK = re.compile(r"^remark: (.*?):(\d+):\d+: (.*)\n", re.M)


class Function(NamedTuple):
    """One that Python calls, with all that it calls in turn."""

    name: str
    place: Line
    argument_types: list[str]
    seconds: float  # of compiling, with the lines
    code: dict[Line, Code]
    remarks: dict[Line, list[str]]  # of the loop vectoriser, by a file's name without its folder
    parallel_lines: list[Line]
    hoisted_lines: set[Line]  # whose arrays Numba makes before a parallel loop, not in it
    wants_parallel: bool


class Inspection(NamedTuple):
    functions: list[Function]
    allocations: int  # in one call; 0 if unknown


class _LinesOnly(debuginfo.DIBuilder):
    def _di_compile_unit(self) -> Any:
        self.emission_kind = "NoDebug"  # LLVM keeps the lines, and writes no DWARF
        return super()._di_compile_unit()


def _keep_lines() -> None:
    """`debug=True` would too, but it also checks bounds and stops inlining: it is other code."""
    finalize = cpu.CPUTargetOptions.finalize

    def with_lines(self: Any, flags: Any, options: Any) -> None:
        finalize(self, flags, options)
        flags.debuginfo = flags.dbg_directives_only = True

    cpu.CPUTargetOptions.finalize, base.BaseContext.DIBuilder = with_lines, _LinesOnly
    warnings.simplefilter("ignore", numba.NumbaDebugInfoWarning)
    for kind in ("", "-analysis"):
        binding.set_option("", f"--pass-remarks{kind}=loop-vectorize")


def _is_users(file: str) -> bool:
    return not file.startswith(_LIBRARIES) and os.path.isfile(file)


class _Compilations(event.Listener):
    """Each compilation that Python started, with its user's functions and LLVM's remarks."""

    def __init__(self, log: IO[bytes]) -> None:
        self.found: list[tuple[list[Any], str]] = []
        self._log, self._errors, self._depth = log, os.dup(2), 0
        self._inner: list[Any] = []

    def on_start(self, happening: Any) -> None:
        if not self._depth:  # LLVM writes its remarks straight to standard error
            os.dup2(self._log.fileno(), 2)
        self._depth += 1
        self._inner.append(happening.data)

    def on_end(self, happening: Any) -> None:
        self._depth -= 1
        if not self._depth:
            os.dup2(self._errors, 2)
            self._log.seek(0)
            self.found.append((self._inner, self._log.read().decode(errors="replace")))
            self._log.seek(0)
            self._log.truncate()
            self._inner = []


def _file_of(compiled: dict[str, Any]) -> str:
    return os.path.abspath(compiled["dispatcher"].py_func.__code__.co_filename)


def _metadata(compiled: dict[str, Any]) -> dict[str, Any]:
    """Empty for one that Numba tried with other types, and gave up."""
    dispatcher, types = compiled["dispatcher"], tuple(compiled["args"])
    return dispatcher.get_metadata(types) if types in dispatcher.signatures else {}


def _parallel_lines(compiled: dict[str, Any]) -> Iterator[Line]:
    """Of the outermost parallel loops. Those inside them run on one thread."""
    diagnostics = _metadata(compiled).get("parfor_diagnostics")
    if diagnostics and diagnostics.has_setup:
        nested = set().union(*diagnostics.nested_fusion_info.values())
        outermost = (loop for loop in diagnostics.initial_parfors if loop.id not in nested)
        yield from ((_file_of(compiled), loop.loc.line) for loop in outermost)


def _hoisted_lines(compiled: dict[str, Any]) -> Iterator[Line]:
    diagnostics = _metadata(compiled).get("parfor_diagnostics")
    for loop in diagnostics.hoist_info.values() if diagnostics else ():
        values = {statement.target.name: statement.value for statement in loop["hoisted"]}
        for call in (value for value in values.values() if getattr(value, "op", "") == "call"):
            if getattr(values.get(call.func.name), "attr", "") == "empty":
                yield _file_of(compiled), call.loc.line


def _function(compiled: list[dict[str, Any]], log: str, earlier: dict[Line, list[str]]) -> Function:
    """`earlier` holds remarks on helpers, which are compiled only for their first caller."""
    top, theirs = compiled[0], [one for one in compiled if _is_users(_file_of(one))]
    dispatcher, types = top["dispatcher"], tuple(top["args"])
    parallel = [line for one in theirs for line in _parallel_lines(one)]
    parallel_file = parallel[0][0] if parallel else _file_of(top)
    remarks = defaultdict(list)
    for file, line, remark in _REMARK.findall(log):
        if "already been vectorized" not in remark:
            name = Path(parallel_file if file == "<string>" else file).name
            remarks[name, int(line)].append(remark)
    return Function(
        dispatcher.py_func.__name__,
        (_file_of(top), dispatcher.py_func.__code__.co_firstlineno),
        list(map(str, types)),
        _metadata(top)["timers"]["compiler_lock"],
        Module(dispatcher.inspect_llvm(types), parallel_file).by_line(_is_users),
        earlier | remarks,
        sorted(set(parallel)),
        {line for one in theirs for line in _hoisted_lines(one)},
        any(one["dispatcher"].targetoptions.get("parallel") for one in theirs),
    )


def _allocations(call: Callable[[], Any]) -> int:
    _nrt_python.memsys_enable_stats()
    before = rtsys.get_allocation_stats().alloc
    call()
    return rtsys.get_allocation_stats().alloc - before


def inspected(work: Callable[[], Callable[[], Any] | None]) -> Inspection:
    """`work` makes the functions compile, and may return a call whose allocations are counted."""
    _keep_lines()
    with tempfile.TemporaryFile(buffering=0) as log:
        compilations = _Compilations(log)
        with event.install_listener("numba:compile", compilations):
            call = work()
    tops = {compiled[0]["dispatcher"] for compiled, _ in compilations.found}
    run = run_by(call, tops) if call else tops
    functions: list[Function] = []
    earlier: dict[Line, list[str]] = {}
    for compiled, remarks in compilations.found:
        if _is_users(_file_of(compiled[0])) and _metadata(compiled[0]):
            function = _function(compiled, remarks, earlier)
            earlier = function.remarks
            functions += [function] * (compiled[0]["dispatcher"] in run)
    return Inspection(functions, _allocations(call) if call and functions else 0)
