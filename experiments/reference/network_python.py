"""A dense network and its optimisers with the standard library alone. Zero inputs are skipped."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from operator import mul
from typing import Any, NamedTuple

type Vector = list[float]
type Layer = list[Vector]  # a row of weights per input, then the biases


def sigmoid(z: float) -> float:
    return 1 / (1 + math.exp(-z)) if z > -709.78 else 0.0


def dot(a: Sequence[float], b: Sequence[float]) -> float:
    return sum(map(mul, a, b))


def plus_scaled(a: Sequence[float], factor: float, b: Sequence[float]) -> Vector:
    return [x + factor * y for x, y in zip(a, b, strict=True)]


_ACTIVATIONS: dict[str, Any] = {
    "sigmoid": (sigmoid, lambda a: a * (1 - a)),
    "tanh": (math.tanh, lambda a: 1 - a * a),
    "relu": (lambda z: max(z, 0.0), lambda a: a > 0),
}


class Model(NamedTuple):
    sizes: Sequence[int]
    activation: str
    output: str
    l2: float

    def layers(self, theta: Vector) -> list[Layer]:
        layers, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            stop = start + (inputs + 1) * outputs
            layers.append([theta[at : at + outputs] for at in range(start, stop, outputs)])
            start = stop
        return layers

    def forward(self, layers: list[Layer], row: Vector) -> tuple[list[Vector], Vector]:
        """Each layer's input, with a 1 for the bias, and the logits."""
        inputs: list[Vector] = []
        z = row
        for layer in layers:
            a = [*(map(_ACTIVATIONS[self.activation][0], z) if inputs else z), 1.0]
            inputs.append(a)
            live = [index for index, value in enumerate(a) if value]
            values = [a[index] for index in live]
            z = [dot(values, column) for column in zip(*(layer[i] for i in live), strict=True)]
        return inputs, z

    def outputs(self, z: Vector, target: Vector) -> tuple[Vector, float]:
        """The probabilities and the loss."""
        if self.output == "sigmoid":
            softplus = sum(max(v, 0) + math.log1p(math.exp(-abs(v))) for v in z)
            return [sigmoid(v) for v in z], softplus - dot(target, z)
        top = max(z)
        log_total = top + math.log(sum(math.exp(v - top) for v in z))
        return [math.exp(v - log_total) for v in z], sum(target) * log_total - dot(target, z)

    def predict(self, theta: Vector, x: list[Vector]) -> list[Vector]:
        layers = self.layers(theta)
        return [self.outputs(self.forward(layers, row)[1], [])[0] for row in x]

    def loss_and_gradient(
        self, theta: Vector, x: list[Vector], targets: list[Vector]
    ) -> tuple[float, Vector, float]:
        """And, third, the accuracy."""
        layers, right = self.layers(theta), 0
        sums = [
            [*([self.l2 * w for w in row] for row in layer[:-1]), [0.0] * len(layer[-1])]
            for layer in layers
        ]
        loss = self.l2 and self.l2 / 2 * sum(
            dot(row, row) for layer in layers for row in layer[:-1]
        )
        for row, target in zip(x, targets, strict=True):
            inputs, z = self.forward(layers, row)
            p, row_loss = self.outputs(z, target)
            loss += row_loss
            right += target[p.index(max(p))] == max(target)
            mass = sum(target) if self.output == "softmax" else 1
            delta = [mass * value - wanted for value, wanted in zip(p, target, strict=True)]
            for layer, total, a in zip(layers[::-1], sums[::-1], inputs[::-1], strict=True):
                for index, value in enumerate(a):
                    if value:
                        total[index] = plus_scaled(total[index], value, delta)
                if layer is not layers[0]:
                    slope = _ACTIVATIONS[self.activation][1]
                    delta = [dot(w, delta) * slope(v) for w, v in zip(layer[:-1], a, strict=False)]
        gradient = [value / len(x) for value in chain.from_iterable(chain.from_iterable(sums))]
        return loss / len(x), gradient, right / len(x)


def descend(
    model: Model,
    theta: Vector,
    x: list[Vector],
    targets: list[Vector],
    rate: float,
    epochs: int,
    stop_accuracy: float | None,
    done: Callable[[int], object],
) -> tuple[Vector, Vector, Vector]:
    losses, accuracies = [], []
    for epoch in range(epochs):
        loss, gradient, accuracy = model.loss_and_gradient(theta, x, targets)
        losses.append(loss)
        accuracies.append(accuracy)
        done(epoch)
        if stop_accuracy is not None and accuracy > stop_accuracy:
            break
        theta = plus_scaled(theta, -rate, gradient)
    return theta, losses, accuracies


def adam(
    model: Model,
    theta: Vector,
    x: list[Vector],
    targets: list[Vector],
    epochs: Iterator[list[tuple[Any, float]]],
) -> tuple[Vector, Vector]:
    """Each epoch is a list of (rows of the batch, rate)."""
    mean = square = [0.0] * len(theta)
    losses, step = [], 0
    for batches in epochs:
        losses.append(0.0)
        for rows, rate in batches:
            share = model._replace(l2=model.l2 * len(rows) / len(x))
            loss, gradient, _ = share.loss_and_gradient(
                theta, [x[r] for r in rows], [targets[r] for r in rows]
            )
            losses[-1] += loss * len(rows) / len(x)
            step += 1
            mean = [0.9 * m + 0.1 * g for m, g in zip(mean, gradient, strict=True)]
            square = [0.999 * s + 0.001 * g * g for s, g in zip(square, gradient, strict=True)]
            size, unbias = rate / (1 - 0.9**step), 1 - 0.999**step
            moves = zip(theta, mean, square, strict=True)
            theta = [t - size * m / (math.sqrt(s / unbias) + 1e-8) for t, m, s in moves]
    return theta, losses
