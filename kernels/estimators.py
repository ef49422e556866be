"""scikit-learn faces for the kernels. This module needs the `sklearn` extra.

The parameters that they have keep scikit-learn's names, meanings and defaults. Values that the
kernels do not support are refused by `fit`.
"""

import math
import warnings
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import wraps
from typing import Any, Self
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse

try:
    from joblib import effective_n_jobs
    from sklearn.base import BaseEstimator, ClassifierMixin
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        "kernels.estimators needs scikit-learn: pip install scikit-learn"
    ) from error

import kernels
from kernels.runtime.arrays import Array, compilable, not_negative, one_of, whole_number
from kernels.runtime.errors import InputError
from kernels.runtime.finite import check_finite
from kernels.runtime.reading import as_array, as_labels, unrounded, unwrapped
from kernels.search.arguments import DEVICES
from kernels.search.data import LARGEST
from kernels.search.metrics import METRICS
from kernels.search.selection.voting import checked_weights

_ALIASES = {"l2": "euclidean", "l1": "manhattan", "cityblock": "manhattan"}
# Kept outside the estimators, which predicting must not change and pickles should not double.
_indexes: WeakKeyDictionary[Any, kernels.Index | None] = WeakKeyDictionary()


class _IndexOfOwnRows(kernels.Index):
    def _kept(self, values: Array) -> Array:
        return values  # they are the estimator's own copy already


def _all_or_nothing(fit: Callable[..., Any]) -> Any:
    """A fit that fails or is interrupted leaves the estimator as it was."""

    @wraps(fit)
    def guarded(estimator: Any, *arguments: Any, **named: Any) -> Any:
        before = dict(vars(estimator))
        try:
            return fit(estimator, *arguments, **named)
        except BaseException:
            estimator.__dict__ = before
            raise

    return guarded


def _dense(X: ArrayLike) -> Any:
    """scikit-learn has its own words for sparse input."""
    return X if issparse(X) else unwrapped("X", X)


def _checked_rows(estimator: Any, X: ArrayLike) -> Array:
    return unrounded(X, validate_data(estimator, _dense(X), reset=False))


def _learn_classes(
    estimator: Any, X: ArrayLike, y: ArrayLike, **checks: Any
) -> tuple[Array, Array]:
    """The checked rows, and each one's index in the new `estimator.classes_`."""
    if y is not None:
        as_labels("y", y)
    rows, labels = validate_data(estimator, _dense(X), unwrapped("y", y), order="C", **checks)
    check_classification_targets(labels)
    estimator.classes_, numbers = np.unique(labels, return_inverse=True)
    return unrounded(X, rows), numbers


