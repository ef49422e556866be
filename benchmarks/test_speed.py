"""The standard cases under `pytest --benchmark-only`: one table per case."""

import os
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from unittest import mock

import pytest
from threadpoolctl import threadpool_limits

import kernels
from benchmarks.case import Case
from benchmarks.cases import select
from benchmarks.jobs import Skip
from benchmarks.machine import thread_limits
from benchmarks.ratios import FEWEST_ROUNDS
from benchmarks.tuning import wait_until_idle
from experiments.runner.blas import loaded_blas
from experiments.runner.timing import timed

# pytest-benchmark cannot mark an estimate, and a quick look leaves no room for these.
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


@pytest.fixture(autouse=True)
def equal_threads() -> Iterator[None]:
    """Variables hold the libraries that are yet to load, and threadpoolctl the others."""
    threads = kernels.thread_count()
    with mock.patch.dict(os.environ, thread_limits(threads)), threadpool_limits(threads):
        yield


@pytest.mark.parametrize(("case", "impl"), _PAIRS)
def test_speed(benchmark: Any, case: Case, impl: str) -> None:
    if impl in _TOO_SLOW.get(case.name, ()):
        pytest.skip("takes too long here; python -m benchmarks run times or estimates it")
    try:
        prepared = case.prepare(impl, _inputs(case.name))
    except Skip as reason:
        pytest.skip(str(reason))
    benchmark.group, benchmark.name = case.name, impl
    benchmark.extra_info.update(
        case=case.name,
        impl=impl,
        workload=case.workload,
        threads=kernels.thread_count(),
        setting=prepared.setting,
        blas=loaded_blas(),
    )
    wait_until_idle()
    seconds = timed(prepared.call)[1]  # the first call may have compiled
    benchmark.pedantic(prepared.call, rounds=max(FEWEST_ROUNDS, min(200, int(0.25 / seconds))))
