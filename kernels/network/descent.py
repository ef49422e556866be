"""Full-batch gradient descent and mini-batch Adam."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernels.jit import kernel
from kernels.network import passes
from kernels.network.layout import Net, Work, transpose_weights
from kernels.network.objective import Objective
from kernels.network.passes import Batch, Sum
from kernels.runtime.arrays import (
    Array,
    aligned_zeros,
    not_negative,
    one_of,
    positive,
    whole_number,
)
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import LONGEST_TASK, WORTH_A_THREAD
from kernels.simd.arithmetic import fma, sqrt
from kernels.simd.functions import flush_tiny
from kernels.simd.memory import load_some, store_some, zeros
from kernels.tiles.product import step_lists

# Called with the steps done and the latest loss. A true result stops the run.
type Progress = Callable[[int, float], object]


class DivergenceError(ArithmeticError):
    """Training left the range of floating-point numbers."""


@dataclass(frozen=True)
class Fit:
    """Where an optimiser ended."""

    theta: Array
    losses: Array  # one per epoch or iteration
    accuracies: Array | None  # on the training rows, likewise
    evaluations: int  # of the gradient
    stopped_early: bool


def _check_converging(loss: float, parameters: Array, epoch: int, rate: float) -> None:
    if not (math.isfinite(loss) and np.isfinite(parameters).all()):
        raise DivergenceError(
            f"training diverged by epoch {epoch}; try a rate below {rate:g} or smaller inputs"
        )


class _Descent(NamedTuple):
    parameters: Array
    gradient: Array
    history: Array  # loss and accuracy before each step
    rate: float
    l2: float
    total: float  # the weight of all rows
    enough: float  # accuracy


@kernel
def _finish_epoch(net: Net, scores: Array, run: _Descent, epoch: int) -> bool:
    """Record the epoch, then step unless the run is over. Tell whether it goes on."""
    loss, accuracy = passes.totals(net, run.parameters, scores, run.l2, run.total)
    run.history[epoch, 0], run.history[epoch, 1] = loss, accuracy
    if accuracy > run.enough or not math.isfinite(loss):
        return False
    for index in range(len(run.parameters)):
        run.parameters[index] -= run.rate * run.gradient[index]
    return True


@kernel
def _small_epochs(
    net: Net, batch: Batch, work: Work, run: _Descent, first: int, stop: int, steps: Array
) -> tuple[int, bool]:
    """Many epochs in one call, for problems so small that Python would cost more than they do."""
    everything = Sum(run.gradient, 0, len(run.gradient), True, True, run.l2, run.total)
    for epoch in range(first, stop):
        transpose_weights(net, run.parameters, work)
        passes.sweep(net, run.parameters, batch, work, (0, len(batch.x)), everything, steps)
        if not _finish_epoch(net, batch.scores, run, epoch):
            return epoch + 1, False
    return stop, True


def gradient_descent(
    objective: Objective,
    theta: ArrayLike,
    rate: float,
    epochs: int,
    stop_accuracy: float | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Up to `epochs` full-batch steps; none once the training accuracy is above `stop_accuracy`.

    Each epoch's loss and accuracy are those before its step.
    """
    network, (batch, total) = objective.network, objective._batch()
    parameters, history = network._pad(theta), np.empty((whole_number("epochs", epochs), 2))
    gradient = aligned_zeros(parameters.shape, parameters.dtype)
    enough = math.inf if stop_accuracy is None else not_negative("stop_accuracy", stop_accuracy)
    run = _Descent(
        parameters, gradient, history, positive("rate", rate), objective.l2, total, enough
    )
    cost, done, going = len(batch.x) * network._row_cost + 1000, 0, True
    while going and done < epochs:
        if cost < WORTH_A_THREAD:
            stop = min(epochs, done + (1 if progress else int(LONGEST_TASK / cost)))
            work = network._work(len(batch.x))
            done, going = _small_epochs(network._net, batch, work, run, done, stop, step_lists())
        else:
            objective._evaluate(parameters, batch, objective.l2, total, gradient)
            done, going = done + 1, _finish_epoch(network._net, batch.scores, run, done)
        _check_converging(history[done - 1, 0], parameters, done - 1, rate)
        if progress and progress(done, history[done - 1, 0]):
            going = False
    return Fit(network._unpad(parameters), history[:done, 0], history[:done, 1], done, not going)


