"""Sorting byte codes into cells, so that a query visits near points first and far ones never.

Each point belongs to its nearest centre. For a query whose own centre is a, and any other centre
b, the function f(x) = |x - a|² - |x - b|² is linear with slope 2 |a - b|. With `least[b, a]` the
smallest f of any point in b's cell, all those points are at least

    (least[b, a] - f(query)) / (2 |a - b|)

away. This is geometry among the codes themselves, in exact integers: a skipped cell holds no point
that the tile loop would have called a hit.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import INT32_MAX, Array
from kernels.runtime.parallel import run_all, split, thread_count
from kernels.search import costs
from kernels.search.collectors.collector import Collector
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.strategies.hits import Hits, offer_hits
from kernels.search.strategies.quantized.quantizers import Quantizer
from kernels.search.strategies.quantized.trial import Trial
from kernels.search.strategies.quantized.widths import NUMBERS, Int8, Projected
from kernels.search.strategies.strategy import Problem
from kernels.simd.arithmetic import lane_bits, lowest_bit, min_of, minimum
from kernels.simd.memory import load, read_only, store, zeros
from kernels.tiles.loop import Sink, fill_scores, packed, tile_loop
from kernels.tiles.microkernels import CODE_SQUARES, LANES
from kernels.tiles.panels import Panels, Queries, Words, panels_of

# Cells are visited in rounds: the query's own, those well within its limit, then the rest.
_ROUNDS = (0.0, 0.2, 1.0)
_GROUP = 32  # the number of cells is a multiple of this
_VISITED_SHARE = 0.6  # of the cells whose border is within reach, since points lie back from it
_FEW_COLUMNS, _PLAIN_COLUMNS = 16, 128


def _cell_count(points: int, batch: int) -> int:
    """More cells cost every point a longer way home, and spare every query some points."""
    wanted = min(1024, math.sqrt(points), 2.5 * math.sqrt(batch))
    return _GROUP * math.ceil(wanted / _GROUP)


@inline
def _nearest(scores: Array) -> np.uint64:
    least = like = load(scores, 0, zeros(scores, 1, _GROUP))
    for first in range(_GROUP, len(scores), _GROUP):
        least = minimum(least, load(scores, first, like))
    smallest, home = min_of(least), 0
    for first in range(0, len(scores), _GROUP):
        found = lane_bits(load(scores, first, like) == smallest)
        home = first + lowest_bit(found) if found else home
    return np.uint64(home)


@kernel
def _settle_in(scores: Array, homes: Array, least: Array) -> None:
    like = zeros(scores, 1, _GROUP)
    for row in range(len(scores)):
        homes[row] = home = _nearest(scores[row])
        for first in range(0, scores.shape[1], _GROUP):
            gaps = load(scores, (row, first), like) - scores[row, home]
            store(least, (home, first), minimum(load(least, (home, first), like), gaps))


@kernel
def _fill_bounds(scores: Array, least: Array, closeness: Array, bounds: Array) -> None:
    for row in range(len(scores)):
        own, home = scores[row], _nearest(scores[row])
        gaps, factors, nearest = least[home], closeness[home], np.float64(own[home])
        for cell in range(len(own)):
            gap = max(0.0, np.float64(gaps[cell]) + own[cell] - nearest)
            bounds[row, cell] = gap * gap * factors[cell]
        bounds[row, home] = -1


def _as_words(codes: Array) -> Words:
    return Words.of(codes, CODE_SQUARES)


def _panels_of(words: Array) -> Panels:
    return packed(len(words), CODE_SQUARES, lambda rows: _as_words(words[rows]), words.shape[1])


class _Centres:
    def __init__(self, words: Array) -> None:
        self.words, self.panels = words, _panels_of(words)

    def __len__(self) -> int:
        return len(self.words)

    def scores(self, words: Array) -> Array:
        out = np.empty((len(words), len(self)), np.int32)
        return fill_scores(_as_words(words), self.panels, CODE_SQUARES, out)

    def assign(self, words: Array) -> tuple[Array, Array]:
        """Each row's nearest centre, and `least` as in the note."""
        homes, count = np.empty(len(words), np.int16), len(self)
        spare = [np.full((count, count), INT32_MAX, np.int32) for _ in range(thread_count())]

        def assign_rows(rows: slice) -> None:
            least = spare.pop()
            _settle_in(self.scores(words[rows]), homes[rows], least)
            spare.append(least)

        run_all(
            assign_rows,
            split(len(words), count * (_as_words(words).pair_cost + 1), most=2**17 // count),
        )
        return homes, np.minimum.reduce(spare)


def _fit_centres(words: Array, count: int) -> _Centres:
    """A little k-means on a sample."""
    codes = words[np.random.default_rng(0).integers(len(words), size=16 * count)].view(np.int8)
    centres = codes[:count].copy()
    for _ in range(2):
        homes = _Centres(centres.view(np.int32)).assign(codes.view(np.int32))[0]
        order = np.argsort(homes, kind="stable")
        used, starts, sizes = np.unique(homes[order], return_index=True, return_counts=True)
        centres[used] = np.add.reduceat(codes[order], starts, dtype=np.int32) // sizes[:, None]
    return _Centres(centres.view(np.int32))


class _Layout(NamedTuple):
    """Each cell fills whole panels."""

    panels: Panels
    numbers: Array  # 0, 1, 2... for the panels
    starts: Array  # the first panel of each cell


class _Visitors(NamedTuple):
    """Room for the queries that visit one cell."""

    codes: Array
    terms: Array
    numbers: Array


_scan = tile_loop(CODE_SQUARES)


@kernel
def _visit(
    queries: Queries,
    layout: _Layout,
    cells: tuple[int, int],
    bounds: Array,
    reaches: tuple[float, Array],
    visitors: _Visitors,
    sink: Sink,
) -> None:
    """Scan each cell for the queries whose bound on it is within a share of their limit."""
    share, limits = reaches
    for cell in range(cells[0], cells[1]):
        count = 0
        for query in range(len(limits)):
            visitors.numbers[np.uint64(count)] = query
            count += bounds[query, np.uint64(cell)] <= share * min(limits[query], INT32_MAX)
        for row in range(count):
            query = visitors.numbers[row]
            bounds[query, cell] = np.inf  # crossed off
            visitors.terms[row] = queries.terms[query]
            sink.limits[row] = min(limits[query], INT32_MAX)
            source, target = queries.words[query], visitors.codes[row]
            for word in range(len(source)):
                target[word] = source[word]
        asked = Queries(read_only(visitors.codes[:count]), visitors.terms[:count])
        visits = layout.numbers[layout.starts[cell] : layout.starts[cell + 1]]
        _scan(asked, layout.panels, visits, sink)


def _places(homes: Array, cells: int) -> tuple[Array, Array]:
    """The row at each place, or -1 to fill a cell's last panel; and each cell's first panel."""
    sizes = np.bincount(homes, minlength=cells)
    starts = np.r_[0, (-(-sizes // LANES)).cumsum()]
    rows, gaps = np.full(starts[-1] * LANES, -1), starts[:-1] * LANES - (sizes.cumsum() - sizes)
    rows[np.arange(len(homes)) + gaps.repeat(sizes)] = np.argsort(homes, kind="stable")
    return rows, starts


@dataclass(eq=False, kw_only=True)
class Cells(Projected):
    centres: _Centres
    least: Array  # [a, b]: the transpose of the note's
    closeness: Array  # just under 1 / (2 |a - b|)²
    rows: Array  # at each place
    layout: _Layout

    name, needs = "cells", f"{NUMBERS}, and a Euclidean or cosine metric"
    divisible = False

    @classmethod
    def supports(cls, request: Request) -> bool:
        return Int8.supports(request) and request.metric.norm == 2

    @classmethod
    def quantizers(cls, problem: Problem, to_beat: float) -> Iterable[Quantizer]:
        """Cells exclude little unless the variance lies in few directions."""
        trial, width = Trial.of(problem), problem.request.width
        yield from super().quantizers(problem, to_beat)
        if width <= _FEW_COLUMNS or (
            trial.is_compact and (width <= _PLAIN_COLUMNS or problem.is_forced)
        ):
            yield trial.in_bytes

    @classmethod
    def cost(
        cls,
        request: Request,
        survivors: float = 0,
        components: int | None = None,
        bordering: float = 0.0,
    ) -> Cost:
        plain = super().cost(request, survivors, components)
        columns = (cls.shortest(request) if components is None else components) or request.width
        cells, words = _cell_count(request.point_count, request.batch), -(-columns // 4)
        homed, product = request.point_count * cells, f"{CODE_SQUARES.name} word"
        homing: costs.Work = {
            "cell call": 1,
            "centre word": cells * words,
            "homed row": request.point_count,
            "homed pair": homed,
            product: homed * words,
        }
        visited = _VISITED_SHARE * bordering
        pairs = request.batch * (request.point_count * visited + LANES)
        own = {
            "cell round call": request.passes,
            "cell query": request.batch,
            "cell bound": request.batch * cells,
            "cell hit": request.batch * max(survivors, request.wanted),
            "cell visit": request.batch * cells * visited,
            "tiled pair": pairs,
            product: pairs * words,
        }
        unsorted = costs.tiling(request, CODE_SQUARES, words) | {"kept score": 0}
        kept = {unit: count for unit, count in plain.scanning.items() if unit not in unsorted}
        return Cost(plain.building | homing, kept | own)

    @classmethod
    def measure(cls, problem: Problem, quantizer: Quantizer) -> dict[str, Any]:
        """The share of cells whose border with a probe's own is within its limit."""
        trial, request = Trial.of(problem), problem.request
        sample = trial.points.sample(_cell_count(request.point_count, request.batch), 0.7)
        centres = _Centres(quantizer.encode(sample).words)
        scores = centres.scores(quantizer.encode(trial.probes).words).astype(float)
        spacing = centres.scores(centres.words[scores.argmin(axis=1)])
        gaps = scores - scores.min(axis=1, keepdims=True)
        with np.errstate(all="ignore"):  # a limit may be infinite
            bordering = (gaps * gaps <= 4.0 * spacing * trial.limits(quantizer)[:, None]).mean()
        return super().measure(problem, quantizer) | {"bordering": float(bordering)}

    @classmethod
    def build_with(cls, quantizer: Quantizer, points: Rows, request: Request) -> Cells:
        count = _cell_count(request.point_count, request.batch)
        codes = quantizer.encode_all(points, points)
        centres = _fit_centres(codes.words, count)
        (homes, least), spacing = centres.assign(codes.words), centres.scores(centres.words)
        rows, starts = _places(homes, count)
        panels = _panels_of(codes.words.take(rows, axis=0))
        return cls(
            *(points, request.metric, CODE_SQUARES, panels, quantizer, float(codes.errors.max())),
            centres=centres,
            least=np.ascontiguousarray(least.T),
            # The bounds are stored in float32, whose rounding is less than this margin.
            closeness=(spacing > 0) * (0.25 - 1e-6) / np.maximum(spacing, 1),
            rows=rows,
            layout=_Layout(panels, panels_of(0, len(rows)), starts),
        )

    def order_of(self, queries: Rows) -> Array | None:
        """Neighbouring queries visit the same cells, so they go together."""
        codes = self.quantizer.encode_all(queries, self.points)
        homes = self.centres.assign(codes.words)[0]
        return np.argsort(homes, kind="stable")

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        codes, candidates = self.open(queries, collector)
        asked, count, cells = Queries.of(codes, CODE_SQUARES), len(codes.words), len(self.centres)
        bounds = np.empty((count, cells), np.float32)
        _fill_bounds(self.centres.scores(codes.words), self.least, self.closeness, bounds)
        visitors = _Visitors(asked.words.copy(), asked.terms.copy(), np.empty(count, np.int64))
        hits = Hits(candidates, len(self.rows), visitors.numbers, self.rows)
        sink = Sink.of(offer_hits, hits, asked, CODE_SQUARES)
        for share in _ROUNDS:
            collector.settle()
            reaches = share, candidates.lists.limits
            for piece in self.pieces(slice(0, cells), count * len(self) // cells + 1, 1):
                _visit(asked, self.layout, piece, bounds, reaches, visitors, sink)
