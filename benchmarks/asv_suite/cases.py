"""asv benchmarks for each case, whose `version` follows the workload behind it."""

import re
import statistics
import timeit
from functools import cache, partial
from typing import Any

from benchmarks.case import Case, Prepared
from benchmarks.cases import select
from benchmarks.jobs import Estimate, Skip
from benchmarks.memory import with_extra_memory


def _prepared(case: Case, impl: str) -> Prepared | None:
    """None if a library, a data set or, in an older commit, the kernel itself is missing."""
    try:
        prepared = case.prepare(impl)
    except Skip, ImportError:
        return None
    except AttributeError as error:
        if getattr(error.obj, "__name__", "").startswith(("kernels", "experiments")):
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
    _benchmark(
        case,
        "time",
        "seconds",
        time,
        params=list(case.impls),
        rounds=1,
        repeat=(3, 15, 1.0),
        **shared,
    )
    _benchmark(case, "track_peak_memory", "bytes", memory, params=["numba"], **shared)


def _run_experiments() -> dict[str, tuple[float, float]]:
    """Seconds and error rates. A long run is timed by its first call, unless that compiled."""
    from numba.core import event

    runs = {}
    for case in select("standard", "experiment:"):
        with event.install_recorder("numba:compile") as compiled:
            run = _prepared(case, "numba")
        if run:
            seconds = run.first_seconds
            if compiled.buffer or seconds < 10:
                seconds = timeit.timeit(run.call, number=1)
            if seconds < 1:
                seconds = statistics.median(timeit.repeat(run.call, number=1, repeat=9))
            score = run.inputs.contest.score(run.answer)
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


for _case in select("standard"):
    (_add_experiment if _case.job.name == "experiment" else _add_kernel)(_case)
