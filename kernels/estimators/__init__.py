"""scikit-learn faces for the kernels. This package needs the `sklearn` extra.

neighbours   scikit-learn's own classes, with our search under them (searching, fitted_rows)
networks     a dense network, with scikit-learn's parameters
fitting      what both share
"""

from importlib.util import find_spec

if not find_spec("sklearn"):
    raise ModuleNotFoundError("kernels.estimators needs scikit-learn: pip install scikit-learn")

from kernels.estimators.neighbours import (
    KNeighborsClassifier,
    KNeighborsRegressor,
    KNeighborsTransformer,
    NearestNeighbors,
    RadiusNeighborsClassifier,
    RadiusNeighborsRegressor,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from kernels.estimators.networks import MLPClassifier

__all__ = [
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "KNeighborsTransformer",
    "MLPClassifier",
    "NearestNeighbors",
    "RadiusNeighborsClassifier",
    "RadiusNeighborsRegressor",
    "RadiusNeighborsTransformer",
    "kneighbors_graph",
    "radius_neighbors_graph",
]
