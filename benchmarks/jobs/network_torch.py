"""The network jobs in PyTorch."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.jobs import Call, Settings


class _Model:
    def __init__(self, task: Any, one_dnn: bool = False) -> None:
        import torch

        def load(array: Any) -> Any:
            return torch.from_numpy(array.astype(task.network.dtype))

        self.torch, self.task, self.one_dnn = torch, task, one_dnn
        self.x, self.targets, self.test_x = map(load, (task.x, task.targets, task.test_x))
        layers = task.network.layers(task.theta)
        self.start = [load(part) for layer in layers for part in (layer[:-1], layer[-1])]
        if one_dnn:  # it takes a row of weights per output
            self.start = [part.t().contiguous() for part in self.start]

    def own(self, x: Any) -> Any:
        """`x` as the product wants it."""
        return x.to_mkldnn() if self.one_dnn and not x.is_mkldnn else x

    def linear(self, x: Any, weights: Any, biases: Any) -> Any:
        if not self.one_dnn:
            return self.torch.addmm(biases, x, weights)
        return self.torch.nn.functional.linear(self.own(x), weights, biases).to_dense()

    def fresh(self) -> list[Any]:
        return [part.clone().requires_grad_() for part in self.start]

    def logits(self, parts: list[Any], x: Any) -> Any:
        activation = getattr(self.torch, self.task.network.activation)
        for weights, biases in zip(parts[:-2:2], parts[1:-2:2], strict=True):
            x = activation(self.linear(x, weights, biases))
        return self.linear(x, *parts[-2:])

    def probabilities(self, z: Any) -> Any:
        return z.softmax(1) if self.task.network.output == "softmax" else z.sigmoid()

    def loss(self, parts: list[Any], x: Any, targets: Any) -> Any:
        functions = self.torch.nn.functional
        softmax = self.task.network.output == "softmax"
        entropy = functions.cross_entropy if softmax else functions.binary_cross_entropy_with_logits
        total = entropy(self.logits(parts, x), targets, reduction="sum")
        if self.task.l2:
            total = total + self.task.l2 / 2 * sum(weights.square().sum() for weights in parts[::2])
        return total / len(x)


def _with_each_product(make: Callable[[_Model], Call], task: Any) -> Settings:
    """Its default BLAS is MKL, which runs at half the speed of oneDNN on AMD's CPUs."""
    import torch

    settings = {"default product": make(_Model(task))}
    if task.network.dtype == np.float32 and torch.backends.mkldnn.is_available():
        settings["oneDNN product"] = make(_Model(task, one_dnn=True))
    return settings


def _forward(model: _Model) -> Call:
    x = model.own(model.x)
    return lambda: model.probabilities(model.logits(model.start, x)).numpy()


def _backward(model: _Model) -> Call:
    parts, x = model.fresh(), model.own(model.x)

    def call() -> Any:
        loss = model.loss(parts, x, model.targets)
        slopes = (part.numpy() for part in model.torch.autograd.grad(loss, parts))
        return loss.item(), tuple(part.T if model.one_dnn else part for part in slopes)

    return call


def descent(task: Any) -> Call:
    """One layer, with the gradient by hand: faster than autograd."""
    model = _Model(task)
    truth, size = model.targets.argmax(1), task.rate / len(task.x)

    def call() -> Any:
        weights, biases = (part.clone() for part in model.start)
        for _ in range(task.steps):
            p = model.probabilities(model.logits([weights, biases], model.x))
            if task.stop_accuracy and (p.argmax(1) == truth).double().mean() > task.stop_accuracy:
                break
            p -= model.targets
            weights.sub_((p.T @ model.x).T, alpha=size)
            biases.sub_(p.sum(0), alpha=size)
        return np.concatenate([weights.numpy(), biases.numpy()], axis=None)

    return call


def _training(model: _Model) -> Call:
    from experiments.runner.contest import no_progress

    task, labels = model.task, model.targets.argmax(1)

    def call() -> Any:
        parts = model.fresh()
        optimiser = model.torch.optim.Adam(parts, fused=True)
        for batches in task.batches(no_progress):
            for rows, rate in batches:
                chosen = model.torch.from_numpy(rows)
                optimiser.param_groups[0]["lr"] = rate
                optimiser.zero_grad()
                model.loss(parts, model.x.index_select(0, chosen), labels[chosen]).backward()
                optimiser.step()
        return model.logits(parts, model.test_x).detach().numpy()

    return call


forward, backward, training = (
    partial(_with_each_product, make) for make in (_forward, _backward, _training)
)
