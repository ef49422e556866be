"""A dense network and its optimisers in NumPy. `x` may also be a SciPy sparse matrix."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from experiments.data.dataset import Array


def sigmoid(z: Array) -> Array:
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-z))


def dot(a: Array, b: Array) -> float:
    return float(a @ b)


def plus_scaled(a: Array, factor: float, b: Array) -> Array:
    return a + factor * b


_ACTIVATIONS: dict[str, Any] = {
    "sigmoid": (sigmoid, lambda a: a * (1 - a)),
    "tanh": (np.tanh, lambda a: 1 - a * a),
    "relu": (lambda z: np.maximum(z, 0), lambda a: a > 0),
}


class Model(NamedTuple):
    sizes: Sequence[int]
    activation: str
    output: str
    l2: float

    def layers(self, theta: Array) -> Iterator[tuple[Array, Array]]:
        for inputs, outputs in pairwise(self.sizes):
            layer, theta = np.split(theta, [(inputs + 1) * outputs])
            yield layer[:-outputs].reshape(inputs, outputs), layer[-outputs:]

    def forward(self, layers: list[Any], x: Any) -> tuple[list[Any], Array, Array]:
        """Each layer's input, the logits and the probabilities."""
        inputs = [x]
        for weights, biases in layers[:-1]:
            inputs.append(_ACTIVATIONS[self.activation][0](inputs[-1] @ weights + biases))
        z = inputs[-1] @ layers[-1][0] + layers[-1][1]
        if self.output == "sigmoid":
            return inputs, z, sigmoid(z)
        z -= z.max(axis=1, keepdims=True)
        powers = np.exp(z)
        return inputs, z, powers / powers.sum(axis=1, keepdims=True)

    def predict(self, theta: Array, x: Any) -> Array:
        return self.forward(list(self.layers(theta)), x)[2]

    def loss(self, layers: list[Any], z: Array, targets: Array) -> float:
        if self.output == "sigmoid":
            terms = np.maximum(z, 0) - targets * z + np.log1p(np.exp(-abs(z)))
        else:
            terms = targets * (np.log(np.exp(z).sum(axis=1, keepdims=True)) - z)
        penalty = self.l2 and self.l2 / 2 * sum(np.vdot(weights, weights) for weights, _ in layers)
        return float(terms.sum() + penalty) / len(targets)

    def backward(
        self, layers: list[Any], inputs: list[Any], p: Array, targets: Array
    ) -> list[Array]:
        """The gradient's parts, in the order of theta, times the number of rows."""
        mass = targets.sum(axis=1, keepdims=True) if self.output == "softmax" else 1
        delta, parts = p * mass - targets, []
        for (weights, _), a in zip(layers[::-1], inputs[::-1], strict=True):
            summed = (delta.T @ a).T if delta.shape[1] < 32 else a.T @ delta  # the faster for BLAS
            parts += [delta.sum(axis=0), summed + self.l2 * weights if self.l2 else summed]
            if a is not inputs[0]:
                delta = (delta @ weights.T) * _ACTIVATIONS[self.activation][1](a)
        return parts[::-1]

    def loss_and_gradient(self, theta: Array, x: Any, targets: Array) -> tuple[float, Array]:
        layers = list(self.layers(theta))
        inputs, z, p = self.forward(layers, x)
        parts = self.backward(layers, inputs, p, targets)
        return self.loss(layers, z, targets), np.concatenate(parts, axis=None) / len(targets)


def descend(
    model: Model,
    theta: Array,
    x: Any,
    targets: Array,
    rate: float,
    epochs: int,
    stop_accuracy: float | None,
    wants_loss: Callable[[int], bool],
) -> tuple[Array, list[float], list[float]]:
    """Full-batch gradient descent. Accuracy and loss are computed only if they are needed."""
    theta, losses, accuracies = theta.copy(), [], []
    layers, truth = list(model.layers(theta)), targets.argmax(axis=1)
    views = [view for layer in layers for view in layer]
    for epoch in range(epochs):
        inputs, z, p = model.forward(layers, x)
        losses.append(model.loss(layers, z, targets) if wants_loss(epoch) else math.nan)
        if stop_accuracy is not None:
            accuracies.append(float((p.argmax(axis=1) == truth).mean()))
            if accuracies[-1] > stop_accuracy:
                break
        for view, part in zip(views, model.backward(layers, inputs, p, targets), strict=True):
            view -= rate / len(targets) * part
    return theta, losses, accuracies


def adam(
    model: Model, theta: Array, x: Array, targets: Array, epochs: Iterator[list[tuple[Any, float]]]
) -> tuple[Array, list[float]]:
    """Each epoch is a list of (rows of the batch, rate)."""
    theta, losses, step = theta.copy(), [], 0
    mean, square = np.zeros_like(theta), np.zeros_like(theta)
    for batches in epochs:
        losses.append(0.0)
        for rows, rate in batches:
            share = model._replace(l2=model.l2 * len(rows) / len(x))
            loss, gradient = share.loss_and_gradient(theta, x[rows], targets[rows])
            losses[-1] += loss * len(rows) / len(x)
            step += 1
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            theta -= rate / (1 - 0.9**step) * mean / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return theta, losses
