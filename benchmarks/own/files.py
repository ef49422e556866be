"""A user's file. It imports nothing of ours, so no `benchmarks` folder beside it gets in the way.

A function `prepare_JOB` is a version of that job, named after the file. `VERSIONS` makes it a case.
"""

import importlib.util
import re
import sys
import traceback
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import kernels
from benchmarks.case import Case
from benchmarks.cases import JOBS
from benchmarks.jobs import Skip, as_key
from benchmarks.own.case import cases_of
from benchmarks.own.failures import Failure

STARTS = Path(__file__).with_name("starts")
_PLACEHOLDER = "mine"  # the file's name in every start
_HEADER = """\
# Time it:     digitbench run --with mine.py --subject mine
# Ask why:     digitbench explain mine.py
# Or else:     digitbench pytest --with mine.py, or digitbench asv --with mine.py
"""


def _check_name(path: Path) -> None:
    """It names a module and a version, so it must be free as both."""
    if path.suffix != ".py" or "." in path.stem:
        raise kernels.InputError(f"{path} must be named like {_PLACEHOLDER}.py")
    is_version = any(path.stem in job.versions for job in JOBS.values())
    if is_version or path.stem in sys.modules or path.stem in sys.stdlib_module_names:
        taken = "one of our versions" if is_version else "a module that is in use"
        raise kernels.InputError(f"{path} has the name of {taken}; give it another")


def write_start(job: str, path: Path) -> None:
    if as_key(job) not in (known := [*JOBS, "case"]):
        raise kernels.InputError(f"there is no job {job!r}; choose from {', '.join(known)}")
    _check_name(path)
    if not re.fullmatch(r"[\w-]+", path.stem):
        raise kernels.InputError(f"{path} must be named with letters, digits, _ and - only")
    if path.exists():
        raise kernels.InputError(f"{path} exists; give another name")
    start = _HEADER + (STARTS / f"{as_key(job)}.py").read_text("utf-8")
    with path.open("x", encoding="utf-8") as file:
        file.write(re.sub(rf"\b{_PLACEHOLDER}\b", path.stem, start))


def is_script(path: Path) -> bool:
    """Judged by its text, since importing a script would run it."""
    text = path.read_text("utf-8", "replace")
    return not {"VERSIONS", *(f"prepare_{key}" for key in JOBS)} & set(re.findall(r"\w+", text))


def _imported(file: str) -> ModuleType:
    """Under its own name, which Numba's cache stores, so that the user can still import it."""
    path = Path(file)
    if not path.is_file():
        raise kernels.InputError(f"{path} is not a file; `new` writes one")
    if getattr(sys.modules.get(path.stem), "__file__", None) == file:  # another file imported it
        return sys.modules[path.stem]
    _check_name(path)
    spec: Any = importlib.util.spec_from_file_location(path.stem, path)
    module = sys.modules[path.stem] = importlib.util.module_from_spec(spec)
    try:
        with redirect_stdout(sys.stderr):
            spec.loader.exec_module(module)
    except (Exception, SystemExit) as error:
        del sys.modules[path.stem]
        raise Failure.of(error) from None
    return module


def _set_up(prepare: Callable[[Any], Any], inputs: Any) -> Any:
    try:
        offered = prepare(inputs)
    except NotImplementedError as error:
        raiser = traceback.extract_tb(error.__traceback__)[-1].filename
        if raiser != prepare.__globals__["__file__"]:  # a library's is a failure like any other
            raise
        raise Skip(str(error) or "it does not take this case") from None
    calls = list(offered.values()) if isinstance(offered, dict) else [offered]
    if not calls or not all(map(callable, calls)):
        raise Failure(f"{prepare.__name__} must return the call to time, as in `lambda: work(...)`")
    return offered


def _judged(is_right: Callable[[Any, Any], bool], inputs: Any, answer: Any) -> bool:
    """An answer of another form trips the judge, and is as wrong as any."""
    try:
        return is_right(inputs, answer)
    except TypeError, ValueError, LookupError, AttributeError:
        return False


def _joined(case: Case, module: ModuleType) -> Case:
    prepare, name = getattr(module, f"prepare_{case.job.key}", None), module.__name__
    if prepare is None:
        return case
    job = case.job._replace(
        versions=case.job.versions | {name: partial(_set_up, prepare)},
        is_right=partial(_judged, case.job.is_right),
    )
    return replace(
        case, job=job, impls=(name, *case.impls), files=case.files | {name: f"{name}.py"}
    )


def extended(table: list[Case], file: str) -> list[Case]:
    """The table with the file's versions in its cases, and the file's own cases before them."""
    module = _imported(file)
    own = cases_of(module) if hasattr(module, "VERSIONS") else []
    if not own and not any(hasattr(module, f"prepare_{key}") for key in JOBS):
        raise kernels.InputError(
            f"{file} has neither VERSIONS nor a function such as prepare_search; see `new`"
        )
    return own + [case if case.source else _joined(case, module) for case in table]