class KNeighborsClassifier(ClassifierMixin, BaseEstimator):
    """Exact k nearest neighbours, as `sklearn.neighbors.KNeighborsClassifier`.

    `metric` is "minkowski" with `p` 1 or 2, or a metric of `kernels.knn`; "hamming" takes zeros and
    ones and, as in scikit-learn, gives the share that differ. Equal distances go to the earlier
    row. `algorithm` and `leaf_size` change nothing, and `n_jobs=None` leaves the threads to
    `kernels.threads`. `device` is as in `kernels.knn`.
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: str = "minkowski",
        metric_params: None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.weights = weights
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.p = p
        self.metric = metric
        self.metric_params = metric_params
        self.n_jobs = n_jobs
        self.device = device

    @_all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        whole_number("n_neighbors", self.n_neighbors)
        one_of("device", self.device, DEVICES)
        one_of("algorithm", self.algorithm, ("auto", "brute"))
        one_of("metric_params", self.metric_params or None, [None])
        if not callable(self.weights):
            one_of("weights", self.weights, ("uniform", "distance", None))
        metric = one_of("metric", self.metric, ["minkowski", *METRICS, *_ALIASES])
        if metric == "minkowski":
            metric = f"l{one_of('p', self.p, (1, 2)):.0f}"
        self.effective_metric_ = _ALIASES.get(metric, metric)
        self._points, self._numbers = _learn_classes(self, X, y, ensure_all_finite=False, copy=True)
        if self._points.dtype.kind == "f":  # scikit-learn's own check is several times slower
            check_finite("X", compilable(self._points), LARGEST)
        self.n_samples_fit_ = len(self._points)
        _indexes.pop(self, None)
        return self

    def _threads(self) -> AbstractContextManager[None]:
        return kernels.threads(effective_n_jobs(self.n_jobs)) if self.n_jobs else nullcontext()

    def _search(self, queries: Array, k: int) -> tuple[Array, Array]:
        """One batch is quickest without an index. A second call suggests that more will come."""
        settings = self.effective_metric_, self.device
        if self not in _indexes:
            _indexes[self] = None
            return kernels.knn(queries, self._points, k, *settings)
        index = _indexes[self]
        if index is None or (index.metric, index.device) != settings:
            index = _indexes[self] = _IndexOfOwnRows(self._points, *settings)
        return index.search(queries, k)

    def kneighbors(
        self,
        X: ArrayLike | None = None,
        n_neighbors: int | None = None,
        return_distance: bool = True,
    ) -> Any:
        """Distances and indices of the neighbours; without `X`, of each training row but itself."""
        check_is_fitted(self)
        k, metric = self.n_neighbors if n_neighbors is None else n_neighbors, self.effective_metric_
        with self._threads():
            if X is None:
                distances, indices = kernels.knn_self(self._points, k, metric, self.device)
            else:
                distances, indices = self._search(_checked_rows(self, X), k)
        if metric == "hamming":
            distances = distances / self.n_features_in_
        return (distances, indices) if return_distance else indices

    def _ballots(self, X: ArrayLike | None) -> tuple[Array, Array | None]:
        distances, indices = self.kneighbors(X)
        if self.weights in ("uniform", None):
            return self._numbers[indices], None
        with np.errstate(divide="ignore"):
            weights = self.weights(distances) if callable(self.weights) else 1 / distances
        shares = checked_weights(weights, indices.shape)
        if not shares.any(axis=1).all():
            raise InputError("the weights of some query's neighbours are all zero")
        return self._numbers[indices], shares

    def predict(self, X: ArrayLike | None) -> Array:
        winners = kernels.vote(*self._ballots(X))
        return self.classes_[winners]

    def predict_proba(self, X: ArrayLike | None) -> Array:
        numbers, weights = self._ballots(X)
        tally = np.zeros((len(numbers), len(self.classes_)))
        np.add.at(
            tally, (np.arange(len(numbers))[:, None], numbers), 1.0 if weights is None else weights
        )
        return tally / tally.sum(axis=1, keepdims=True)


class MLPClassifier(ClassifierMixin, BaseEstimator):
    """A dense network trained by Adam, as `sklearn.neural_network.MLPClassifier`.

    `solver` must be "adam", `early_stopping` and `warm_start` must be off, and each row has one
    label. float32 and uint8 inputs train in float32, all others in float64.
    """

    def __init__(
        self,
        hidden_layer_sizes: Any = (100,),
        activation: str = "relu",
        *,
        solver: str = "adam",
        alpha: float = 0.0001,
        batch_size: int | str = "auto",
        learning_rate: str = "constant",
        learning_rate_init: float = 0.001,
        max_iter: int = 200,
        shuffle: bool = True,
        random_state: Any = None,
        tol: float = 1e-4,
        verbose: bool = False,
        warm_start: bool = False,
        early_stopping: bool = False,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        n_iter_no_change: int = 10,
    ) -> None:
        self.hidden_layer_sizes = hidden_layer_sizes
        self.activation = activation
        self.solver = solver
        self.alpha = alpha
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.learning_rate_init = learning_rate_init
        self.max_iter = max_iter
        self.shuffle = shuffle
        self.random_state = random_state
        self.tol = tol
        self.verbose = verbose
        self.warm_start = warm_start
        self.early_stopping = early_stopping
        self.beta_1 = beta_1
        self.beta_2 = beta_2
        self.epsilon = epsilon
        self.n_iter_no_change = n_iter_no_change

    def _objective(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None
    ) -> kernels.Objective:
        activation = one_of("activation", self.activation, ("relu", "tanh", "logistic"))
        rows, numbers = _learn_classes(self, X, y)
        binary = len(self.classes_) <= 2  # one logistic output serves two classes
        self.out_activation_ = "logistic" if binary else "softmax"
        return kernels.Objective(
            rows,
            numbers[:, None] == ([1] if binary else np.arange(len(self.classes_))),
            self.hidden_layer_sizes,
            activation.replace("logistic", "sigmoid"),
            self.out_activation_.replace("logistic", "sigmoid"),
            self.alpha,
            "float32" if rows.dtype in (np.float32, np.uint8) else "float64",
            None if sample_weight is None else as_array("sample_weight", sample_weight),
        )

    @_all_or_nothing
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        fixed = {
            "solver": "adam",
            "learning_rate": "constant",
            "warm_start": False,
            "early_stopping": False,
        }
        for name, supported in fixed.items():
            one_of(name, getattr(self, name), [supported])
        not_negative("tol", self.tol)
        objective, self.best_loss_, stalled = self._objective(X, y, sample_weight), math.inf, 0
        random = np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))

        def has_converged(epoch: int, loss: float) -> bool:
            nonlocal stalled
            if self.verbose:
                print(f"Iteration {epoch}, loss = {loss:.8f}")
            stalled = stalled + 1 if loss > self.best_loss_ - self.tol else 0
            self.best_loss_ = min(self.best_loss_, loss)
            return stalled > self.n_iter_no_change

        self._network = objective.network
        narrowing = 3**-0.5 if self.activation == "logistic" else 1  # as scikit-learn starts them
        fit = kernels.adam(
            objective,
            narrowing * self._network.random_theta(random),
            self.learning_rate_init,
            whole_number("max_iter", self.max_iter),
            200 if self.batch_size == "auto" else whole_number("batch_size", self.batch_size),
            betas=(self.beta_1, self.beta_2),
            epsilon=self.epsilon,
            shuffle=self.shuffle,
            seed=random,
            progress=has_converged,
            like_scikit_learn=True,
        )
        if stalled <= self.n_iter_no_change:
            warnings.warn(
                f"max_iter={self.max_iter} was reached before convergence", ConvergenceWarning, 3
            )
        layers = list(self._network.layers(fit.theta))
        self.coefs_ = [layer[:-1] for layer in layers]
        self.intercepts_ = [layer[-1] for layer in layers]
        self.loss_curve_ = fit.losses.tolist()
        self.loss_ = fit.losses[-1]
        self.n_iter_ = len(fit.losses)
        self.n_layers_, self.n_outputs_ = len(self._network.sizes), self._network.sizes[-1]
        return self

    def predict_proba(self, X: ArrayLike) -> Array:
        check_is_fitted(self, "coefs_")
        layers = zip(self.coefs_, self.intercepts_, strict=True)
        theta = np.concatenate([part for layer in layers for part in layer], axis=None)
        p = self._network.predict(theta, _checked_rows(self, X))
        if len(self.classes_) == 1:
            return np.ones_like(p)
        return np.hstack([1 - p, p]) if self.n_outputs_ == 1 else p

    def predict_log_proba(self, X: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: ArrayLike) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
