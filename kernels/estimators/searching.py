"""Mixins that put the kernels' search under scikit-learn's neighbours classes.

An estimator is left in the state of scikit-learn's brute force. So any query that the kernels do
not serve, or that is wrong, goes to scikit-learn's own method, and gets its answer or its error.
"""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from joblib import effective_n_jobs
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.neighbors import VALID_METRICS, BallTree, KDTree, NearestNeighbors
from sklearn.utils import assert_all_finite
from sklearn.utils.validation import check_is_fitted

import kernels
from kernels.estimators.fitted_rows import FittedRows, as_compared, own_copy
from kernels.estimators.fitting import all_or_nothing, as_given, checked_rows, readable
from kernels.runtime.arrays import Array, one_of
from kernels.runtime.errors import InputError
from kernels.runtime.reading import as_labels
from kernels.search.arguments import DEVICES, checked_radius
from kernels.search.metrics import ALIASES, METRICS

_MINKOWSKI: dict[Any, str] = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def _is_matrix(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in "biuf"


@contextmanager
def _standing_in(estimator: Any, **parameters: Any) -> Iterator[None]:
    own = {name: getattr(estimator, name) for name in parameters}
    vars(estimator).update(parameters)
    try:
        yield
    finally:
        vars(estimator).update(own)


class Searching(BaseEstimator):
    _kernel_metric: str | None = None  # once fitted, if the kernels serve its rows
    _fitted: FittedRows | None = None

    def __getstate__(self) -> dict[str, Any]:
        """An index would double the size of a pickle."""
        return {name: value for name, value in super().__getstate__().items() if name != "_fitted"}

    def _metric_of_parameters(self) -> str | None:
        metric, extra = self.metric, self.metric_params or {}
        if not isinstance(metric, str) or not isinstance(extra, dict):
            return None
        if metric == "minkowski" and extra.keys() <= {"p"}:
            power = extra.get("p", self.p)
            return _MINKOWSKI.get(power) if isinstance(power, Real) else None
        if extra:
            return None
        return metric if metric in METRICS else (ALIASES | {"infinity": "chebyshev"}).get(metric)

    @property
    def _device(self) -> str:
        return "cpu"

    @all_or_nothing
    def fit(self, X: Any, y: Any = None) -> Self:
        """As in scikit-learn, but dense rows are copied."""
        return super().fit(X, y)

    def _validate_params(self) -> None:
        """scikit-learn lacks some of our metrics, and with them any radius below 0."""
        one_of("device", self._device, DEVICES)
        metric = self._metric_of_parameters()
        stand_ins: dict[str, Any] = {"metric": "euclidean"} if metric else {}
        if metric and METRICS[metric].is_product:
            if getattr(self, "weights", None) == "distance":
                raise InputError('an inner product is no distance for weights="distance"')
            if isinstance(self.radius, Real):
                stand_ins["radius"] = abs(self.radius)
        with _standing_in(self, **stand_ins):
            super()._validate_params()

    def _fit(self, X: Any, y: Any = None) -> Self:
        """The step that the `fit` of every neighbours class takes."""
        if isinstance(self, ClassifierMixin) and y is not None and not issparse(y):
            as_labels("y", y)
        metric, self._kernel_metric, self._fitted = self._metric_of_parameters(), None, None
        if metric and isinstance(X, BaseEstimator):  # a fitted one stands for its rows
            X = getattr(X, "_fit_X", X)
        is_rows = not (issparse(X) or isinstance(X, KDTree | BallTree))
        if metric and is_rows and not issparse(rows := self._take_targets(X, y)):
            rows = own_copy(rows)
            if (compared := as_compared(rows, metric)) is not None:
                self._hold(rows, metric)
                self._fitted = FittedRows(compared, metric, self._device)
                return self
        self._refuse_what_scikit_learn_lacks(metric)
        return super()._fit(readable(X), readable(y))

    def _take_targets(self, X: Any, y: Any) -> Array:
        """Keep them as scikit-learn does, and return the checked rows.

        On plain arrays its checks find nothing, and outlast a small search.
        """
        classifies, regresses = isinstance(self, ClassifierMixin), isinstance(self, RegressorMixin)
        is_plain = _is_matrix(X) and not self.metric_params
        if is_plain and (classifies or regresses):
            is_vector = type(y) is np.ndarray and y.shape == (len(X),)
            is_plain = is_vector and y.dtype.kind in ("biu" if classifies else "biuf")
        if not is_plain:
            with _standing_in(self, algorithm="brute", metric="euclidean"):
                super()._fit(readable(X), readable(y))
            X, y = as_given(X, self._fit_X), getattr(self, "_y", None)
        elif classifies:
            (self.classes_, self._y), self.outputs_2d_ = np.unique(y, return_inverse=True), False
        if is_plain and hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if regresses:
            self._y = y.copy()
            assert_all_finite(y, input_name="y")
        return X

    def _hold(self, rows: Array, metric: str) -> None:
        self._fit_X, self._fit_method, self._tree, self._kernel_metric = rows, "brute", None, metric
        self.n_samples_fit_, self.n_features_in_ = rows.shape
        is_known = self.metric != "minkowski" and self.metric in VALID_METRICS["brute"]
        self.effective_metric_ = self.metric if is_known else metric
        self.effective_metric_params_: dict[str, Any] = {}

    def _refuse_what_scikit_learn_lacks(self, metric: str | None) -> None:
        if self._device == "cuda":
            raise InputError('device="cuda" needs dense bits or bytes, and a metric of kernels.knn')
        if metric and metric not in VALID_METRICS["brute"]:
            raise InputError(f"the {metric} metric needs dense rows")

    def _posed(self, X: Any) -> tuple[FittedRows, Any] | None:
        """What to search and its queries, unless this is left to scikit-learn."""
        metric = self._kernel_metric
        if metric and (X is None or not issparse(X := self._queries(X))):
            if not self._fitted or self._fitted.device != self._device:
                rows: Any = as_compared(self._fit_X, metric)
                self._fitted = FittedRows(rows, metric, self._device)
            if X is None or (X := as_compared(X, metric)) is not None:
                return self._fitted, X
        check_is_fitted(self)
        self._refuse_what_scikit_learn_lacks(metric)
        return None

    def _queries(self, X: Any) -> Any:
        """scikit-learn's checks would take longer than a search for one row does."""
        is_plain = _is_matrix(X) and not hasattr(self, "feature_names_in_")
        if issparse(X) or (is_plain and X.shape[1] == self.n_features_in_):
            return X
        return checked_rows(self, X, accept_sparse=True)

    def _threads(self) -> AbstractContextManager[None]:
        return kernels.threads(effective_n_jobs(self.n_jobs)) if self.n_jobs else nullcontext()


class KSearching(Searching):
    def kneighbors(
        self, X: Any = None, n_neighbors: Any = None, return_distance: bool = True
    ) -> Any:
        """As in scikit-learn. Equal distances go to the earlier row."""
        k = self.n_neighbors if n_neighbors is None else n_neighbors
        most = getattr(self, "n_samples_fit_", 0) - (X is None)
        if not (isinstance(k, Integral) and 0 < int(k) <= most and (posed := self._posed(X))):
            return super().kneighbors(X, n_neighbors, return_distance)
        with self._threads():
            found = posed[0].nearest(posed[1], int(k))
        return found if return_distance else found[1]


class RadiusSearching(Searching):
    def _within(self, X: Any, radius: Any) -> tuple[Array, Array, Array] | None:
        reach = self.radius if radius is None else radius
        if np.ndim(reach) or not (posed := self._posed(X)):
            return None
        with self._threads():
            return posed[0].within(posed[1], checked_radius(reach, METRICS[posed[0].metric]))

    def _graph(self, X: Any, radius: Any, by_distance: bool) -> Any:
        if not (found := self._within(X, radius)):
            return None
        kind = csr_array if get_config().get("sparse_interface") == "sparray" else csr_matrix
        graph = kind(found, (len(found[2]) - 1, self.n_samples_fit_))
        if not by_distance:
            graph.sort_indices()
        return graph

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """As in scikit-learn. Neighbours come by index, or with `sort_results` by distance."""
        if np.ndim(radius) and self._kernel_metric:  # only its trees take one for each query
            tree = NearestNeighbors(algorithm="ball_tree", metric=self._kernel_metric)
            queries = X if X is None else self._queries(X)
            return tree.fit(self._fit_X).radius_neighbors(
                queries, radius, return_distance, sort_results
            )
        is_valid = return_distance or not sort_results
        if not is_valid or (graph := self._graph(X, radius, sort_results)) is None:
            return super().radius_neighbors(X, radius, return_distance, sort_results)

        def by_query(flat: Array) -> Array:
            runs = (flat[first:stop] for first, stop in pairwise(graph.indptr.tolist()))
            return np.fromiter(runs, object, graph.shape[0])

        indices = by_query(graph.indices.astype(np.intp))
        return (by_query(graph.data), indices) if return_distance else indices

    def radius_neighbors_graph(
        self,
        X: Any = None,
        radius: Any = None,
        mode: str = "connectivity",
        sort_results: bool = False,
    ) -> Any:
        """As in scikit-learn, which would take the answer apart by query and join it again."""
        is_known, by_distance = mode in ("connectivity", "distance"), mode == "distance"
        graph = self._graph(X, radius, sort_results and by_distance) if is_known else None
        if graph is None:
            return super().radius_neighbors_graph(X, radius, mode, sort_results)
        if not by_distance:
            graph.data.fill(1)
        return graph
