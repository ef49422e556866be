"""What an experiment found, as text or as JSON."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from tabulate import tabulate

from experiments.runner.blas import blas_text, loaded_blas
from experiments.runner.contest import DIFFERS, IMPLEMENTATIONS, NO_FIGURE, Result, verdict_of
from experiments.runner.timing import duration, three_digits

JSON_VERSION = 1


def table(rows: Iterable[Sequence[Any]], headers: Sequence[str], text_columns: int = 1) -> str:
    alignment = ["left"] * text_columns + ["right"] * (len(headers) - text_columns)
    return tabulate(list(rows), headers, disable_numparse=True, colalign=alignment)


def errors_text(errors: int, total: int) -> str:
    return f"{errors:,} error{'s' * (errors != 1)} in {total:,} ({errors / total:.2%})"


def conditions(threads: int) -> str:
    return f"Threads: {threads}. BLAS: {blas_text(loaded_blas()) or 'unknown'}."


@dataclass
class Report:
    title: str
    data: str
    printed: str  # the document's figure
    ours: str
    results: list[Result]
    sections: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # more keys for the JSON
    plot: Callable[[Any], None] | None = None  # draws on a matplotlib figure
    checks_pass: bool = True  # whatever else the document's result depends on

    @property
    def verdict(self) -> str:
        return verdict_of(self.results) if self.checks_pass else DIFFERS

    def speed_up(self, result: Result) -> float | None:
        """How many times faster than this version Numba is, if they agree."""
        first = self.results[0]
        compared = first.impl == "numba" and result is not first and result.agrees
        return result.seconds / first.seconds if compared else None

    def speed_up_text(self, result: Result) -> str:
        if ratio := self.speed_up(result):
            return f"{'~' * bool(result.slice)}{three_digits(ratio)}x"
        return "" if result.agrees else "DISAGREES"

    def _timing_row(self, result: Result) -> list[str]:
        spread = "estimate" if result.slice else "1 run"
        if len(result.samples) > 1:
            low, high = np.percentile(result.samples, [25, 75])
            spread = f"±{(high - low) / 2 / result.seconds:.0%}, {len(result.samples)} runs"
        errors = f"{result.score.errors:,} / {result.score.total:,}" if result.score else "slice"
        time = "~" * bool(result.slice) + duration(result.seconds)
        return [IMPLEMENTATIONS[result.impl], errors, time, spread, self.speed_up_text(result)]

    def _timing_notes(self) -> Iterable[str]:
        for result in self.results:
            name = IMPLEMENTATIONS[result.impl]
            if result.preparation_seconds:
                action = "Compiling" if result.compiled else "Loading"
                yield f"{action} the kernels took {duration(result.preparation_seconds)} besides."
            if result.slice:
                yield f"~ {name} is an estimate, timed and checked on {result.slice}."
        if any(result.slice for result in self.results):
            yield "--full runs the references whole."

    def as_text(self, threads: int) -> str:
        headers = ["Version", "Errors", "Median time", "Spread", "Numba's speed-up"]
        timings = table(map(self._timing_row, self.results), headers)
        why = "\nThe document's figure is for other data or settings." * (self.verdict == NO_FIGURE)
        return "\n\n".join(
            [
                f"Data: {self.data}\n{self.title}",
                *self.sections,
                f"Document: {self.printed}\nOurs:     {self.ours}\nVerdict:  {self.verdict}{why}",
                "\n".join([timings, "", conditions(threads), *self._timing_notes()]),
            ]
        )

    def as_json(self, threads: int) -> dict[str, Any]:
        results = [
            {
                "impl": result.impl,
                "seconds": result.seconds,
                "estimate": bool(result.slice),
                "agrees": result.agrees,
                "speed_up": self.speed_up(result),
                "preparation_seconds": result.preparation_seconds,
                **({"slice": result.slice} if result.slice else {"samples": result.samples}),
                **(result.score._asdict() if result.score else {}),
            }
            for result in self.results
        ]
        head = {"format": JSON_VERSION, "title": self.title, "data": self.data, "threads": threads}
        head["blas"] = loaded_blas()
        figures = {"printed": self.printed, "ours": self.ours, "verdict": self.verdict}
        return head | figures | {"results": results} | self.details
