"""Descent: `task.theta` after `task.steps` full-batch steps of `task.rate` on the mean loss.

For one layer, theta is a matrix (inputs + 1, outputs), flattened, whose last row is the biases.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


@numba.njit
def descend(theta: Any, x: Any, targets: Any, rate: float, steps: int) -> np.ndarray:
    weights = theta.reshape(-1, targets.shape[1]).copy()
    for _ in range(steps):
        powers = np.exp(x @ weights)
        errors = powers / powers.sum(axis=1).reshape(-1, 1) - targets
        weights -= rate / len(x) * (x.T @ errors)
    return weights.ravel()


def prepare_descent(task: Any) -> Callable[[], np.ndarray]:
    """Convert the data here, as you would once. Only the call that this returns is timed."""
    if len(task.network.sizes) != 2 or task.network.output != "softmax":
        raise NotImplementedError("has only one softmax layer")
    x = np.column_stack([task.x, np.ones(len(task.x))])
    return lambda: descend(task.theta, x, task.targets.astype(float), task.rate, task.steps)
