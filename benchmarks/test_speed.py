"""The standard cases under `pytest --benchmark-only`: one table per case."""

from functools import lru_cache
from typing import Any

import pytest
from threadpoolctl import threadpool_limits

import kernels
from benchmarks.case import Case
from benchmarks.cases import select
from benchmarks.jobs import Skip
from benchmarks.worker import wait_until_idle
from experiments.runner.timing import timed

# pytest-benchmark cannot mark an estimate, and three minutes leave no room for these.
_TOO_SLOW = {
    "gradient check: 784-300-10, 32 rows": ("numpy", "python"),
    "experiment: Hangul softmax": ("python",),
    "experiment: k-NN on MNIST": ("numpy", "python"),
    "experiment: MLP": ("numpy", "python"),
    "experiment: perceptron": ("numba", "numpy", "python"),
}
_PAIRS = [
    pytest.param(case, impl, id=f"{case.name} - {impl}")
    for case in select("standard")
    for impl in case.impls
]


@lru_cache(maxsize=1)
def _inputs(name: str) -> Any:
    return next(case for case in select("standard") if case.name == name).inputs()


@pytest.mark.parametrize(("case", "impl"), _PAIRS)
def test_speed(benchmark: Any, case: Case, impl: str) -> None:
    if impl in _TOO_SLOW.get(case.name, ()):
        pytest.skip("takes too long here; python -m benchmarks run times or estimates it")
    try:
        prepared = case.prepare(impl, _inputs(case.name))
    except Skip as reason:
        pytest.skip(str(reason))
    benchmark.group, benchmark.name, threads = case.name, impl, kernels.thread_count()
    benchmark.extra_info.update(case=case.name, impl=impl, workload=case.workload, threads=threads)
    with threadpool_limits(threads):
        wait_until_idle()
        seconds = timed(prepared.call)[1]  # the first call may have compiled
        benchmark.pedantic(
            prepared.call, rounds=max(1 if seconds > 1 else 3, min(200, int(0.25 / seconds)))
        )
