"""What all the estimators do with their input."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils.validation import validate_data

from kernels.runtime.reading import unrounded, unwrapped


def all_or_nothing(fit: Callable[..., Any]) -> Any:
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


def readable(X: ArrayLike) -> Any:
    """scikit-learn takes sparse input, or has its own words against it."""
    return X if issparse(X) else unwrapped("X", X)


def as_given(X: ArrayLike, checked: Any) -> Any:
    """What scikit-learn made of `X`, with no large integer rounded. A frame may become sparse."""
    return checked if issparse(checked) else unrounded(X, checked)


def checked_rows(estimator: Any, X: ArrayLike, **checks: Any) -> Any:
    return as_given(X, validate_data(estimator, readable(X), reset=False, **checks))
