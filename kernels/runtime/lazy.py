"""`functools.cached_property`, without the lock that a fork could inherit in Python 3.11."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

Value = TypeVar("Value")


class lazy(Generic[Value]):
    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute

    def __get__(self, owner: Any, kind: type) -> Value:
        return vars(owner).setdefault(self.compute.__name__, self.compute(owner))
