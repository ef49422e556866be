"""The smaller public functions, and the estimators, each beside what users would call instead."""

import warnings
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

import kernels
from benchmarks.jobs import Array, Call, Job


def loose_bits(rows: int, width: int, dtype: str) -> Array:
    return np.random.default_rng(0).integers(0, 2, (rows, width)).astype(dtype)


def _are_packed(bits: Array, answer: Array) -> bool:
    return np.array_equal(np.unpackbits(answer.view(np.uint8), 1, bits.shape[1]), bits)


PACKING = Job(
    "packing",
    loose_bits,
    {
        "numba": lambda bits: lambda: kernels.pack_bits(bits).words,
        "numpy": lambda bits: lambda: np.packbits(bits if bits.itemsize == 1 else bits != 0, 1),
    },
    _are_packed,
)


def blobs(rows: int, width: int, classes: int) -> tuple[Array, Array]:
    """Classes so far apart that any classifier that works gets nine rows in ten right."""
    random, labels = np.random.default_rng(0), np.arange(rows) % classes
    centres = 4 * np.eye(classes, width)
    return centres[labels] + random.standard_normal((rows, width)) / 2, labels


def _classifying(module: str, name: str, settings: dict[str, Any], data: Any) -> Call:
    """Fit on the first four fifths of the rows, and predict the rest."""
    model, (x, labels) = getattr(import_module(module), name)(**settings), data
    cut = len(x) * 4 // 5
    warnings.filterwarnings("ignore", ".*[Mm]ax.*iter")
    return lambda: model.fit(x[:cut], labels[:cut]).predict(x[cut:])


def _classifier_job(name: str, theirs: str, **settings: Any) -> Job:
    versions: Any = {
        "numba": partial(_classifying, "kernels.estimators", name, settings),
        "sklearn": partial(_classifying, theirs, name, settings),
    }
    return Job(name, blobs, versions, lambda data, y: (y == data[1][-len(y) :]).mean() > 0.9)


KNN_CLASSIFIER = _classifier_job("KNeighborsClassifier", "sklearn.neighbors", n_jobs=-1)
MLP_CLASSIFIER = _classifier_job(
    "MLPClassifier", "sklearn.neural_network", max_iter=10, random_state=0
)


def bowl(size: int) -> tuple[Any, Array]:
    """A quadratic with its gradient, and a point on it."""
    steepness = np.random.default_rng(0).uniform(1, 1000, size)
    return lambda x: (float(np.einsum("i,i,i", steepness, x, x)), 2 * steepness * x), np.ones(size)


def scipy_conjugate(problem: Any) -> Call:
    from scipy.optimize import minimize

    return lambda: minimize(*problem, jac=True, method="CG", options={"maxiter": 20}).x


CONJUGATE = Job(
    "conjugate gradients",
    bowl,
    {
        "numba": lambda problem: (
            lambda: kernels.conjugate_gradient(problem[0], problem[1], 20).theta
        ),
        "scipy": scipy_conjugate,
    },
    lambda problem, x: problem[0](x)[0] < 1e-3 * problem[0](problem[1])[0],
)
