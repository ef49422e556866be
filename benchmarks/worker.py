"""A process that times one implementation, so that no library's threads disturb another's."""

import gc
import os
import signal
import sys
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from benchmarks.case import Prepared, WrongAnswer
from benchmarks.cases import CASES
from benchmarks.jobs import Estimate, Skip
from benchmarks.memory import with_extra_memory
from benchmarks.record import FAILED, SKIPPED, WRONG
from benchmarks.tuning import wait_until_idle
from experiments.runner.blas import loaded_blas
from experiments.runner.timing import timed, watching_preparation

_ROUND_SECONDS, _MOST_CALLS = 0.1, 100


class _Timer:
    def __init__(self, impl: str) -> None:
        self.impl, self.fresh = impl, True
        self.prepared: Prepared | None = None

    def prepare(self, name: str, truth: Any) -> dict[str, Any]:
        """The first worker of a case computes the `truth`, and the others are given it."""
        case, self.prepared = next(case for case in CASES if case.name == name), None
        self.fresh = True
        gc.collect()
        inputs = case.inputs()
        if truth is not None:
            setattr(inputs, case.job.truth, truth)
        with watching_preparation() as preparation:
            self.prepared = case.prepare(self.impl, inputs)
        answer = self.prepared.answer
        facts: dict[str, Any] = {
            "estimate": isinstance(answer, Estimate),
            "setting": self.prepared.setting,
            "blas": loaded_blas(),
        }
        if case.job.truth and truth is None:
            facts["truth"] = getattr(inputs, case.job.truth)
        if self.impl.startswith("numba") and preparation.compiled:
            facts["compile_seconds"] = preparation.seconds
        if case.job.operations:
            facts["operations"], facts["operation_kind"] = case.job.operations(inputs)
        if self.impl == "numba" and hasattr(inputs, "figure"):
            facts["figure"] = inputs.figure(answer)
        return facts

    def _samples(self) -> list[float]:
        assert self.prepared is not None
        samples: list[float] = []
        while sum(samples) < _ROUND_SECONDS and len(samples) < _MOST_CALLS:
            with watching_preparation() as preparation:
                answer, seconds = timed(self.prepared.call)
            if not preparation.seconds:
                samples.append(answer.seconds if isinstance(answer, Estimate) else seconds)
            del answer
        return samples

    def round(self, *_: Any) -> dict[str, Any]:
        """Only the first round measures memory, because that disturbs the allocator."""
        samples, peak_bytes = (
            with_extra_memory(self._samples) if self.fresh else (self._samples(), 0)
        )
        self.fresh = False
        return {"samples": samples, "peak_bytes": peak_bytes}


def serve(connection: Connection, impl: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides what Ctrl-C ends
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    timer = _Timer(impl)
    with suppress(EOFError, BrokenPipeError):
        while True:
            action, *arguments = connection.recv()
            try:
                reply = getattr(timer, action)(*arguments)
            except Skip as reason:
                reply = {"status": SKIPPED, "reason": str(reason)}
            except WrongAnswer as reason:
                reply = {"status": WRONG, "reason": str(reason)}
            except Exception as error:
                traceback.print_exc()
                reply = {"status": FAILED, "reason": f"{type(error).__name__}: {error}"[:300]}
            wait_until_idle()
            connection.send(reply)
