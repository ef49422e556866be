"""What the three learning experiments share: the problem, its three versions, and slices of it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import kernels
from experiments.data.dataset import Array, Dataset
from experiments.reference import conjugate, network_numpy, network_python
from experiments.runner.contest import Contest, Progress, Result, Score, Slice, no_progress

_FIRST_STEPS = 3  # versions must agree on these; later, rounding makes long runs drift apart


@dataclass(frozen=True)
class Problem:
    network: kernels.Network
    theta: Array
    x: Array
    targets: Array
    test_x: Array
    method: str  # "descent", "conjugate" or "adam"
    steps: int  # epochs, or line searches
    rate: float = 0.0
    l2: float = 0.0
    stop_accuracy: float | None = None
    log_every: int = 1000  # of the loss, in descent
    batch_size: int = 128
    seed: int = 0

    @property
    def model(self) -> tuple[Any, ...]:
        return self.network.sizes, self.network.activation, self.network.output, self.l2

    def objective(self) -> kernels.Objective:
        sizes, activation, output, l2 = self.model
        return kernels.Objective(
            self.x, self.targets, sizes[1:-1], activation, output, l2, self.network.dtype
        )

    def batches(self, progress: Progress) -> Iterator[list[tuple[Array, float]]]:
        """Adam's rows and rates, epoch by epoch, for versions that do not make their own."""
        random, starts = np.random.default_rng(self.seed), range(0, len(self.x), self.batch_size)
        for epoch in range(self.steps):
            order = random.permutation(len(self.x))
            angles = math.pi * (epoch + np.arange(len(starts)) / len(starts)) / self.steps
            rates = (self.rate * (1 + np.cos(angles)) / 2).tolist()
            yield [
                (order[at : at + self.batch_size], rate)
                for at, rate in zip(starts, rates, strict=True)
            ]
            progress(epoch + 1, self.steps)


class Answer(NamedTuple):
    theta: Array
    outputs: Array  # probabilities for the test rows
    losses: Array  # NaN where a reference had no need of one
    accuracies: Array
    passes: float = math.nan  # over the data; Numba counts them


def one_hot(data: Dataset, labels: Array) -> Array:
    return labels[:, None] == data.classes


def with_numba(problem: Problem, progress: Progress) -> Answer:
    objective, theta = problem.objective(), problem.theta

    def done(steps: int, loss: float) -> None:
        progress(steps, problem.steps)

    if problem.method == "descent":
        watched = (
            done if problem.x.size > 10_000 else None
        )  # a tiny step costs less than reporting it
        fit = kernels.gradient_descent(
            objective, theta, problem.rate, problem.steps, problem.stop_accuracy, watched
        )
    elif problem.method == "conjugate":
        fit = kernels.conjugate_gradient(objective, theta, problem.steps, done)
    else:
        fit = kernels.adam(
            objective,
            theta,
            problem.rate,
            problem.steps,
            problem.batch_size,
            schedule="cosine",
            seed=problem.seed,
            progress=done,
        )
    outputs = problem.network.predict(fit.theta, problem.test_x)
    passes = len(fit.losses) if problem.method == "adam" else fit.evaluations
    return Answer(fit.theta, outputs, fit.losses, np.array(fit.accuracies, float, ndmin=1), passes)


def _with_reference(
    library: Any, load: Callable[[Array], Any], problem: Problem, progress: Progress
) -> Answer:
    model, accuracies = library.Model(*problem.model), []
    arrays = problem.theta, problem.x, problem.targets, problem.test_x
    theta, x, targets, test_x = map(load, arrays)
    progress(0, problem.steps)

    def done(step: int) -> bool:
        """Reports progress, and tells whether this step's loss is needed."""
        progress(step + 1, problem.steps)
        return step < _FIRST_STEPS or step % problem.log_every == 0 or step == problem.steps - 1

    if problem.method == "descent":
        recipe = problem.rate, problem.steps, problem.stop_accuracy
        theta, losses, accuracies = library.descend(model, theta, x, targets, *recipe, done)
    elif problem.method == "conjugate":
        function = partial(model.loss_and_gradient, x=x, targets=targets)
        theta, losses = conjugate.minimise(
            function, theta, problem.steps, library.dot, library.plus_scaled, done
        )
    else:
        theta, losses = library.adam(model, theta, x, targets, problem.batches(progress))
    if not np.isfinite(theta).all():
        raise kernels.DivergenceError("training diverged; try a lower rate")
    outputs = np.array(model.predict(theta, test_x))
    return Answer(np.array(theta), outputs, np.array(losses), np.array(accuracies))


def with_numpy(problem: Problem, progress: Progress) -> Answer:
    with np.errstate(all="ignore"):
        return _with_reference(
            network_numpy, partial(np.asarray, dtype=problem.network.dtype), problem, progress
        )


def with_python(problem: Problem, progress: Progress) -> Answer:
    return _with_reference(network_python, np.ndarray.tolist, problem, progress)


def _slice(problem: Problem, share: float, numba: Callable[[], Result]) -> Slice:
    """More rows first, then more steps."""
    rows, passes = len(problem.x), numba().answer.passes
    steps_run = len(numba().answer.losses)
    steps = min(problem.steps, max(_FIRST_STEPS, round(share * steps_run)))
    kept = min(rows, max(2, math.ceil(share * steps_run * rows / steps)))
    part = replace(
        problem,
        x=problem.x[:kept],
        targets=problem.targets[:kept],
        test_x=problem.test_x[: math.ceil(share * len(problem.test_x))],
        steps=steps,
        stop_accuracy=None if problem.stop_accuracy is None else 1.0,
    )
    # The number of evaluations in a line search is known only after it.
    own_passes = with_numba(part, no_progress).passes if problem.method == "conjugate" else steps
    whole = kept == rows and steps >= steps_run
    done = 1.0 if whole else min(0.99, kept * own_passes / (rows * passes))
    unit = "line searches" if problem.method == "conjugate" else "epochs"
    return Slice(part, done, f"{steps:,} {unit} on {kept:,} of {rows:,} rows")


def contest(problem: Problem, score: Callable[[Answer], Score]) -> Contest:
    # One entry of Adam's losses is a whole epoch of float32 steps.
    tolerance = 1e-6 if problem.network.dtype == np.float64 else 2e-2

    def agree(one: Answer, other: Answer) -> bool:
        a, b = one.losses[:_FIRST_STEPS], other.losses[:_FIRST_STEPS]
        return len(a) == len(b) and np.allclose(a, b, rtol=tolerance, atol=0)

    versions = {"numba": with_numba, "numpy": with_numpy, "python": with_python}
    few = replace(problem, x=problem.x[:4096], targets=problem.targets[:4096], steps=1)
    return Contest(problem, dict(versions), score, agree, partial(_slice, problem), warm_up=few)


def count_errors(data: Dataset, answer: Answer) -> tuple[int, int]:
    predicted = data.classes[answer.outputs.argmax(axis=1)]
    return int((predicted != data.test.labels[: len(predicted)]).sum()), len(predicted)
