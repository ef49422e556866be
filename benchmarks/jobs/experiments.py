"""Whole experiments, from loaded data to predictions, as their commands time them."""

from functools import cache, cached_property, partial
from importlib import import_module
from typing import Any

from benchmarks.jobs import Call, Estimate, Job
from benchmarks.jobs.data import dataset


class Experiment:
    def __init__(self, module: Any, arguments: tuple[str, ...]) -> None:
        self.module, self.options = module, module.PARSER.parse_args(arguments)

    @cached_property
    def contest(self) -> Any:
        return self.module.contest(self.options)

    def figure(self, answer: Any) -> dict[str, Any]:
        """The document's figure beside the score of this answer."""
        return {
            "printed": self.module.printed(self.options),
            **self.contest.score(answer)._asdict(),
        }


def load(name: str, *arguments: str) -> Experiment:
    if name == "knn_text":
        dataset("text")  # skips, where the command would download
    return Experiment(import_module(f"experiments.{name}"), arguments)


def _whole(impl: str, experiment: Experiment) -> Call:
    from experiments.runner.contest import no_progress

    return partial(experiment.contest.versions[impl], experiment.contest.problem, no_progress)


def _reference(impl: str, experiment: Experiment) -> Call:
    """The whole run if that is quick, or else the runner's estimate from a slice."""
    from experiments.runner.contest import run_slice, run_whole

    numba = cache(partial(run_whole, experiment.contest, "numba"))

    def estimate() -> Any:
        result = run_slice(experiment.contest, impl, numba)
        return Estimate(result.seconds, result.agrees) if result else whole()

    whole = _whole(impl, experiment)
    return whole if run_slice(experiment.contest, impl, numba) is None else estimate


def _is_right(experiment: Experiment, answer: Any) -> bool:
    """By the document's figure, or without one by an error rate under 2%."""
    score = experiment.contest.score(answer)
    return (
        score.errors < 0.02 * score.total
        if score.verdict == "no figure"
        else score.verdict == "reproduced"
    )


EXPERIMENT = Job(
    "experiment",
    load,
    {
        "numba": partial(_whole, "numba"),
        "numpy": partial(_reference, "numpy"),
        "python": partial(_reference, "python"),
    },
    _is_right,
)
