"""The neighbours estimators beside scikit-learn's, with no change but the import."""

from dataclasses import dataclass
from functools import cached_property, partial
from importlib import import_module
from typing import Any
from warnings import filterwarnings

import numpy as np
from scipy.sparse import issparse
from scipy.spatial.distance import cdist

from benchmarks.jobs import Array, Call, Job, Settings
from benchmarks.jobs.tools import blobs

METHODS = {
    "NearestNeighbors": "kneighbors",
    "KNeighborsClassifier": "predict",
    "KNeighborsRegressor": "predict",
    "KNeighborsTransformer": "transform",
    "RadiusNeighborsClassifier": "predict",
    "RadiusNeighborsRegressor": "predict",
    "RadiusNeighborsTransformer": "transform",
}


@dataclass
class Use:
    estimator: str
    settings: dict[str, Any]
    rows: Array
    targets: Array
    queries: Array

    @cached_property
    def expected(self) -> Any:
        return _call("sklearn.neighbors", self)()


def inputs(estimator: str, rows: int, width: int, queries: int) -> Use:
    """A radius is one that holds about ten rows."""
    x, y = blobs(rows + queries, width, min(width, 10))
    settings: dict[str, Any] = {}
    if estimator.startswith("Radius"):
        settings["radius"] = np.quantile(cdist(x[rows:][:50], x[:rows]), 10.5 / rows)
    if estimator == "RadiusNeighborsClassifier":
        settings["outlier_label"] = "most_frequent"
    targets = y.astype(float) if "Regressor" in estimator else y
    return Use(estimator, settings, x[:rows], targets[:rows], x[rows:])


def _call(module: str, use: Use, **settings: Any) -> Call:
    """A batch is timed with the fit. A lone row is timed without, as a server would see it."""
    filterwarnings("ignore", ".*no neighbou?rs within")
    model = getattr(import_module(module), use.estimator)(**use.settings, **settings)
    fit, ask = (
        partial(model.fit, use.rows, use.targets),
        partial(getattr(model, METHODS[use.estimator]), use.queries),
    )
    if len(use.queries) > 1:
        return lambda: (fit(), ask())[1]
    fit()
    ask()
    return ask


def sklearn_calls(use: Use) -> Settings:
    return {f"n_jobs={jobs}": _call("sklearn.neighbors", use, n_jobs=jobs) for jobs in (None, -1)}


def _is_as_expected(use: Use, answer: Any) -> bool:
    if issparse(answer):
        return answer.nnz == use.expected.nnz and abs(answer - use.expected).max() < 1e-6
    return np.allclose(answer, use.expected, rtol=0, atol=1e-6, equal_nan=True)


NEIGHBOURS = Job(
    "estimator",
    inputs,
    {"numba": partial(_call, "kernels.estimators"), "sklearn": sklearn_calls},
    _is_as_expected,
    truth="expected",
)
