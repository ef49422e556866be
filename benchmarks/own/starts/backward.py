"""Backward: the mean cross-entropy of a dense network on `task.x`, and its gradient.

`task.l2 / 2` times the squared weights joins the sum before it is divided by the rows. The gradient
is one array in the order of `task.theta`, or a tuple of the weights and biases of each layer.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np


@numba.njit
def loss_and_gradient(x: Any, targets: Any, l2: float, first: Any, second: Any) -> Any:
    w1, b1, w2, b2 = first[:-1], first[-1], second[:-1], second[-1]
    hidden = (1 / (1 + np.exp(-(x @ w1 + b1)))).astype(x.dtype)
    logits = hidden @ w2 + b2
    loss = (np.logaddexp(0, logits) - targets * logits).sum()
    loss += l2 / 2 * (np.square(w1).sum() + np.square(w2).sum())
    outer = ((1 / (1 + np.exp(-logits)) - targets) / len(x)).astype(x.dtype)
    inner = (outer @ w2.T * hidden * (1 - hidden)).astype(x.dtype)
    by_w1, by_w2 = x.T @ inner + l2 / len(x) * w1, hidden.T @ outer + l2 / len(x) * w2
    return loss / len(x), (by_w1, inner.sum(axis=0), by_w2, outer.sum(axis=0))


def prepare_backward(task: Any) -> Callable[[], tuple[float, Any]]:
    """Convert the data here, as you would once. Only the call that this returns is timed."""
    network = task.network
    if len(network.sizes) != 3 or {network.activation, network.output} != {"sigmoid"}:
        raise NotImplementedError("has only two layers of sigmoid units")
    x, targets = task.x.astype(network.dtype), task.targets.astype(network.dtype)
    first, second = network.layers(task.theta)
    return lambda: loss_and_gradient(x, targets, task.l2, first, second)
