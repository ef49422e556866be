"""Whole matrices of exact distances."""

import numpy as np
from numpy.typing import DTypeLike

from kernels.jit import inline
from kernels.runtime.arrays import Array
from kernels.runtime.parallel import run_all, split
from kernels.search.lossless import lossless_codes
from kernels.search.metrics import Metric, Rows
from kernels.search.panels import packed, pair_cost
from kernels.search.rows import are_integers, check_rows, exact_distance, finite_bound
from kernels.search.rowwise import explain_fault, row_loop
from kernels.search.tile import ROWS, fill_scores

_FEW_ROWS = 4  # too few to repay packing the other side


@inline
def _keep(out: Array, row: int, score: float, point: int) -> None:
    out[row, np.uint64(point)] = score


def _row_by_row(a: Rows, b: Rows, metric: Metric, out: Array) -> None:
    scan, no_caps = row_loop(exact_distance(metric, a, b), _keep), np.full(len(out), np.inf)

    def fill(span: slice) -> None:
        if not scan(a, b, (span.start, span.stop), finite_bound(b), no_caps, out):
            explain_fault("b", b)
        metric.report(out[:, span])

    run_all(fill, split(len(b.values), len(out) * (15 + a.values.shape[1] / 4)))


def _in_tiles(a: Rows, b: Rows, metric: Metric, out: Array) -> None:
    integers, (total, width) = are_integers(a, b) and not metric.unit_rows, b.values.shape
    step = metric.integer_step if integers else metric.float_step
    assert step is not None

    panels = packed(total, step, lambda rows: lossless_codes(b.part(rows), integers), width)

    def fill(rows: slice) -> None:
        block = fill_scores(lossless_codes(a.part(rows), integers), panels, step, out[rows])
        if metric.unit_rows:  # a zero row is at a right angle to everything
            block[a.scales[rows] == 0] = block[:, b.scales == 0] = 2.0
        metric.report(block)

    cost = total * (pair_cost(panels.source) + 2)
    run_all(fill, split(len(out), cost, ROWS, most=max(48, 2**17 // total)))


def all_distances(a: Rows, b: Rows, metric: Metric, dtype: DTypeLike) -> Array:
    """`b` need not have been checked."""
    if metric.integer_step and len(b.values) < _FEW_ROWS <= len(a.values):
        return np.ascontiguousarray(all_distances(check_rows("b", b), a, metric, dtype).T)
    out = np.empty((len(a.values), len(b.values)), dtype)
    if metric.integer_step is None or len(out) < _FEW_ROWS or not out.size:
        _row_by_row(a, b, metric, out)
    else:
        _in_tiles(a, check_rows("b", b), metric, out)
    return out
