"""Choosing how to search. Every choice gives the same answer, so this is about time alone.

The candidates are no screen at all (few queries), lossless codes (bits and bytes), float32 codes,
byte codes, and byte codes of principal components; the last two with or without cells. How many
points a byte code fails to exclude depends on the data, so it is measured on a sample when the
search is long enough to repay that. Costs are rough counts of CPU cycles.
"""

from collections.abc import Iterator
from functools import partial

import numpy as np

from kernels.arrays import Array
from kernels.search.cells import Cells, cell_count
from kernels.search.codes import Coder
from kernels.search.fitting import byte_coder, float_coder, projected_coders, sample
from kernels.search.lossy import Lossy
from kernels.search.metrics import Metric, Rows
from kernels.search.nearest import nearest
from kernels.search.planes import PANEL, Planes
from kernels.search.rows import WIDEST_BYTES, are_integers, check_rows
from kernels.search.rowwise import RowByRow
from kernels.search.screen import Lossless, Screen
from kernels.search.steps import HAMMING
from kernels.search.tile import fill_scores
from kernels.simd import target

_SET_UP = 300_000  # the Python around fitting and packing one lossy screen
_WORD = 1 / 16 if target.AVX512 else 1 / 5  # one word of one pair in the tile loop


class _Costs:
    def __init__(self, queries: Rows, points: Rows, batch: int, k: int) -> None:
        self.count, self.width = points.values.shape
        self.batch, self.k = batch, k
        self.probes, self.trial_points = min(12, 2 + batch // 100), min(1024, 64 + self.count // 16)
        self.row_bytes = points.values[0].nbytes
        self.exact = 20 + self.width * (0.15 if are_integers(queries, points) else 0.2)

    def row_by_row(self, batch: int) -> float:
        return batch * self.count * self.exact

    def _screened(self, words: float, coding: float, share: float = 1.0) -> float:
        packing = (self.count + self.batch) * (coding + 0.5 * words + 5)
        return packing + self.batch * share * self.count * (words + 3) * _WORD

    def _rescoring(self, survivors: float, churn: float) -> float:
        """`churn` allows for the points that pass before the limit has settled."""
        leaders = self.k * (1 + np.log(self.count / self.k))
        each = 100 + self.exact + self.row_bytes / 8
        return _SET_UP + self.batch * (leaders + churn * survivors) * each

    def lossless(self) -> float:
        return self._screened(self.row_bytes / 4, 0)

    def floats(self, raw: bool) -> float:
        return self._screened(1.2 * self.width, 0 if raw else self.width + 30) + self._rescoring(0, 0)

    def bytes(self, coder: Coder, survivors: float) -> tuple[float, bool]:
        """The cost of byte codes, and whether that is with cells."""
        assert coder.shift is not None
        words, coding = len(coder.shift) / 4, self.width + 30.0
        if coder.basis is not None:
            coding += coder.basis.size * _WORD
        flat = self._screened(words, coding) + self._rescoring(survivors, 3)
        # Cells exclude little unless the variance lies in few directions.
        if coder.metric.power != 2 or (coder.basis is None and self.width > 16):
            return flat, False
        coding += 1.3 * cell_count(self.count) * (words + 10) * _WORD + 100
        share = 0.4 if words > 2 else 0.05
        in_cells = self._screened(words, coding, share) + self._rescoring(survivors, 1.1)
        return min((flat, False), (in_cells + 20 * _SET_UP, True))

    def trial(self) -> float:
        return self.row_by_row(self.probes) + 4 * (self.trial_points * self.width + _SET_UP)

    def projecting(self) -> float:
        return 60_000.0 * self.width


def _surviving_share(coder: Coder, probes: Rows, kth_scores: Array, points: Rows) -> float:
    screen = Lossy.of(points, coder)
    codes, power = coder.encode(probes), coder.metric.power
    slope, slack = coder.bound(codes, screen.error)
    limits = (slope * kth_scores ** (1 / power) + slack) ** power
    assert screen.panels is not None
    scores = np.empty((len(limits), len(points.values)), np.int32)
    return float((fill_scores(codes.words, screen.panels, coder.step, scores).T <= limits).mean())


def _byte_coders(plain: Coder, points: Rows, project: bool) -> Iterator[Coder]:
    """From the shortest code to the longest."""
    if project and plain.metric.power == 2:
        yield from projected_coders(plain, points)
    if plain.width <= WIDEST_BYTES:
        yield byte_coder(plain, plain.floats(sample(points, 256))[0])


def _try_byte_codes(
    queries: Rows, points: Rows, metric: Metric, costs: _Costs, best: float
) -> Screen | None:
    """A screen of byte codes, if any promises to cost less than `best`."""
    probes, tried = sample(queries, costs.probes, 0.1), sample(points, costs.trial_points, 0.3)
    kth_scores, chosen = None, None
    for coder in _byte_coders(float_coder(points, metric), points, best > 4 * costs.projecting()):
        if costs.bytes(coder, 0)[0] >= 0.9 * best:
            break
        if kth_scores is None:
            kth_scores = nearest(probes, RowByRow(points, metric), costs.k)[0][:, -1]
        survivors = costs.count * _surviving_share(coder, probes, kth_scores, tried)
        cost, in_cells = costs.bytes(coder, survivors)
        if cost < best:
            best, chosen = cost, partial(Cells.of if in_cells else Lossy.of, points, coder)
    return chosen() if chosen else None


def choose_screen(queries: Rows, points: Rows, metric: Metric, k: int, batch: int) -> Screen:
    """The cheapest way to search `batch` queries like `queries`. `points` may be unchecked."""
    if metric.integer_step is None:
        return RowByRow(points, metric)
    costs = _Costs(queries, points, batch, k)
    lossless = are_integers(queries, points) and not metric.unit_rows
    raw = queries.values.dtype == points.values.dtype == np.float32 and not metric.unit_rows
    plain_cost = costs.lossless() if lossless else costs.floats(raw)
    if costs.row_by_row(batch) <= plain_cost:
        return RowByRow(points, metric)
    check_rows("points", points)
    worth_a_trial = metric.float_step and plain_cost > 4 * costs.trial()
    if worth_a_trial and (screen := _try_byte_codes(queries, points, metric, costs, plain_cost)):
        return screen
    # Planes pay once they fill a panel, for as long as a panel fits the second-level cache.
    if metric.integer_step is HAMMING and batch >= 64 and costs.count >= PANEL*k and 8<costs.width <= 256:
        return Planes.of(points, metric)
    if lossless:
        return Lossless(points, metric)
    if raw:
        return Lossy(points, metric, Coder(metric, costs.width))
    return Lossy.of(points, float_coder(points, metric))


def screen_for(queries: Rows, prepared: Screen, k: int) -> Screen:
    """An index's screen if it holds codes that cost time to make; otherwise a fresh plan."""
    if isinstance(prepared, Planes) or (isinstance(prepared, Lossy) and prepared.panels):
        return prepared
    return choose_screen(queries, prepared.points, prepared.metric, k, len(queries.values))
