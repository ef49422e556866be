"""Whole matrices of exact distances."""

import numpy as np
from numpy.typing import DTypeLike

from kernels.jit import inline
from kernels.runtime.arrays import Array
from kernels.runtime.parallel import run_all, split
from kernels.search.collectors.collector import Collector
from kernels.search.data import check_rows, scores_show_faults, sums_in_int32
from kernels.search.metrics import Metric
from kernels.search.rows import Rows
from kernels.search.schedule import Source, Task, collect, schedule
from kernels.search.strategies.exhaustive import Exhaustive
from kernels.tiles.loop import fill_scores, packed
from kernels.tiles.panels import Words

_FEW_ROWS = 4  # too few to repay packing the other side


@inline
def _accept(out: Array, query: int, score: float, point: int) -> bool:
    out[np.uint64(query), np.uint64(point)] = score
    return True


@inline
def _limit(out: Array, query: int, effort: int) -> float:
    return np.inf


class Matrix(Collector):
    accept, limit = _accept, _limit

    def __init__(self, metric: Metric, out: Array) -> None:
        super().__init__(metric)
        self.kept = out


def collect_matrix(a: Rows, source: Source, out: Array) -> Array:
    metric = source.strategy.metric

    def fill(task: Task) -> None:
        block = out[task.rows]
        collect(Matrix(metric, block), a.part(task.rows), task, name="b")
        metric.report(block[:, task.spans[0][1]])

    run_all(fill, schedule(a, [source], 0, keep_order=True))
    return out


def _in_tiles(a: Rows, b: Rows, metric: Metric, out: Array) -> Array:
    """With no limit to compare with, tiles go straight to their places."""
    (count, width), dtype = b.values.shape, b.values.dtype
    integers = a.values.dtype == dtype and sums_in_int32(dtype, width) and metric.is_of_gaps
    micro_kernel = metric.integer_kernel if integers else metric.matrix_kernel
    assert micro_kernel is not None

    def codes(rows: Rows) -> Words:
        return Words.of(rows.values if integers else rows.as_float64(), micro_kernel)

    panels = packed(count, micro_kernel, lambda rows: codes(b.part(rows)), width)

    def fill(rows: slice) -> None:
        block = out[rows]
        fill_scores(codes(a.part(rows)), panels, micro_kernel, block, metric.report_block)
        if metric.unit_rows:  # a zero row is at a right angle to everything
            block[a.scales[rows] == 0] = block[:, b.scales == 0] = 2.0
        if not metric.report_block:
            metric.report(block)

    cost = count * (panels.source.pair_cost + 2)
    run_all(fill, split(len(out), cost, micro_kernel.rows, most=max(48, 2**18 // count)))
    return out


def all_distances(a: Rows, b: Rows, metric: Metric, dtype: DTypeLike) -> Array:
    """`b` need not have been checked."""
    shape = len(a.values), len(b.values)
    if metric.is_tuned and shape[1] < _FEW_ROWS <= shape[0]:
        return np.ascontiguousarray(all_distances(check_rows("b", b), a, metric, dtype).T)
    out = np.empty(shape, dtype)
    if not out.size or not scores_show_faults(metric, b) or shape[0] >= _FEW_ROWS:
        check_rows("b", b)
    if metric.is_tuned and shape[0] >= _FEW_ROWS:
        return _in_tiles(a, b, metric, out)
    return collect_matrix(a, Source(Exhaustive(b, metric)), out) if out.size else out
