"""Time to 98%: train on `task.x` and its one-hot `task.targets`, in any way you like.

The answer scores the ten classes for each row of `task.test_x`, and must get 98% of them right.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


def train(task: Any) -> np.ndarray:
    """Plain minibatch descent, from the task's own first weights, with a falling rate."""
    (w1, b1), (w2, b2) = ((m[:-1], m[-1]) for m in task.network.layers(task.theta.copy()))
    random, epochs = np.random.default_rng(0), 10
    for epoch in range(epochs):
        rate = 0.6 * (1 - epoch / epochs)
        for rows in np.array_split(random.permutation(len(task.x)), len(task.x) // 100):
            x = task.x[rows]
            hidden = np.maximum(x @ w1 + b1, 0)
            logits = hidden @ w2 + b2
            powers = np.exp(logits - logits.max(axis=1, keepdims=True))
            outer = (
                rate / len(x) * (powers / powers.sum(axis=1, keepdims=True) - task.targets[rows])
            )
            inner = outer @ w2.T * (hidden > 0)
            w2 -= hidden.T @ outer
            b2 -= outer.sum(axis=0)
            w1 -= x.T @ inner
            b1 -= inner.sum(axis=0)
    return np.maximum(task.test_x @ w1 + b1, 0) @ w2 + b2


def prepare_time_to_98(task: Any) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""
    return lambda: train(task)
