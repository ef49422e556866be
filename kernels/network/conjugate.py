"""Nonlinear conjugate gradients: Polak-Ribière directions and a strong Wolfe line search."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from kernels.network.descent import DivergenceError, Fit, Progress
from kernels.network.differences import Function, value_and_gradient
from kernels.runtime.arrays import Array, whole_number
from kernels.runtime.errors import LogitOverflow
from kernels.runtime.reading import as_array

_SUFFICIENT_DECREASE, _FLAT_ENOUGH, _MOST_TRIALS = 0.01, 0.5, 20


class _Trial(NamedTuple):
    step: float
    loss: float
    slope: float
    gradient: Array


def _dot(a: Array, b: Array) -> float:
    # Not BLAS, whose sums depend on its thread count.
    return float(np.einsum("i,i", a, b))


def _cubic_minimum(a: _Trial, b: _Trial) -> float:
    """Where the cubic with these two values and slopes has its minimum; NaN if it has none."""
    bend = a.slope + b.slope - 3 * (a.loss - b.loss) / (a.step - b.step)
    square = bend * bend - a.slope * b.slope
    root = math.copysign(math.sqrt(square), b.step - a.step) if square >= 0 else math.nan
    divisor = b.slope - a.slope + 2 * root
    return b.step - (b.step - a.step) * (b.slope + root - bend) / divisor if divisor else math.nan


def _line_search(try_step: Callable[[float], _Trial], start: _Trial, step: float) -> _Trial:
    """A step that meets the strong Wolfe conditions; failing that, the best one seen."""
    best, other_end = start, None
    for _ in range(_MOST_TRIALS):
        trial, before = try_step(step), best
        wanted = start.loss + _SUFFICIENT_DECREASE * step * start.slope
        if not (trial.loss <= wanted and trial.loss < best.loss and math.isfinite(trial.slope)):
            other_end = trial
        elif abs(trial.slope) <= -_FLAT_ENOUGH * start.slope:
            return trial
        else:
            best = trial
            if trial.slope * (trial.step - before.step) > 0:
                other_end = before
        if other_end is None:
            guess = _cubic_minimum(before, best)
            step = min(max(guess, 1.1 * step), 3 * step) if guess > step else 3 * step
            continue
        low, high = sorted((best.step, other_end.step))
        guess, margin = _cubic_minimum(best, other_end), (high - low) / 10
        step = (
            min(max(guess, low + margin), high - margin)
            if math.isfinite(guess)
            else (low + high) / 2
        )
        if not low < step < high:
            break
    return best


def _first_step(point: Array, slope: float) -> float:
    """1 / (1 + |gradient|²), unless so short a step would be lost in rounding."""
    return (
        max(1 / (1 - slope), 1e-8 * math.sqrt((1 + _dot(point, point)) / -slope)) if slope else 0.0
    )


def conjugate_gradient(
    function: Function, theta: ArrayLike, iterations: int = 50, progress: Progress | None = None
) -> Fit:
    """Minimise any `function` that returns a value and its gradient.

    An iteration is one line search. `losses` starts with the loss at `theta`. The run stops early
    when not even steepest descent finds a lower point.
    """
    point, evaluations = as_array("theta", theta).astype(np.float64).reshape(-1), 1
    loss, gradient = value_and_gradient(function, point)
    direction, slope, steepest = -gradient, -_dot(gradient, gradient), True
    if not (math.isfinite(loss) and math.isfinite(slope)):
        raise DivergenceError("the loss or its gradient is not finite at the starting point")
    step, losses = _first_step(point, slope), [loss]

    def try_step(size: float) -> _Trial:
        nonlocal evaluations
        evaluations += 1
        # A trial may overshoot; it is rejected.
        with np.errstate(over="ignore", invalid="ignore"), suppress(LogitOverflow):
            value, slopes = value_and_gradient(function, point + size * direction)
            return _Trial(size, value, _dot(slopes, direction), slopes)
        return _Trial(size, math.nan, math.nan, gradient)

    for iteration in range(1, whole_number("iterations", iterations) + 1):
        if not slope:
            break
        found = _line_search(try_step, _Trial(0.0, losses[-1], slope, gradient), step)
        if not found.step and steepest:
            break
        point += found.step * direction
        turn = _dot(found.gradient, found.gradient - gradient) / _dot(gradient, gradient)
        gradient, direction = found.gradient, turn * direction - found.gradient
        old_slope, slope = slope, _dot(gradient, direction)
        steepest = not turn or not slope < 0
        if steepest:
            direction, slope = -gradient, -_dot(gradient, gradient)
        step = (
            found.step * min(100, old_slope / slope)
            if found.step and slope
            else _first_step(point, slope)
        )
        losses.append(found.loss)
        if progress and progress(iteration, found.loss):
            break
    if not np.isfinite(point).all() or losses[-1] == -math.inf:
        raise DivergenceError("the function has no minimum along the search direction")
    return Fit(point, np.array(losses), None, evaluations, len(losses) <= iterations)
