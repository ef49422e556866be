"""Queries in the dtype of the points, so that neither their dtype nor their values choose code.

Strategies see only the cast rows. If casting moved a query, its true neighbours are at most that
much further from the cast one, and they are rescored against the query as it was given.
"""

from typing import NamedTuple

import numpy as np

from kernels.runtime.arrays import Array, frozen
from kernels.search.metrics import Metric
from kernels.search.rows import Rows

_NOTHING = Rows(frozen(np.empty((0, 0))))
_UNIT_ERROR = 2.0**-23  # more than rounding to float32 moves a vector of length 1


class Cast(NamedTuple):
    rows: Rows
    given: Rows = _NOTHING  # in float64; empty if `rows` are the same numbers
    errors: Array | None = None  # how far rounding moved each row


def _rounded(values: Array, dtype: np.dtype) -> tuple[Array, Array]:
    """`values` clipped to the dtype's range, which brings them no further from any point; and those
    rounded."""
    is_float = dtype.kind == "f"
    limits = np.finfo(dtype) if is_float else np.iinfo(dtype)
    clipped = values.clip(limits.min, limits.max)
    return clipped, frozen(clipped if is_float else np.rint(clipped), dtype)


def fit_exactly(queries: Rows, dtype: np.dtype) -> bool:
    with np.errstate(all="ignore"):
        values = queries.values
        return values.dtype == dtype or np.array_equal(values.astype(dtype), values)


def cast(queries: Rows, points: Rows, metric: Metric) -> Cast:
    """Unless the metric `is_of_gaps`, byte points need queries that fit exactly."""
    dtype = points.values.dtype
    if queries.values.dtype == dtype or not metric.is_tuned:
        return Cast(queries)
    if np.can_cast(queries.values.dtype, dtype) or fit_exactly(queries, dtype):
        return Cast(queries._replace(values=frozen(queries.values, dtype)))
    given = queries._replace(values=frozen(queries.values, np.float64))
    clipped, rounded = _rounded(given.as_float64(), dtype)
    if metric.unit_rows:
        rows = Rows(rounded, np.sign(given.scales), np.full_like(given.whole_norms, -1))
        return Cast(rows, given, np.full(len(rounded), _UNIT_ERROR))
    if metric.is_product:  # its bounds allow for float32, and give up on what was clipped
        return Cast(Rows(rounded), given, np.zeros(len(rounded)))
    return Cast(Rows(rounded), given, np.linalg.norm(clipped - rounded, metric.norm, axis=1))
