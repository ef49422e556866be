"""Adding and searching: an index takes `case.points` 100 at a time, and is searched once.

The answer holds the indices of the nearest points, in the shape (queries, k), nearest first.
"""

from collections.abc import Callable
from typing import Any

import numpy as np


class Index:
    def __init__(self) -> None:
        self.parts: list[np.ndarray] = []

    def add(self, rows: np.ndarray) -> None:
        self.parts.append(rows.astype(np.float64))

    def search(self, queries: np.ndarray, k: int) -> np.ndarray:
        points = np.concatenate(self.parts)
        halves = np.square(points).sum(axis=1) / 2
        return np.array([np.argsort(halves - points @ query)[:k] for query in queries])


def prepare_adding_and_searching(case: Any) -> Callable[[], np.ndarray]:
    """Only the call that this returns is timed."""

    def fill_and_search() -> np.ndarray:
        index = Index()
        for first in range(0, len(case.points), 100):
            index.add(case.points[first : first + 100])
        return index.search(case.queries, case.k)

    return fill_and_search
