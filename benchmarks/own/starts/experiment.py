"""Experiment: a whole tutorial, from the arrays in `experiment.contest.problem` to its figure.

A learning experiment's answer has `outputs`, the probabilities for `problem.test_x`. That of k-NN
has `predictions`, a row of class numbers for each of `problem.ks`. This one is the Hangul softmax.
"""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np


def learn(problem: Any) -> SimpleNamespace:
    (layer,) = problem.network.layers(problem.theta.copy())
    weights, biases = layer[:-1], layer[-1]

    def softmax(x: np.ndarray) -> np.ndarray:
        powers = np.exp(x @ weights + biases)
        return powers / powers.sum(axis=1, keepdims=True)

    for _ in range(problem.steps):
        errors = problem.rate / len(problem.x) * (softmax(problem.x) - problem.targets)
        weights -= problem.x.T @ errors
        biases -= errors.sum(axis=0)
    return SimpleNamespace(outputs=softmax(problem.test_x))


def prepare_experiment(experiment: Any) -> Callable[[], SimpleNamespace]:
    """Only the call that this returns is timed."""
    if experiment.module.__name__ != "experiments.softmax_hangul":
        raise NotImplementedError("has only the Hangul softmax")
    problem = experiment.contest.problem
    return lambda: learn(problem)
