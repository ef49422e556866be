"""`explain`: each of a file's versions is timed as `run` would, and then inspected."""

import tempfile
import textwrap
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from benchmarks.case import Case
from benchmarks.commands import choice_of, thread_counts
from benchmarks.explain.inspection import Inspection
from benchmarks.explain.words import findings
from benchmarks.measuring.rounds import ROUNDS
from benchmarks.measuring.run import Run
from benchmarks.measuring.workers import Workers
from benchmarks.own.files import is_script
from benchmarks.record import OK, SKIPPED, Measurement, Record
from benchmarks.reporting import rows
from benchmarks.stability import instability
from experiments.runner.timing import duration
from kernels.runtime.errors import InputError

_INDENT, _WIDTH, _BUDGET = 13, 100, 3


def _say(heading: str, words: str) -> None:
    first = f"  {heading}".ljust(_INDENT)
    print(textwrap.fill(words, _WIDTH, initial_indent=first, subsequent_indent=" " * _INDENT))


def _speed(group: rows.Group, entry: Measurement) -> Iterator[tuple[str, str]]:
    threads = f"{entry.threads} thread{'s' * (entry.threads > 1)}"
    doubt = f" That is unstable: {reason}." if (reason := instability(entry)) else ""
    yield "Time", f"{duration(entry.seconds)} a call, with {threads} allowed.{doubt}"
    if share := group.share_of_peak:
        limit = f"the multiply-adds on {entry.operation_kind} that {threads} can do"
        how = " So it skips some, or uses narrower numbers." * (share > 1)
        yield "Peak", f"{rows.percent(share)} of {limit}.{how}"
    else:
        why = "the time is unstable" if entry.operations else "the case counts no multiply-adds"
        yield "Peak", f"Unknown, since {why}."
    if entry.compile_seconds:
        yield "Compiling", f"{rows.compile_text(entry)} from an empty cache."


def _show_code(inspection: Inspection, with_compile_times: bool = False) -> None:
    codes = (code for function in inspection.functions for code in function.code.values())
    if inspection.allocations and any(code.allocates for code in codes):
        _say("Arrays", f"{inspection.allocations:,} in one call, counting its arguments.")
    if not inspection.functions:
        _say("Code", "It compiled no @njit function of yours.")
    for function in inspection.functions:
        file, line = function.place
        print(f"\n  {function.name}({', '.join(function.argument_types)})", end="")
        print(f", at line {line} of {Path(file).name}")
        for finding in findings(function):
            _say(*finding)
        if with_compile_times:
            _say("Compiling", f"About {duration(function.seconds)}.")


def _inspection(
    workers: Workers, entry: Measurement, file: str, *request: str
) -> Inspection | None:
    with tempfile.TemporaryDirectory() as empty:
        workers.start(entry, file, empty)
        return workers.ask(entry, *request)


def _explain_version(workers: Workers, cases: list[Case], impl: str, threads: int) -> bool:
    """On the first case that it takes."""
    for case in (replace(case, impls=(impl,)) for case in cases if impl in case.files):
        record = Record(subject=impl)
        (entry,) = Run(record, workers, ROUNDS, _BUDGET, False).measure(case, [threads])
        if entry.status != SKIPPED:
            break
    print(f"{impl}, on {entry.case}")
    if entry.status == OK:
        for finding in _speed(rows.groups(record)[0], entry):
            _say(*finding)
        if inspection := _inspection(workers, entry, case.files[impl], "inspect", case.name):
            _show_code(inspection)
    if entry.status != OK:
        _say(entry.status.capitalize(), entry.reason)
    print(flush=True)
    return entry.status == OK


def _explain_script(workers: Workers, file: Path, threads: int) -> bool:
    entry = Measurement("a run of it", file.name, threads)
    inspection = _inspection(workers, entry, "", "inspect_script", str(file.resolve()))
    print(f"{file.name}, run as a script. To time it too, make it a case: see `new case`.")
    if inspection:
        _show_code(inspection, with_compile_times=True)
    else:
        _say(entry.status.capitalize(), entry.reason)
    return bool(inspection and inspection.functions)


def explain(options: Any) -> int:
    choice, (file,), threads = choice_of(options), options.files, max(thread_counts(options))
    with Workers(choice, options.timeout) as workers:
        if is_script(file):
            return int(not _explain_script(workers, file, threads))
        cases = choice.cases()
        impls = dict.fromkeys(impl for case in cases for impl in case.impls if impl in case.files)
        if not impls:
            raise InputError(f"{file} has no version named {' or '.join(choice.impls)}")
        explained = [_explain_version(workers, cases, impl, threads) for impl in impls]
    return int(not all(explained))
