"""One row of the table, and the step from it to a validated call."""

import ast
import hashlib
import inspect
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import jobs
from benchmarks.jobs import Array, Estimate, Job, Skip
from benchmarks.measuring.tuning import Trial, quickest_right

_DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef


class WrongAnswer(Exception):
    pass


@cache
def bare(source: str) -> str:
    """The code without its comments, docstrings, type hints and layout."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, _DOCUMENTED) and ast.get_docstring(node) is not None:
            del node.body[0]
        if isinstance(node, ast.arg):
            node.annotation = None
        if isinstance(node, ast.FunctionDef):
            node.returns = None
    return ast.unparse(tree)


def arrays_in(value: Any) -> Iterator[Array]:
    if isinstance(value, np.ndarray):
        yield value
    elif isinstance(value, dict):
        yield from arrays_in([*value.values()])
    elif is_dataclass(value):
        yield from arrays_in(vars(value))
    elif isinstance(value, tuple | list):
        for part in value:
            yield from arrays_in(part)


def _checksums(arrays: list[Array]) -> list[int]:
    return [zlib.crc32(array.tobytes()) for array in arrays]


def _described(answer: Any) -> str:
    if isinstance(answer, tuple):
        return f"a tuple of {', '.join(map(_described, answer[:4]))}"
    if hasattr(answer, "shape") and hasattr(answer, "dtype") and answer.shape:
        return f"{answer.dtype} of shape {tuple(answer.shape)}"
    return f"{answer!r:.40}"


@dataclass(frozen=True)
class Case:
    job: Job
    label: str
    presets: frozenset[str]
    impls: tuple[str, ...]
    arguments: tuple[Any, ...]
    settings: dict[str, Any]
    series: str = ""  # cases of one series differ only in `size`
    size: int = 0
    files: dict[str, str] = field(
        default_factory=dict
    )  # by name, for each version that a user wrote
    source: str = ""  # of a user's own case: the code that makes its inputs

    @property
    def name(self) -> str:
        return f"{self.job.name}: {self.label}"

    def matches(self, pattern: str) -> bool:
        return pattern.lower() in self.name.lower()

    def _our_source(self) -> str:
        makers = self.job.inputs, self.job.versions["numba"]
        own = {Path(inspect.getfile(getattr(maker, "func", maker))) for maker in makers}
        files = sorted({*own, Path(jobs.__file__).with_name("data.py")})
        return "".join(bare(file.read_text("utf-8")) for file in files)

    @property
    def workload(self) -> str:
        """Changes with the settings, and with the code that makes the inputs or our own call."""
        described = self.job.name, self.arguments, sorted(self.settings.items())
        source = self.source or self._our_source()
        return hashlib.sha256(f"{described}{source}".encode()).hexdigest()[:16]

    def inputs(self) -> Any:
        return self.job.inputs(*self.arguments, **self.settings)

    def prepare(self, impl: str, inputs: Any = None) -> Trial:
        """Set the implementation up, at its best setting that gives a right answer."""
        is_users = impl in self.files
        library = {"python": "sys", "numba-estimator": "sklearn"}.get(impl, impl.split("-")[0])
        if not is_users and not find_spec(library):
            raise Skip(f"{library} is not installed")
        inputs = self.inputs() if inputs is None else inputs
        watched = list(arrays_in(inputs)) if is_users else []
        untouched, complaint = _checksums(watched), ""

        def is_right(answer: Any) -> bool:
            nonlocal complaint
            if _checksums(watched) != untouched:
                raise WrongAnswer("it writes to its inputs; give it a copy, or a buffer of its own")
            complaint = f"its answer ({_described(answer)}) differs from the right one"
            if isinstance(answer, Estimate):
                return answer.agrees
            return self.job.is_right(inputs, answer)

        offered = self.job.versions[impl](inputs)
        best = quickest_right(offered if isinstance(offered, dict) else {"": offered}, is_right)
        if best is None:
            raise WrongAnswer(complaint)
        with suppress(WrongAnswer):
            if not is_users or is_right(best.call()):
                return best
        raise WrongAnswer("its first answer was right and a later one wrong")
