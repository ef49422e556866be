"""A dense network. Parameters keep scikit-learn's names, meanings and defaults."""

import math
import warnings
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

import kernels
from kernels.estimators.fitting import all_or_nothing, checked_rows, readable
from kernels.runtime.arrays import Array, not_negative, one_of, whole_number
from kernels.runtime.reading import as_array, as_labels, unwrapped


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
        if y is not None:
            as_labels("y", y)
        rows, labels = validate_data(self, readable(X), unwrapped("y", y), order="C")
        check_classification_targets(labels)
        self.classes_, numbers = np.unique(labels, return_inverse=True)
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

    @all_or_nothing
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
        p = self._network.predict(theta, checked_rows(self, X))
        if len(self.classes_) == 1:
            return np.ones_like(p)
        return np.hstack([1 - p, p]) if self.n_outputs_ == 1 else p

    def predict_log_proba(self, X: ArrayLike) -> Array:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: ArrayLike) -> Array:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
