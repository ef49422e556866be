"""A process that times one version, so that no library's threads disturb another's."""

import faulthandler
import gc
import os
import runpy
import signal
import statistics
import sys
from contextlib import suppress
from functools import cached_property, partial
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.case import Case, WrongAnswer
from benchmarks.jobs import Call, Estimate, Skip
from benchmarks.measuring import imports
from benchmarks.measuring.memory import with_extra_memory
from benchmarks.measuring.rounds import Round, time_round, wait_until_idle
from benchmarks.own.failures import Failure
from experiments.runner.blas import loaded_blas
from experiments.runner.timing import steady_times, watching_preparation


class Brief(NamedTuple):
    """What a worker is told at its start."""

    impl: str
    choice: str  # as JSON, since loading a `Choice` would import the kernels too soon
    kernels_from: str = ""  # a revision of digitbench itself
    working_copy: str = ""  # a folder that must lend no code to a revision


class Timer:
    call: Call

    def __init__(self, brief: Brief) -> None:
        self.brief = brief

    @cached_property
    def cases(self) -> dict[str, Case]:
        if self.brief.kernels_from:
            imports.forget_experiments()
            sys.path.insert(0, self.brief.kernels_from)
        from benchmarks.choice import Choice

        return {case.name: case for case in Choice.from_json(self.brief.choice).table()}

    def _refuse_the_working_copy(self) -> None:
        """An editable install would give both revisions the same code, without a word."""
        for name, module in list(sys.modules.items()):
            file = Path(getattr(module, "__dict__", {}).get("__file__") or "")
            is_ours = name.partition(".")[0] in (*imports.OUR_PACKAGES, "__main__", "__mp_main__")
            is_inside = file.is_relative_to(self.brief.working_copy)
            if is_inside and not is_ours and not file.is_relative_to(sys.prefix):
                raise Failure(f"{name} was imported from the working copy, not from the revision")

    def prepare(self, name: str, truth: Any) -> dict[str, Any]:
        """The first worker of a case computes the `truth`, and the others are given it."""
        vars(self).pop("call", None)
        gc.collect()
        with watching_preparation() as loading:  # a signature compiles a function on import
            case = self.cases.get(name)
        if case is None or self.brief.impl not in case.impls:
            raise Skip("it is not in this revision")
        inputs = case.inputs()
        if truth is not None:
            setattr(inputs, case.job.truth, truth)
        with watching_preparation() as preparation:
            best = case.prepare(self.brief.impl, inputs)
        if self.brief.working_copy:
            self._refuse_the_working_copy()
        self.call = best.call
        facts: dict[str, Any] = {
            "estimate": isinstance(best.answer, Estimate),
            "setting": best.setting,
            "others_in_tuning": best.others,
            "blas": loaded_blas(),
            "compile_seconds": sum(w.seconds for w in (loading, preparation) if w.compiled),
        }
        if case.source:  # each revision has its own
            facts["workload"] = case.workload
        if case.job.truth and truth is None:
            facts["truth"] = getattr(inputs, case.job.truth)
        if case.job.operations:
            facts["operations"], facts["operation_kind"] = case.job.operations(inputs)
        if hasattr(inputs, "figure") and not facts["estimate"]:
            facts["figure"] = inputs.figure(best.answer)
        return facts

    def round(self, weigh: bool) -> tuple[Round, int]:
        """With `weigh`, the peak memory too. That disturbs the allocator, so it is done once."""
        timing = partial(time_round, self.call)
        return with_extra_memory(timing) if weigh else (timing(), 0)

    def turn(self, seconds: float) -> float:
        answer, samples = steady_times(self.call, seconds)
        return answer.seconds if isinstance(answer, Estimate) else statistics.median(samples)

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
    faulthandler.enable(c_stack=False)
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
