"""Conjugate gradients: a point where a quadratic has under a thousandth of its first value.

The function gives its value and its gradient. The others take 20 steps.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


def minimise(function: Any, x: np.ndarray, steps: int) -> np.ndarray:
    gradient = function(x)[1]
    direction = -gradient
    for _ in range(steps):
        bend = function(x + direction)[1] - gradient
        length = -(gradient @ direction) / (bend @ direction)
        x, earlier, gradient = x + length * direction, gradient, gradient + length * bend
        direction = (gradient @ gradient) / (earlier @ earlier) * direction - gradient
    return x


def prepare_conjugate_gradients(problem: tuple[Any, np.ndarray]) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    return lambda: minimise(*problem, 20)
