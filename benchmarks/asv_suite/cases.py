"""asv benchmarks for each case, whose `version` follows the workload behind it."""

import re
import statistics
from functools import cache, partial
from typing import Any

from benchmarks.case import Case
from benchmarks.choice import Choice
from benchmarks.jobs import Estimate, Skip
from benchmarks.measuring import rounds  # not its `time_round`, which asv would run
from benchmarks.measuring.imports import is_missing_feature
from benchmarks.measuring.memory import with_extra_memory
from benchmarks.measuring.rounds import FEWEST_ROUNDS, ROUND_SECONDS, ROUNDS
from benchmarks.measuring.tuning import Trial

_CASES = Choice.from_environment().cases()
_LONG_SECONDS = 10  # an experiment that takes so long is timed by its first call


def _prepared(case: Case, impl: str) -> Trial | None:
    """None if a library, a data set or, in an older commit, the kernel itself is missing."""
    try:
        prepared = case.prepare(impl)
    except Exception as error:
        if isinstance(error, Skip) or (impl not in case.files and is_missing_feature(error)):
            return None
        raise
    return None if isinstance(prepared.answer, Estimate) else prepared


def _benchmark(case: Case, what: str, unit: str, function: Any, **attributes: Any) -> None:
    kind, _, label = what.partition("_")
    function.__name__ = re.sub(r"\W+", "_", f"{kind}_{case.name.replace(',', '')} {label}".strip())
    title = f"{case.name} ({label.replace('_', ' ') or 'time'})"
    vars(function).update(
        attributes, version=case.workload, unit=unit, pretty_name=title, timeout=300
    )
    globals()[function.__name__] = function


def _add_kernel(case: Case) -> None:
    prepare: Any = cache(partial(_prepared, case))

    def setup(impl: str) -> None:
        if prepare(impl) is None:
            raise NotImplementedError  # asv's word for a skip

    def time(impl: str) -> None:
        prepare(impl).call()

    def memory(impl: str) -> int:
        # asv's own peakmem would count compiling, loading and checking too.
        return with_extra_memory(prepare(impl).call)[1]

    shared = {"setup": setup, "param_names": ["impl"]}
    # asv keeps its own samples, which its intervals need. Each is a round of ours.
    policy = {"rounds": 1, "sample_time": ROUND_SECONDS, "repeat": (FEWEST_ROUNDS, ROUNDS, 1.0)}
    _benchmark(case, "time", "seconds", time, params=list(case.impls), **policy, **shared)
    weighed = list(case.files) or ["numba"]
    _benchmark(case, "track_peak_memory", "bytes", memory, params=weighed, **shared)


def _is_our_experiment(case: Case) -> bool:
    return case.job.name == "experiment" and not case.files


def _run_experiments() -> dict[str, tuple[float, float]]:
    """Seconds and error rates. A long run is timed by its first call, unless that compiled."""
    from numba.core import event

    runs = {}
    for case in filter(_is_our_experiment, _CASES):
        with event.install_recorder("numba:compile") as compiled:
            run = _prepared(case, "numba")
        if run:
            seconds = run.seconds
            if compiled.buffer or seconds < _LONG_SECONDS:
                seconds = statistics.median(rounds.time_round(run.call, 1).samples)
            score = case.inputs().contest.score(run.answer)
            runs[case.name] = seconds, 100 * score.errors / score.total
    return runs


vars(_run_experiments)["timeout"] = 600


def _add_experiment(case: Case) -> None:
    def setup(runs: dict[str, Any]) -> None:
        if case.name not in runs:
            raise NotImplementedError

    shared = {"setup_cache": _run_experiments, "setup": setup}
    _benchmark(case, "track_seconds", "seconds", lambda runs: runs[case.name][0], **shared)
    _benchmark(case, "track_error_rate", "percent", lambda runs: runs[case.name][1], **shared)


for _case in _CASES:
    (_add_experiment if _is_our_experiment(_case) else _add_kernel)(_case)
