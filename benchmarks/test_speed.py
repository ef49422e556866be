"""The cases under pytest-benchmark, one table each: the standard ones, or a command's choice."""

import os
import warnings
from collections.abc import Iterator
from functools import lru_cache
from typing import Any
from unittest import mock

import pytest
from threadpoolctl import threadpool_limits

import kernels
from benchmarks.case import Case
from benchmarks.choice import Choice
from benchmarks.jobs import Estimate, Skip
from benchmarks.machine import thread_limits
from benchmarks.measuring.rounds import FEWEST_ROUNDS, time_round, wait_until_idle, watching_load
from benchmarks.record import Measurement
from benchmarks.stability import disturbance
from experiments.runner.blas import loaded_blas

# A quick look leaves no room for these.
_TOO_SLOW = {
    "gradient check: 784-300-10, 32 rows": ("numpy", "python"),
    "experiment: Hangul softmax": ("python",),
    "experiment: k-NN on MNIST": ("numpy", "python"),
    "experiment: MLP": ("numpy", "python"),
    "experiment: perceptron": ("numba", "numpy", "python"),
}
_CASES = {case.name: case for case in Choice.from_environment().cases()}
_PAIRS = [
    pytest.param(case, impl, id=f"{case.name} - {impl}")
    for case in _CASES.values()
    for impl in case.impls
]
# scikit-learn resizes every BLAS that was loaded before it, in each call. FAISS's takes 80 ms.
_PAIRS.sort(key=lambda pair: str(pair.values[1]).startswith("faiss"))


@lru_cache(maxsize=1)
def _inputs(name: str) -> Any:
    return _CASES[name].inputs()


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
    try:  # a user's version gets inputs of its own, in case it spoils them
        best = case.prepare(impl, None if impl in case.files else _inputs(case.name))
    except Skip as reason:
        pytest.skip(str(reason))
    if isinstance(best.answer, Estimate):
        pytest.skip("its time is an estimate, which pytest-benchmark cannot mark")
    wait_until_idle()
    benchmark.group, benchmark.name = case.name, impl
    with watching_load() as load:
        model = time_round(best.call)  # which also warms it up
        samples, batch = FEWEST_ROUNDS * len(model.samples), model.calls // len(model.samples)
        benchmark.pedantic(best.call, rounds=samples, iterations=batch)
    facts: dict[str, Any] = {
        "case": case.name,
        "impl": impl,
        "threads": kernels.thread_count(),
        "workload": case.workload,
        "setting": best.setting,
        "blas": loaded_blas(),
        "others": [load.others],
        "stolen": [load.stolen],
    }
    benchmark.extra_info.update(facts, subject=case.impls[0])
    if cause := disturbance(Measurement(**facts)):
        warnings.warn(f"{impl} on {case.name} is unstable: {cause}", stacklevel=1)
