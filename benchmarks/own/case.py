"""A case of a user's own: `inputs`, a `reference` and `VERSIONS`, as `starts/case.py` shows."""

import ast
import copy
import inspect
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from types import ModuleType
from typing import Any

import numpy as np

import kernels
from benchmarks.case import Case, WrongAnswer, arrays_in, bare
from benchmarks.jobs import NUMBER_KINDS, Call, Job
from benchmarks.own.failures import Failure

_TOLERANCES = {2: 1e-2, 4: 1e-4, 8: 1e-9}  # by the bytes of the shortest floats in sight
_COPIED = np.ndarray, list, dict, tuple  # for a reference, which may work in place


@dataclass
class Problem:
    arguments: tuple[Any, ...]
    expected: Any


def _assert_agrees(answer: Any, expected: Any, given: tuple[Any, ...]) -> None:
    """Floats may differ by rounding, relative to themselves or to the usual entry."""
    if isinstance(expected, dict):
        if not isinstance(answer, dict) or answer.keys() != expected.keys():
            raise AssertionError(f"It is not a dict of {', '.join(map(str, expected))}")
        answer, expected = [answer[key] for key in expected], tuple(expected.values())
    if isinstance(expected, tuple) or (isinstance(expected, list) and any(map(np.ndim, expected))):
        if not hasattr(answer, "__len__") or len(answer) != len(expected):
            raise AssertionError(f"It does not have {len(expected)} parts")
        for part, right in zip(answer, expected, strict=True):
            _assert_agrees(part, right, given)
        return
    if isinstance(answer, tuple) and len(set(map(np.shape, answer))) > 1:
        raise AssertionError("It has several parts")
    answer, expected = np.asarray(answer), np.asarray(expected)
    if answer.shape != expected.shape:
        raise AssertionError(f"It has the shape {answer.shape}, not {expected.shape}")
    if expected.dtype.kind not in "fc" or answer.dtype.kind not in "fciu":
        return np.testing.assert_array_equal(answer, expected)
    floats = [a.real.itemsize for a in (expected, *arrays_in(given)) if a.dtype.kind in "fc"]
    tolerance, finite = _TOLERANCES[min(8, *floats)], abs(expected[np.isfinite(expected)])
    usual = np.median(finite) if finite.size else 0
    np.testing.assert_allclose(answer, expected, tolerance, tolerance * usual)


def _agrees(answer: Any, expected: Any, given: tuple[Any, ...]) -> bool:
    try:
        _assert_agrees(answer, expected, given)
    except AssertionError as error:
        how = " ".join(str(error).partition(" ACTUAL:")[0].split())[:300]
        raise WrongAnswer(f"its answer differs from the reference's. {how}") from None
    return True


def _names(node: ast.AST, role: type[ast.expr_context]) -> set[str]:
    return {n.id for n in ast.walk(node) if isinstance(n, ast.Name) and isinstance(n.ctx, role)}


def _code_behind_inputs(module: ModuleType) -> str:
    """The file's statements that define `inputs`, and whatever those use in turn."""

    def defined(statement: ast.stmt) -> set[str]:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            return {statement.name}
        return set() if isinstance(statement, ast.If) else _names(statement, ast.Store)

    statements, used = ast.parse(bare(inspect.getsource(module))).body, {"inputs"}
    for _ in statements:  # each pass follows the names one step further
        kept = [statement for statement in statements if defined(statement) & used]
        used = used.union(*(_names(statement, ast.Load) for statement in kept)) - {"SIZES"}
    return "\n".join(["inputs", *map(ast.unparse, kept)])


def _check(module: ModuleType) -> None:
    versions, sizes = module.VERSIONS, getattr(module, "SIZES", None)
    are_named = isinstance(versions, dict) and all(isinstance(name, str) for name in versions)
    are_sizes = isinstance(sizes, Collection) and 0 < len(set(map(repr, sizes))) == len(sizes)
    needs = {
        "VERSIONS to be a dict of functions by name": (
            are_named and versions and all(map(callable, versions.values()))
        ),
        "a list of different SIZES": are_sizes,
        "a function `inputs`": callable(getattr(module, "inputs", None)),
        "a function `reference`": callable(getattr(module, "reference", None)),
    }
    for need, is_met in needs.items():
        if not is_met:
            raise kernels.InputError(f"{module.__name__}.py needs {need}; see `new case`")


def _job(module: ModuleType) -> Job:
    def problem(size: Any) -> Problem:
        made = module.inputs(size)
        arguments = made if isinstance(made, tuple) else (made,)
        copies = (copy.deepcopy(a) if isinstance(a, _COPIED) else a for a in arguments)
        if (expected := module.reference(*copies)) is None:
            raise Failure("`reference` returned nothing, so no answer could be checked")
        return Problem(arguments, expected)

    def is_right(given: Problem, answer: Any) -> bool:
        judge = getattr(module, "is_right", partial(_agrees, given=given.arguments))
        verdict = judge(answer, given.expected)
        if verdict is None:  # a forgotten `return` must not pass everything
            raise Failure("`is_right` must return True or False")
        return bool(np.all(verdict))

    def operations(given: Problem) -> tuple[float, str]:
        match module.multiply_adds(*given.arguments):
            case count, kind if kind in NUMBER_KINDS:
                return float(count), kind
        raise Failure(f"`multiply_adds` must return a count and one of {', '.join(NUMBER_KINDS)}")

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
        "source": _code_behind_inputs(module),
    }
    cases = []
    for size in module.SIZES:
        is_count = isinstance(size, Integral) and int(size) > 0
        label = f"{size:,}" if is_count else str(size)
        series: Any = {"series": f"size, for {job.name}", "size": int(size)} if is_count else {}
        cases.append(Case(job, label, frozenset(), impls, (size,), {}, **shared, **series))
    return cases
