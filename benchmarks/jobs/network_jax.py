"""The network jobs in JAX, each compiled whole by `jit`."""

from typing import Any

import numpy as np

from benchmarks.jobs import Call


class _Model:
    def __init__(self, task: Any) -> None:
        import jax

        jax.config.update("jax_enable_x64", True)
        self.jax, self.task = jax, task
        parts = [
            part for layer in task.network.layers(task.theta) for part in (layer[:-1], layer[-1])
        ]
        arrays = [
            jax.device_put(a.astype(task.network.dtype)) for a in (task.x, task.targets, *parts)
        ]
        self.arguments = tuple(arrays[2:]), *arrays[:2]

    def logits(self, parts: Any, x: Any) -> Any:
        for weights, biases in zip(parts[:-2:2], parts[1:-2:2], strict=True):
            x = getattr(self.jax.nn, self.task.network.activation)(x @ weights + biases)
        return x @ parts[-2] + parts[-1]

    def probabilities(self, parts: Any, x: Any, targets: Any = None) -> Any:
        return getattr(self.jax.nn, self.task.network.output)(self.logits(parts, x))

    def loss(self, parts: Any, x: Any, targets: Any) -> Any:
        z, nn = self.logits(parts, x), self.jax.nn
        softmax = self.task.network.output == "softmax"
        total = (-targets * nn.log_softmax(z) if softmax else nn.softplus(z) - targets * z).sum()
        if self.task.l2:
            total += self.task.l2 / 2 * sum((weights**2).sum() for weights in parts[::2])
        return total / len(x)

    def call(self, function: Any) -> Call:
        compiled = self.jax.jit(function)
        return lambda: self.jax.block_until_ready(compiled(*self.arguments))


def forward(task: Any) -> Call:
    model = _Model(task)
    return model.call(model.probabilities)


def backward(task: Any) -> Call:
    model = _Model(task)
    return model.call(model.jax.value_and_grad(model.loss))


def descent(task: Any) -> Call:
    """One layer, with the whole loop compiled."""
    model, size = _Model(task), task.rate / len(task.x)

    def run(parts: Any, x: Any, targets: Any) -> Any:
        def epoch(_: Any, now: Any) -> Any:
            p, going = model.probabilities(now, x), 1
            if task.stop_accuracy:
                going = (p.argmax(1) == targets.argmax(1)).mean() <= task.stop_accuracy
            delta = (p - targets) * going
            return now[0] - size * (delta.T @ x).T, now[1] - size * delta.sum(0)

        return model.jax.lax.fori_loop(0, task.steps, epoch, parts)

    call = model.call(run)
    return lambda: np.concatenate(call(), axis=None)
