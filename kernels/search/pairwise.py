"""Whole matrices of exact scores."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernels.arrays import Array
from kernels.jit import kernel
from kernels.parallel import run_all, split
from kernels.search.codes import lossless_words
from kernels.search.metrics import Metric, Rows
from kernels.search.rows import are_integers, exact_distance
from kernels.search.screen import pack

_FEW_ROWS = 4  # too few to repay packing the other side


@cache
def _row_loop(distance: Any) -> Any:
    @kernel
    def fill(a: Rows, b: Rows, first: int, stop: int, out: Array) -> None:
        for j in range(first, stop):
            for i in range(len(out)):
                out[i, j] = distance(a, i, b, j)

    return fill


def all_scores(a: Rows, b: Rows, metric: Metric, dtype: DTypeLike) -> Array:
    count, total = len(a.values), len(b.values)
    if metric.integer_step is None or count < _FEW_ROWS or not total:
        out, fill = np.empty((count, total), dtype), _row_loop(exact_distance(metric, a, b))
        spans = split(total, count * (15 + a.values.shape[1] / 4))
        run_all(lambda span: fill(a, b, span.start, span.stop, out), spans)
        return out
    if are_integers(a, b) and not metric.unit_rows:
        return pack(b, metric.integer_step).scores(lossless_words(a.values), dtype)
    assert metric.float_step is not None
    out = pack(b, metric.float_step, Rows.as_float64).scores(a.as_float64(), dtype)
    if metric.unit_rows:  # a zero row is at a right angle to everything
        out[a.squared_norms == 0] = out[:, b.squared_norms == 0] = 2.0
    return out
