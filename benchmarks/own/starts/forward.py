"""Forward: the probabilities that a dense network gives the rows of `task.x`.

`task.network.layers(task.theta)` gives the weights, (inputs, outputs), and biases of each layer.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np


@numba.njit(parallel=True, fastmath=True)
def sigmoid_layer(x: np.ndarray, weights: np.ndarray, biases: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), len(biases)), weights.dtype)
    for row in numba.prange(len(x)):
        sums = biases.copy()
        for i in range(len(weights)):
            for j in range(len(sums)):
                sums[j] += x[row, i] * weights[i, j]
        out[row] = 1 / (1 + np.exp(-sums))
    return out


def prepare_forward(task: Any) -> Callable[[], np.ndarray]:
    """Convert the data here, as you would once. Only the call that this returns is timed."""
    if {task.network.activation, task.network.output} != {"sigmoid"}:
        raise NotImplementedError("has only sigmoid units")
    x, layers = task.x.astype(task.network.dtype), task.network.layers(task.theta)
    return lambda: reduce(lambda rows, layer: sigmoid_layer(rows, *layer), layers, x)
