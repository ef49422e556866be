"""One row of the table, and the step from it to a validated call."""

import hashlib
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from benchmarks import jobs
from benchmarks.jobs import Call, Estimate, Job, Skip


class WrongAnswer(Exception):
    pass


class Prepared(NamedTuple):
    call: Call
    inputs: Any
    answer: Any
    first_seconds: float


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
        """Changes whenever the work might: with the settings, or with the code that poses it."""
        folder = Path(jobs.__file__).parent
        maker = getattr(self.job.inputs, "func", self.job.inputs)
        files = [
            *sorted(folder.glob(f"{maker.__module__.rpartition('.')[2]}*.py")),
            folder / "data.py",
        ]
        described = self.job.name, self.arguments, sorted(self.settings.items())
        source = "".join(file.read_text("utf-8") for file in files)
        return hashlib.sha256(f"{described}{source}".encode()).hexdigest()[:16]

    def inputs(self) -> Any:
        return self.job.inputs(*self.arguments, **self.settings)

    def prepare(self, impl: str, inputs: Any = None) -> Prepared:
        """Set the implementation up, run it once and judge its answer."""
        library = {"python": "sys", "numba-estimator": "sklearn"}.get(impl, impl.split("-")[0])
        if not find_spec(library):
            raise Skip(f"{library} is not installed")
        inputs = self.inputs() if inputs is None else inputs
        call, start = self.job.versions[impl](inputs), perf_counter()
        answer, seconds = call(), perf_counter() - start
        if not (
            answer.agrees if isinstance(answer, Estimate) else self.job.is_right(inputs, answer)
        ):
            raise WrongAnswer(f"{impl} gave a wrong answer")
        return Prepared(call, inputs, answer, seconds)
