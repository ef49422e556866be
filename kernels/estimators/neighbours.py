"""scikit-learn's neighbours classes, each with the kernels' search mixed in.

Predictions are redone here only where scikit-learn's would bypass that search, or loop over rows.
"""

import inspect
import math
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any, ClassVar

import numpy as np
from sklearn import neighbors
from sklearn.base import BaseEstimator

import kernels
from kernels.estimators.fitted_rows import owners_of
from kernels.estimators.searching import KSearching, RadiusSearching
from kernels.runtime.arrays import Array
from kernels.runtime.errors import InputError
from kernels.search.selection.voting import checked_weights


def _tally(queries: Array, numbers: Array, weights: Array | None, shape: tuple[int, int]) -> Array:
    """Each query's share of the votes for each class; zeros if it has no votes."""
    places = (queries * shape[1] + numbers).ravel()
    votes = np.bincount(places, None if weights is None else weights.ravel(), math.prod(shape))
    totals = votes.reshape(shape).sum(axis=1, keepdims=True)
    return votes.reshape(shape) / np.where(totals, totals, 1)


class NearestNeighbors(KSearching, RadiusSearching, neighbors.NearestNeighbors):
    """`sklearn.neighbors.NearestNeighbors`, with exact search by the kernels."""


class KNeighborsTransformer(KSearching, neighbors.KNeighborsTransformer):
    """`sklearn.neighbors.KNeighborsTransformer`, with exact search by the kernels."""


class RadiusNeighborsTransformer(RadiusSearching, neighbors.RadiusNeighborsTransformer):
    """`sklearn.neighbors.RadiusNeighborsTransformer`, with exact search by the kernels."""


class KNeighborsRegressor(KSearching, neighbors.KNeighborsRegressor):
    """`sklearn.neighbors.KNeighborsRegressor`, with exact search by the kernels."""


class KNeighborsClassifier(KSearching, neighbors.KNeighborsClassifier):
    """`sklearn.neighbors.KNeighborsClassifier`, with exact search by the kernels.

    `device` is as in `kernels.knn`.
    """

    _parameter_constraints: ClassVar[dict[str, Any]] = {
        **neighbors.KNeighborsClassifier._parameter_constraints,
        "device": "no_validation",
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        device: str = "cpu",
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.device = device

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Released pickles hold the rows under other names, and lack what scikit-learn sets."""
        super().__setstate__({"radius": None} | state)
        if "_points" in state:
            self._y, self.outputs_2d_ = self.__dict__.pop("_numbers"), False
            self._hold(self.__dict__.pop("_points"), self.effective_metric_)

    @property
    def _device(self) -> str:
        return self.device

    def _ballots(self, X: Any) -> tuple[Array, Array | None] | None:
        """The neighbours' classes and weights, unless this is left to scikit-learn."""
        if getattr(self, "outputs_2d_", True) or not (found := self._nearest(X, self.n_neighbors)):
            return None
        distances, indices = found
        if self.weights in ("uniform", None):
            return self._y.take(indices), None
        with np.errstate(divide="ignore"):
            weights = self.weights(distances) if callable(self.weights) else 1 / distances
        shares = checked_weights(weights, indices.shape)
        return (self._y.take(indices), shares) if shares.any(axis=1).all() else None

    def predict(self, X: Any) -> Array:
        ballots = self._ballots(X)
        return self.classes_.take(kernels.vote(*ballots)) if ballots else super().predict(X)

    def predict_proba(self, X: Any) -> Any:
        if not (ballots := self._ballots(X)):
            return super().predict_proba(X)
        count = len(ballots[0])
        return _tally(np.arange(count)[:, None], *ballots, (count, len(self.classes_)))


class _RadiusPredicting(RadiusSearching):
    def _weighted(self, X: Any) -> tuple[Array, Array, Array] | None:
        """Weights, indices and offsets of the neighbours, unless this is left to scikit-learn."""
        if callable(self.weights) or not (found := self._within(X, None)):
            return None
        distances, indices, offsets = found
        if self.weights != "distance":
            return np.ones(len(indices)), indices, offsets
        nearest = distances[offsets[owners_of(offsets)]]
        with np.errstate(divide="ignore"):  # exact matches alone count, if there are any
            return np.where(nearest == 0, distances == 0, 1 / distances), indices, offsets


class RadiusNeighborsClassifier(_RadiusPredicting, neighbors.RadiusNeighborsClassifier):
    """`sklearn.neighbors.RadiusNeighborsClassifier`, with exact search by the kernels."""

    def predict_proba(self, X: Any) -> Any:
        if getattr(self, "outputs_2d_", True) or not (found := self._weighted(X)):
            return super().predict_proba(X)
        weights, indices, offsets = found
        shape, outliers = (
            (len(offsets) - 1, len(self.classes_)),
            np.flatnonzero(np.diff(offsets) == 0),
        )
        shares = _tally(owners_of(offsets), self._y.take(indices), weights, shape)
        if len(outliers):
            if self.outlier_label_ is None:
                raise InputError(
                    f"rows {outliers} of X have no neighbours; raise radius, or set outlier_label"
                )
            shares[outliers] = self.classes_ == (label := self.outlier_label_[0])
            if not shares[outliers[0]].any():
                warnings.warn(f"Outlier label {label} is not in training classes", stacklevel=2)
        return shares


class RadiusNeighborsRegressor(_RadiusPredicting, neighbors.RadiusNeighborsRegressor):
    """`sklearn.neighbors.RadiusNeighborsRegressor`, with exact search by the kernels."""

    def predict(self, X: Any) -> Array:
        if not (found := self._weighted(X)):
            return super().predict(X)
        weights, indices, offsets = found
        owners, count, targets = owners_of(offsets), len(offsets) - 1, self._y.take(indices, 0)
        columns = targets[None] if targets.ndim == 1 else targets.T
        sums = np.transpose([np.bincount(owners, weights * column, count) for column in columns])
        totals = np.bincount(owners, weights, count)[:, None]
        if not totals.all():
            warnings.warn(
                "rows with no neighbours within the radius are given NaN",
                stacklevel=2,
            )
        means = sums / np.where(totals, totals, np.nan)
        return means.reshape(count, *self._y.shape[1:])


def _with_our_search(graph: Callable[..., Any], size: str) -> Callable[..., Any]:
    """scikit-learn's function takes a fitted estimator in place of the rows."""

    @wraps(graph)
    def quicker(*arguments: Any, **named: Any) -> Any:
        given = inspect.signature(graph).bind(*arguments, **named).arguments
        if not isinstance(given["X"], BaseEstimator):
            shared = given.keys() & {size, "metric", "p", "metric_params", "n_jobs"}
            given["X"] = NearestNeighbors(**{name: given[name] for name in shared}).fit(given["X"])
        return graph(**given)

    return quicker


kneighbors_graph = _with_our_search(neighbors.kneighbors_graph, "n_neighbors")
radius_neighbors_graph = _with_our_search(neighbors.radius_neighbors_graph, "radius")
