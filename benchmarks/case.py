"""One row of the table, and the step from it to a validated call."""

import ast
import hashlib
import inspect
from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks import jobs
from benchmarks.jobs import Call, Estimate, Job, Skip
from benchmarks.tuning import quickest_right

_DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef


class WrongAnswer(Exception):
    pass


class Prepared(NamedTuple):
    call: Call
    inputs: Any
    answer: Any
    first_seconds: float
    setting: str


@cache
def _bare(source: str) -> str:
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

    @property
    def name(self) -> str:
        return f"{self.job.name}: {self.label}"

    @property
    def workload(self) -> str:
        """Changes with the settings, and with the code that makes the inputs or our own call."""
        makers = self.job.inputs, self.job.versions["numba"]
        own = {Path(inspect.getfile(getattr(maker, "func", maker))) for maker in makers}
        files = sorted({*own, Path(jobs.__file__).with_name("data.py")})
        described = self.job.name, self.arguments, sorted(self.settings.items())
        source = "".join(_bare(file.read_text("utf-8")) for file in files)
        return hashlib.sha256(f"{described}{source}".encode()).hexdigest()[:16]

    def inputs(self) -> Any:
        return self.job.inputs(*self.arguments, **self.settings)

    def prepare(self, impl: str, inputs: Any = None) -> Prepared:
        """Set the implementation up, at its best setting that gives a right answer."""
        library = {"python": "sys", "numba-estimator": "sklearn"}.get(impl, impl.split("-")[0])
        if not find_spec(library):
            raise Skip(f"{library} is not installed")
        inputs = self.inputs() if inputs is None else inputs

        def is_right(answer: Any) -> bool:
            if isinstance(answer, Estimate):
                return answer.agrees
            return self.job.is_right(inputs, answer)

        offered = self.job.versions[impl](inputs)
        best = quickest_right(offered if isinstance(offered, dict) else {"": offered}, is_right)
        if best is None:
            raise WrongAnswer(f"{impl} gave a wrong answer")
        return Prepared(best.call, inputs, best.answer, best.seconds, best.setting)
