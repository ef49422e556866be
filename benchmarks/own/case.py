"""A case of a user's own: `inputs`, a `reference` and `VERSIONS`, as `starts/case.py` shows."""

import inspect
import re
import textwrap
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from numbers import Integral
from types import ModuleType
from typing import Any

import numpy as np

import kernels
from benchmarks.case import Case, arrays_in, bare
from benchmarks.jobs import NUMBER_KINDS, Call, Job
from benchmarks.own.failures import Failure

_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the bytes of the shortest floats in sight
_CONSTANTS = int, float, str, tuple, list, type, np.dtype


@dataclass
class Problem:
    arguments: tuple[Any, ...]
    reference: Callable[..., Any]

    @cached_property
    def expected(self) -> Any:
        return self.reference(*self.arguments)


def _agrees(answer: Any, expected: Any, given: tuple[Any, ...]) -> bool:
    """Floats may differ by rounding, relative to themselves or to the usual entry."""
    if isinstance(expected, tuple):
        is_alike = isinstance(answer, tuple) and len(answer) == len(expected)
        return is_alike and all(map(partial(_agrees, given=given), answer, expected, strict=True))
    answer, expected = np.asarray(answer), np.asarray(expected)
    if expected.dtype.kind not in "fc" or answer.dtype.kind not in "fciu":
        return np.array_equal(answer, expected)
    floats = [a.real.itemsize for a in (expected, *arrays_in(given)) if a.dtype.kind in "fc"]
    tolerance, finite = _TOLERANCES[min(8, *floats)], abs(expected[np.isfinite(expected)])
    usual = np.median(finite) if finite.size else 0
    return answer.shape == expected.shape and np.allclose(
        answer, expected, tolerance, tolerance * usual, equal_nan=True
    )


def _code_behind(function: Any, seen: set[str]) -> Iterator[str]:
    """Its source, with the constants and the functions of its file that it uses."""
    function = inspect.unwrap(function)
    source = bare(textwrap.dedent(inspect.getsource(function)))
    yield source
    for name in sorted(set(re.findall(r"\w+", source)) & function.__globals__.keys() - seen):
        seen.add(name)
        if isinstance(value := function.__globals__[name], _CONSTANTS):
            yield f"{name} = {value!r}"
        elif inspect.isfunction(inspect.unwrap(value)) and value.__module__ == function.__module__:
            yield from _code_behind(value, seen)


def _check(module: ModuleType) -> None:
    versions, sizes = module.VERSIONS, getattr(module, "SIZES", None)
    are_named = isinstance(versions, dict) and all(isinstance(name, str) for name in versions)
    are_sizes = isinstance(sizes, Collection) and 0 < len(set(map(repr, sizes))) == len(sizes)
    needs = {
        "VERSIONS to be a dict of functions by name": (
            are_named and versions and all(map(callable, versions.values()))
        ),
        "a list of different SIZES": are_sizes,
        "a function `inputs`": inspect.isfunction(inspect.unwrap(getattr(module, "inputs", id))),
        "a function `reference`": callable(getattr(module, "reference", None)),
    }
    for need, is_met in needs.items():
        if not is_met:
            raise kernels.InputError(f"{module.__name__}.py needs {need}; see `new case`")


def _job(module: ModuleType) -> Job:
    def problem(size: Any) -> Problem:
        made = module.inputs(size)
        return Problem(made if isinstance(made, tuple) else (made,), module.reference)

    def is_right(given: Problem, answer: Any) -> bool:
        judge = getattr(module, "is_right", partial(_agrees, given=given.arguments))
        return bool(judge(answer, given.expected))

    def operations(given: Problem) -> tuple[float, str]:
        count, kind = module.multiply_adds(*given.arguments)
        if kind not in NUMBER_KINDS:
            raise Failure(f"multiply_adds names {kind!r}, not one of {', '.join(NUMBER_KINDS)}")
        return float(count), kind

    def bound(function: Callable[..., Any], given: Problem) -> Call:
        return partial(function, *given.arguments)

    versions: Any = {name: partial(bound, function) for name, function in module.VERSIONS.items()}
    counted = operations if hasattr(module, "multiply_adds") else None
    return Job(module.__name__, problem, versions, is_right, counted)


def cases_of(module: ModuleType) -> list[Case]:
    """One for each size."""
    _check(module)
    job, impls = _job(module), tuple(module.VERSIONS)
    shared: dict[str, Any] = {
        "files": dict.fromkeys(impls, f"{module.__name__}.py"),
        "source": "\n".join(_code_behind(module.inputs, {"inputs", "SIZES"})),
    }
    cases = []
    for size in module.SIZES:
        is_count = isinstance(size, Integral) and int(size) > 0
        label = f"{size:,}" if is_count else str(size)
        series: Any = {"series": f"size, for {job.name}", "size": int(size)} if is_count else {}
        cases.append(Case(job, label, frozenset(), impls, (size,), {}, **shared, **series))
    return cases
