"""Forward and backward passes, training runs and gradient checks.

Every version gets the data in the form it likes, outside the timed call, as it would once before a
training run: peers get floats or a sparse matrix, and the kernels get the array as it is.
"""

from functools import partial
from itertools import pairwise, takewhile
from time import perf_counter
from typing import Any

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Estimate, Job, Skip, network_jax, network_torch
from benchmarks.jobs.data import dataset


def problem(
    rows: int,
    sizes: tuple[int, ...],
    *,
    data: str = "random",
    dtype: str = "float64",
    activation: str = "sigmoid",
    output: str = "sigmoid",
    l2: float = 0.0,
    density: float = 1.0,
) -> Any:
    from experiments.training import Problem

    network, random = kernels.Network(sizes, activation, output, dtype), np.random.default_rng(0)
    if data == "random":
        x = random.standard_normal((rows, sizes[0])) * (random.random((rows, sizes[0])) < density)
        x, labels = x.astype(dtype), random.integers(0, sizes[-1], rows)
    else:
        x, labels = dataset(data).train.rows[:rows], dataset(data).train.labels[:rows]
    targets = labels[:, None] == np.arange(sizes[-1])
    return Problem(network, network.random_theta(), x, targets, x[:1], "descent", 1, l2=l2)


def _numpy(task: Any, dtype: Any = None) -> tuple[Any, Array, Array, Array]:
    from experiments.reference.network_numpy import Model

    theta, x, targets = (
        a.astype(dtype or task.network.dtype) for a in (task.theta, task.x, task.targets)
    )
    return Model(*task.model), theta, x, targets


def _sparse(task: Any) -> tuple[Any, Array, Any, Array]:
    from scipy.sparse import csr_array

    model, theta, x, targets = _numpy(task)
    if np.count_nonzero(x) > 0.6 * x.size:
        raise Skip("the data is dense")
    return model, theta, csr_array(x), targets


def _python(task: Any) -> tuple[Any, ...]:
    from experiments.reference.network_python import Model

    return Model(*task.model), task.theta.tolist(), task.x.tolist(), task.targets.tolist()


def _close(task: Any, found: Any, expected: Any) -> bool:
    """In norm, since a float32 ReLU at its kink may move single entries."""
    gap = np.linalg.norm(np.subtract(found, expected, dtype=np.float64))
    return bool(
        gap <= (1e-9 if task.network.dtype == np.float64 else 2e-3) * np.linalg.norm(expected)
    )


def _products(passes: int, task: Any) -> tuple[float, str]:
    weights = [inputs * outputs for inputs, outputs in pairwise(task.network.sizes)]
    each = sum(weights) if passes == 1 else 3 * sum(weights) - weights[0]
    return float(len(task.x) * each * task.steps), task.network.dtype.name


def _predicting(load: Any, task: Any) -> Call:
    model, theta, x, _ = load(task)
    return partial(model.predict, theta, x)


def _differentiating(load: Any, task: Any) -> Call:
    model, *arrays = load(task)
    return partial(model.loss_and_gradient, *arrays)


_LOADERS = {"numpy": _numpy, "scipy": _sparse, "python": _python}
_exact = partial(_numpy, dtype=np.float64)

FORWARD = Job(
    "forward",
    problem,
    {
        "numba": lambda task: partial(task.network.predict, task.theta, task.x),
        **{name: partial(_predicting, load) for name, load in _LOADERS.items()},
        "torch": network_torch.forward,
        "jax": network_jax.forward,
    },
    lambda task, answer: _close(task, answer, _predicting(_exact, task)()),
    partial(_products, 1),
)


def _is_gradient(task: Any, answer: Any) -> bool:
    loss, gradient = _differentiating(_exact, task)()
    # Frameworks return an array per layer, and are not charged for joining them.
    joined = np.concatenate(answer[1], axis=None) if isinstance(answer[1], tuple) else answer[1]
    return _close(task, answer[0], loss) and _close(task, joined, gradient)


BACKWARD = Job(
    "backward",
    problem,
    {
        "numba": lambda task: partial(task.objective(), task.theta),
        **{name: partial(_differentiating, load) for name, load in _LOADERS.items()},
        "torch": network_torch.backward,
        "jax": network_jax.backward,
    },
    _is_gradient,
    partial(_products, 2),
)


def descent_problem(experiment: str, *arguments: str) -> Any:
    from benchmarks.jobs.experiments import load

    return load(experiment, *arguments).contest.problem