@kernel
def _adam_step(state: Array, first: int, stop: int, settings: tuple[float, ...]) -> None:
    """The rows of `state` are the parameters, the gradient, and its two running moments."""
    like, (rate, beta1, beta2, epsilon) = zeros(state, 1, 16), settings
    for at in range(first, stop, 16):
        count = stop - at
        g = load_some(state, (1, at), count, like)
        mean = flush_tiny(fma(load_some(state, (2, at), count, like), beta1, g * (1 - beta1)))
        square = flush_tiny(fma(load_some(state, (3, at), count, like), beta2, g * g * (1 - beta2)))
        moved = load_some(state, (0, at), count, like) - mean * rate / (sqrt(square) + epsilon)
        store_some(state, (0, at), count, moved)
        store_some(state, (2, at), count, mean)
        store_some(state, (3, at), count, square)


def adam(
    objective: Objective,
    theta: ArrayLike,
    rate: float = 1e-3,
    epochs: int = 10,
    batch_size: int = 128,
    *,
    schedule: str = "constant",
    betas: tuple[float, float] = (0.9, 0.999),
    epsilon: float = 1e-8,
    shuffle: bool = True,
    seed: int | np.random.Generator | None = 0,
    progress: Progress | None = None,
    like_scikit_learn: bool = False,
) -> Fit:
    """Mini-batch Adam (Kingma and Ba). Each batch bears its share of the penalty.

    With `schedule="cosine"` the rate falls to zero over the run. An epoch's loss and accuracy are
    means over its batches as they were met.

    With `like_scikit_learn`, each batch counts as a data set of its own and so bears the whole
    penalty, and `epsilon` is added before the moments' bias is corrected.
    """
    cosine = one_of("schedule", schedule, ("constant", "cosine")) == "cosine"
    rate, epsilon = positive("rate", rate), positive("epsilon", epsilon)
    if np.shape(betas) != (2,) or not all(
        isinstance(beta, Real) and 0 <= float(beta) < 1 for beta in betas
    ):
        raise InputError(f"betas must be two numbers from 0 up to but not including 1, not {betas}")
    beta1, beta2 = map(float, betas)
    network, count, random = objective.network, len(objective.x), np.random.default_rng(seed)
    starts = range(0, count, whole_number("batch_size", batch_size))
    steps, step, history = whole_number("epochs", epochs) * len(starts), 0, []
    state = aligned_zeros((4, network._padded_size), network.dtype)
    state[0], scores = network._pad(theta), np.empty((count, 2))
    weight = float(objective._row_weights.sum())

    def update(settings: tuple[float, ...], part: slice) -> None:
        _adam_step(state, part.start, part.stop, settings)

    for epoch in range(epochs):
        order = random.permutation(count) if shuffle else np.arange(count)
        for start in starts:
            rows = order[start : start + batch_size]
            size = rate * (1 + math.cos(math.pi * step / steps)) / 2 if cosine else rate
            step += 1
            unbias = math.sqrt(1 - beta2**step)
            if like_scikit_learn:
                (batch, total), l2, floor = objective._batch(rows), objective.l2, epsilon
            else:  # a batch stands for its share of all rows, whatever its own weights add up to
                batch, share, floor = objective._batch(rows)[0], len(rows) / count, epsilon * unbias
                total, l2 = weight * share, objective.l2 * share
            settings = size * unbias / (1 - beta1**step), beta1, beta2, floor
            objective._evaluate(state[0], batch, l2, total, state[1], partial(update, settings))
            scores[start : start + batch_size] = batch.scores
        l2 = objective.l2 * (len(starts) if like_scikit_learn else 1)
        history.append(passes.totals(network._net, state[0], scores, l2, weight))
        _check_converging(history[-1][0], state, epoch, rate)
        if progress and progress(epoch + 1, history[-1][0]):
            break
    losses, accuracies = np.array(history).T
    return Fit(network._unpad(state[0]), losses, accuracies, step, step < steps)
