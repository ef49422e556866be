"""Gradient check: estimate the slope of the loss along every entry of `task.theta`.

The answer has those slopes as `numeric`, and `passed` if they match the analytic gradient.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np


def prepare_gradient_check(task: Any) -> Callable[[], SimpleNamespace]:
    """Only the call that this returns is timed."""
    if len(task.theta) > 10_000:
        raise NotImplementedError("moves one parameter at a time")
    objective = task.objective()  # gives the loss and its gradient

    def slope(index: int) -> float:
        step = 1e-6 * (np.arange(len(task.theta)) == index)
        return (objective(task.theta + step)[0] - objective(task.theta - step)[0]) / 2e-6

    def check() -> SimpleNamespace:
        numeric = np.array([slope(index) for index in range(len(task.theta))])
        passed = np.allclose(numeric, objective(task.theta)[1], atol=1e-6)
        return SimpleNamespace(numeric=numeric, passed=passed)

    return check
