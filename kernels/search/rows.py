"""Rows as kernels read them."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from kernels.runtime.arrays import Array

# Rows up to NARROW columns are summed from left to right, and wider ones in SUM_LANES lanes.
NARROW, SUM_LANES = 24, 16
_GOLDEN_RATIO = 0.6180339887498949


@lru_cache(64)
def _spread(count: int, offset: float) -> Array:
    return np.modf(np.arange(count) * _GOLDEN_RATIO + offset)[0]


class Rows(NamedTuple):
    """int32 words of bits, bytes, or floats."""

    values: Array
    # These two are empty unless the metric has `unit_rows`.
    scales: Array = np.empty(0)  # 1 / length, or 0 for a row of zeros
    whole_norms: Array = np.empty(0, np.int32)  # the squared length of whole numbers; else -1

    def part(self, rows: slice | Array) -> Rows:
        if isinstance(rows, slice) and rows == slice(0, len(self.values)):
            return self
        values = self.values[rows] if isinstance(rows, slice) else self.values.take(rows, 0)
        values.setflags(write=False)
        if not len(self.scales):
            return Rows(values)
        return Rows(values, self.scales[rows], self.whole_norms[rows])

    def sample(self, count: int, offset: float = 0.0) -> Rows:
        """Up to `count` rows, spread so that no period in the data lines up with them."""
        total = len(self.values)
        if total <= count:
            return self
        return self.part((_spread(count, offset) * total).astype(int))

    def as_float64(self) -> Array:
        """The rows as the metric compares them: scaled to length 1 if they have norms."""
        if len(self.scales):
            return self.values * self.scales[:, None]
        return self.values.astype(np.float64, copy=False)
