"""scikit-learn's neighbours classes, each with the kernels' search mixed in.

Predictions are redone here only where scikit-learn's would bypass that search, or loop over rows.
"""

import math
import warnings
from typing import Any, ClassVar

import numpy as np
from sklearn import neighbors
from sklearn.base import BaseEstimator
from sklearn.neighbors import kneighbors_graph as their_k_graph
from sklearn.neighbors import radius_neighbors_graph as their_radius_graph

import kernels
from kernels.estimators.fitted_rows import owners_of
from kernels.estimators.searching import KSearching, RadiusSearching
from kernels.runtime.arrays import Array, one_of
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
        if not self._kernel_metric or self.outputs_2d_:
            return None
        distances, indices = self.kneighbors(X)
        if self.weights in ("uniform", None):
            return self._y.take(indices), None
        with np.errstate(divide="ignore"):
            weights = self.weights(distances) if callable(self.weights) else 1 / distances
        try:
            shares = checked_weights(weights, indices.shape)
        except InputError:  # a function may give negative ones, or one row for all
            return None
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
        is_overridden = type(self).radius_neighbors is not RadiusSearching.radius_neighbors
        if is_overridden or callable(self.weights) or not (found := self._within(X, None)):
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
        shape = len(offsets) - 1, len(self.classes_)
        shares = _tally(owners_of(offsets), self._y.take(indices), weights, shape)
        if len(outliers := np.flatnonzero(np.diff(offsets) == 0)):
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
            warnings.warn("rows with no neighbours within the radius are given NaN", stacklevel=2)
        means = sums / np.where(totals, totals, np.nan)
        keeps_dtype = self._y.dtype == np.float32 and self.weights != "distance"
        return means.reshape(count, *self._y.shape[1:]).astype("f4" if keeps_dtype else "f8")


def _graph_of(
    X: Any, their_graph: Any, mode: str, include_self: bool | str, **settings: Any
) -> Any:
    """What one of scikit-learn's two functions gives. It would refuse the metrics that it lacks."""
    if isinstance(X, BaseEstimator):
        return their_graph(X, mode=mode, include_self=include_self, **settings)
    model = NearestNeighbors(**settings).fit(X)
    is_auto = one_of("include_self", include_self, (True, False, "auto")) == "auto"
    finds_itself = mode == "connectivity" if is_auto else include_self
    return getattr(model, their_graph.__name__)(model._fit_X if finds_itself else None, mode=mode)


def kneighbors_graph(
    X: Any,
    n_neighbors: int,
    *,
    mode: str = "connectivity",
    include_self: bool | str = False,
    **settings: Any,
) -> Any:
    """As `sklearn.neighbors.kneighbors_graph`; `settings` are its metric's, and `n_jobs`."""
    return _graph_of(X, their_k_graph, mode, include_self, n_neighbors=n_neighbors, **settings)


def radius_neighbors_graph(
    X: Any,
    radius: float,
    *,
    mode: str = "connectivity",
    include_self: bool | str = False,
    **settings: Any,
) -> Any:
    """As `sklearn.neighbors.radius_neighbors_graph`, with the `settings` of `kneighbors_graph`."""
    return _graph_of(X, their_radius_graph, mode, include_self, radius=radius, **settings)
