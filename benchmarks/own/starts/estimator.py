"""Estimator: one of scikit-learn's neighbours classes, named by `use.estimator`.

The answer is what scikit-learn's own gives for `use.queries`. Swap the import for your module.
"""

import warnings
from collections.abc import Callable
from typing import Any

from sklearn import neighbors


def prepare_estimator(use: Any) -> Callable[[], Any]:
    """A batch of queries is timed with the fit, and a lone query without it."""
    warnings.filterwarnings("ignore", ".*no neighbors within")
    model = getattr(neighbors, use.estimator)(**use.settings, algorithm="brute")
    method = next(name for name in ("predict", "transform", "kneighbors") if hasattr(model, name))
    if len(use.queries) > 1:
        return lambda: getattr(model.fit(use.rows, use.targets), method)(use.queries)
    model.fit(use.rows, use.targets)
    return lambda: getattr(model, method)(use.queries)
