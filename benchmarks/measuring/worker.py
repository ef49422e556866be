"""A process that times one version, so that no library's threads disturb another's."""

import gc
import os
import runpy
import signal
import sys
from contextlib import suppress
from functools import cached_property, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from numba.core import event

from benchmarks.case import Case, WrongAnswer
from benchmarks.jobs import Call, Estimate, Skip
from benchmarks.measuring import imports
from benchmarks.measuring.memory import with_extra_memory
from benchmarks.measuring.rounds import (
    ROUND_SECONDS,
    Round,
    time_round,
    time_turn,
    wait_until_idle,
    watching_load,
)
from benchmarks.own import eager
from benchmarks.own.failures import Failure
from experiments.runner.blas import loaded_blas
from experiments.runner.timing import watching_preparation


class Source(NamedTuple):
    """A revision whose code is timed."""

    folder: str
    working_copy: str
    packages: frozenset[str]  # that it holds
    kernels_from: str  # if it is a revision of digitbench itself


class Brief(NamedTuple):
    """What a worker is told at its start."""

    impl: str
    choice: str  # as JSON, since loading a `Choice` would import the kernels too soon
    source: Source | None

    @property
    def kernels_from(self) -> str:
        return self.source.kernels_from if self.source else ""


def _refuse_other_copies(source: Source) -> None:
    """The working copy, or an installed one, would give both revisions the same code."""
    for name, module in list(sys.modules.items()):
        file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        is_ours = name.partition(".")[0] in (*imports.OUR_PACKAGES, "__main__", "__mp_main__")
        is_edited = file.is_relative_to(source.working_copy) and not file.is_relative_to(sys.prefix)
        is_installed = name in source.packages and not file.is_relative_to(source.folder)
        if not is_ours and file.is_absolute() and (is_edited or is_installed):
            raise Failure(
                f"{name} was imported from outside the revision; "
                "let pip build it, or run this in the folder that holds it"
            )


class Timer:
    call: Call

    def __init__(self, brief: Brief) -> None:
        self.brief = brief

    @cached_property
    def choice(self) -> Any:
        if self.brief.kernels_from:
            imports.forget_experiments()
            sys.path.insert(0, self.brief.kernels_from)
        from benchmarks.choice import Choice

        return Choice.from_json(self.brief.choice)

    @cached_property
    def cases(self) -> dict[str, Case]:
        return {case.name: case for case in self.choice.table()}

    def prepare(self, name: str, truth: Any) -> dict[str, Any]:
        """The first worker of a case computes the `truth`, and the others are given it."""
        vars(self).pop("call", None)
        gc.collect()
        with event.install_recorder("numba:compile") as earlier:  # on import, or for a reference
            case = self.cases.get(name)
            if case is None or self.brief.impl not in case.impls:
                raise Skip("it is not in this revision")
            inputs = case.inputs()
        if truth is not None:
            setattr(inputs, case.job.truth, truth)
        with watching_load() as load, watching_preparation() as preparation:
            best = case.prepare(self.brief.impl, inputs)
        if self.brief.source:
            _refuse_other_copies(self.brief.source)
        self.call, beforehand = best.call, eager.seconds_for(best.call, earlier.buffer)
        facts: dict[str, Any] = {
            "workload": case.workload,
            "estimate": isinstance(best.answer, Estimate),
            "setting": best.setting,
            "others_in_tuning": best.others,
            "blas": loaded_blas(),
            "compile_seconds": preparation.seconds * preparation.compiled + beforehand,
            "others_in_compiling": load.others,
        }
        if case.job.truth and truth is None:
            facts["truth"] = getattr(inputs, case.job.truth)
        if case.job.operations:
            facts["operations"], facts["operation_kind"] = case.job.operations(inputs)
        if hasattr(inputs, "figure") and not facts["estimate"]:
            facts["figure"] = inputs.figure(best.answer)
        return facts

    def round(self, weigh: bool) -> tuple[Round, int]:
        """With `weigh`, the peak memory of one call too. A long call is a whole round."""
        if not weigh:
            return time_round(self.call), 0
        first, peak_bytes = with_extra_memory(partial(time_round, self.call, 0))
        return first if first.samples[0] >= ROUND_SECONDS else time_round(self.call), peak_bytes

    def versions(self, preset: str) -> list[tuple[str, str, str]]:
        """Each chosen case with each of its versions that a user wrote, and that one's file."""
        cases = self.choice.cases(preset)
        return [(c.name, impl, c.files[impl]) for c in cases for impl in c.impls if impl in c.files]

    def turn(self, seconds: float) -> tuple[float, float]:
        return time_turn(self.call, seconds)

    def inspect(self, name: str) -> Any:
        from benchmarks.explain.inspection import inspected

        return inspected(lambda: self.cases[name].prepare(self.brief.impl).call)

    def inspect_script(self, file: str) -> Any:
        from benchmarks.explain.inspection import inspected

        def run_it() -> None:
            sys.argv[:], sys.path[:0] = [file], [os.path.dirname(file), os.getcwd()]
            with suppress(SystemExit):
                runpy.run_path(file, run_name="__main__")

        return inspected(run_it)


def serve(connection: Connection, brief: Brief) -> None:
    """Each request names a method of the `Timer`. The reply is its result, or why it has none."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    timer = Timer(brief)
    with suppress(EOFError, BrokenPipeError):
        while True:
            action, *arguments = connection.recv()
            try:
                reply = getattr(timer, action)(*arguments)
            except (Skip, WrongAnswer, Failure) as reason:
                reply = reason
            except Exception as error:
                is_too_old = brief.kernels_from and imports.is_missing_feature(error)
                reply = Skip("it is not in this revision") if is_too_old else Failure.of(error)
            wait_until_idle()
            connection.send(reply)