def _descending(load: Any, task: Any) -> Call:
    from experiments.reference.network_numpy import descend

    arguments: Any = *load(task), task.rate, task.steps, task.stop_accuracy, lambda epoch: False
    return lambda: descend(*arguments)[0]


def numba_descent(task: Any) -> Call:
    arguments = task.objective(), task.theta, task.rate, task.steps, task.stop_accuracy
    return lambda: kernels.gradient_descent(*arguments).theta


DESCENT = Job(
    "descent",
    descent_problem,
    {
        "numba": numba_descent,
        "numpy": partial(_descending, _numpy),
        "scipy": partial(_descending, _sparse),
        "torch": network_torch.descent,
        "jax": network_jax.descent,
    },
    lambda task, answer: _close(task, answer, _descending(_numpy, task)()),
    partial(_products, 2),
)


def _trained(version: str, task: Any) -> Call:
    from experiments import training
    from experiments.runner.contest import no_progress

    return lambda: getattr(training, version)(task, no_progress).outputs


def sklearn_training(task: Any) -> Call:
    """It has no schedule for Adam, so it keeps its default rate until it too reaches 98%.

    Only its epochs are timed, not the tests that tell it when to stop.
    """
    from sklearn.neural_network import MLPClassifier

    labels, truth = task.targets.argmax(axis=1), dataset("mnist").test.labels

    def train(epochs: int) -> Any:
        model = MLPClassifier(
            task.network.sizes[1:-1],
            alpha=0,
            batch_size=task.batch_size,
            random_state=np.random.RandomState(0),
        )
        for _ in range(epochs):
            yield model.partial_fit(task.x, labels, classes=range(10))

    needed = next(
        (n for n, model in enumerate(train(60), 1) if model.score(task.test_x, truth) >= 0.98), 60
    )
    return lambda: [*train(needed)][-1].predict_proba(task.test_x)


TRAINING = Job(
    "time to 98%",
    partial(descent_problem, "mlp", "--preset", "modern"),
    {
        "numba": partial(_trained, "with_numba"),
        "numpy": partial(_trained, "with_numpy"),
        "torch": network_torch.training,
        "sklearn": sklearn_training,
    },
    lambda task, answer: (answer.argmax(axis=1) == dataset("mnist").test.labels).mean() >= 0.98,
)


def _numpy_loss(task: Any) -> tuple[Any, Call]:
    model, theta, x, targets = _numpy(task)
    layers = list(model.layers(theta))  # views of theta
    return theta, lambda: model.loss(layers, model.forward(layers, x)[1], targets)


def _python_loss(task: Any) -> tuple[Any, Call]:
    model, theta, x, targets = _python(task)

    def loss() -> float:
        layers = model.layers(theta)
        logits = (model.forward(layers, row)[1] for row in x)
        total = sum(model.outputs(z, wanted)[1] for z, wanted in zip(logits, targets, strict=True))
        squares = sum(w * w for layer in layers for row in layer[:-1] for w in row)
        return (total + model.l2 / 2 * squares) / len(x)

    return theta, loss


def _looping(load: Any, task: Any) -> Call:
    """Central differences one parameter at a time, for half a second; the rest is estimated."""
    (theta, loss), gradient = load(task), _differentiating(_numpy, task)()[1]
    order = np.random.default_rng(0).permutation(len(theta)).tolist()

    def slope(index: int) -> float:
        middle = theta[index]
        theta[index] = middle + 1e-6
        up = loss()
        theta[index] = middle - 1e-6
        down = loss()
        theta[index] = middle
        return (up - down) / 2e-6

    def call() -> Estimate:
        start = perf_counter()
        tried = takewhile(lambda _: perf_counter() - start < 0.5, order)
        right = [abs(slope(index) - gradient[index]) < 1e-5 for index in tried]
        return Estimate((perf_counter() - start) * len(order) / len(right), all(right))

    return call


def numba_check(task: Any) -> Call:
    return partial(task.objective().check_gradient, task.theta)


GRADIENT_CHECK = Job(
    "gradient check",
    problem,
    {
        "numba": numba_check,
        "numpy": partial(_looping, _numpy_loss),
        "python": partial(_looping, _python_loss),
    },
    lambda task, answer: (
        answer.passed
        and np.allclose(answer.numeric, _differentiating(_numpy, task)()[1], atol=1e-5)
    ),
)
