"""Forward: the probabilities that a dense network gives the rows of `task.x`.

`task.network.layers(task.theta)` gives matrices (inputs + 1, outputs), with the biases last.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numba
import numpy as np


@numba.njit(parallel=True, fastmath=True)
def sigmoid_layer(x: np.ndarray, layer: np.ndarray) -> np.ndarray:
    out = np.empty((len(x), layer.shape[1]), layer.dtype)
    for row in numba.prange(len(x)):
        sums = layer[-1].copy()
        for i in range(x.shape[1]):
            for j in range(len(sums)):
                sums[j] += x[row, i] * layer[i, j]
        out[row] = 1 / (1 + np.exp(-sums))
    return out


def prepare_forward(task: Any) -> Callable[[], np.ndarray]:
    """Convert the data here, as you would once. Only the call that this returns is timed."""
    if {task.network.activation, task.network.output} != {"sigmoid"}:
        raise NotImplementedError("has only sigmoid units")
    x, layers = task.x.astype(task.network.dtype), list(task.network.layers(task.theta))
    return lambda: reduce(sigmoid_layer, layers, x)
