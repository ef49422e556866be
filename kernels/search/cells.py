"""Sorting byte codes into cells, so that a query visits near points first and far ones never.

Each point belongs to its nearest centre. For a query whose own centre is a, and any other centre
b, the function f(x) = |x - a|² - |x - b|² is linear with slope 2 |a - b|. With `least[b, a]` the
smallest f of any point in b's cell, all those points are at least

    (least[b, a] - f(query)) / (2 |a - b|)

away. This is geometry among the codes themselves, in exact integers: a skipped cell holds no point
that the tile loop would have called a hit.
"""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import INT32_MAX, Array
from kernels.runtime.parallel import run_all, split, thread_count
from kernels.search.codes import Codes, SharedGrid
from kernels.search.hits import Hits
from kernels.search.lossy import Lossy
from kernels.search.metrics import Rows
from kernels.search.panels import LANES, Panels, packed, pair_cost, with_terms
from kernels.search.shortlist import best_of
from kernels.search.steps import BYTE_SQUARES
from kernels.search.tile import fill_scores, panels_of, tile_loop
from kernels.simd.arithmetic import lane_bits, lowest_bit, min_of, minimum
from kernels.simd.memory import load, store, zeros

# Cells are visited in rounds: the query's own, those well within its limit, then the rest.
_ROUNDS = (0.0, 0.2, 1.0)
_GROUP = 32  # the number of cells is a multiple of this


def cell_count(points: int, batch: int) -> int:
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


def _panels_of(words: Array) -> Panels:
    return packed(len(words), BYTE_SQUARES, words.__getitem__, words.shape[1])


class _Centres:
    def __init__(self, words: Array) -> None:
        self.words, self.panels = words, _panels_of(words)

    def __len__(self) -> int:
        return len(self.words)

    def scores(self, words: Array) -> Array:
        out = np.empty((len(words), len(self)), np.int32)
        return fill_scores(words, self.panels, BYTE_SQUARES, out)

    def assign(self, words: Array) -> tuple[Array, Array]:
        """Each row's nearest centre, and `least` as in the note."""
        homes, count = np.empty(len(words), np.int16), len(self)
        spare = [np.full((count, count), INT32_MAX, np.int32) for _ in range(thread_count())]

        def assign_rows(rows: slice) -> None:
            least = spare.pop()
            _settle_in(self.scores(words[rows]), homes[rows], least)
            spare.append(least)

        run_all(assign_rows, split(len(words), count * (pair_cost(words) + 1), most=2**17 // count))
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


@cache
def _cell_loop(collect: Any) -> Any:
    """A kernel that runs the tile loop on each cell, for the queries that it might matter to."""
    scan = tile_loop(BYTE_SQUARES, collect)

    @kernel
    def visit(queries: Any, points: Panels, cells: Any, route: Any, state: Any) -> None:
        """Take the cells whose bound is within `share` of a query's limit, and cross them off."""
        (codes, terms), (first, stop, starts, panels), (hits, rescoring) = queries, cells, state
        bounds, share, (live_codes, live_terms, live_limits) = route
        lists = hits.lists
        for cell in range(first, stop):
            live = 0
            for query in range(len(codes)):
                hits.queries[np.uint64(live)] = query
                live += bounds[query, np.uint64(cell)] <= share * lists.limits[query]
            for row in range(live):
                query = hits.queries[row]
                bounds[query, cell] = np.inf
                live_terms[row], live_limits[row] = terms[query], lists.limits[query]
                source, target = codes[query], live_codes[row]
                for word in range(len(source)):
                    target[word] = source[word]
            begin, end = starts[cell], starts[cell + 1]
            own = Hits(lists, hits.queries[:live], live_limits[:live], begin, end)
            visits = panels[begin // LANES : (end + LANES - 1) // LANES]
            scan((live_codes[:live], live_terms[:live]), points, visits, (own, rescoring))

    return visit


class _Encoded(NamedTuple):
    rows: Rows
    codes: Codes

    def part(self, rows: slice | Array) -> "_Encoded":
        return _Encoded(self.rows.part(rows), self.codes.part(rows))


@dataclass(frozen=True, kw_only=True)
class Cells(Lossy):
    centres: _Centres
    least: Array  # [a, b]: the transpose of the note's
    closeness: Array  # just under 1 / (2 |a - b|)²
    starts: Array  # where each cell begins among the sorted points
    divisible = False

    @staticmethod
    def around(count: int, points: Rows, coder: SharedGrid) -> "Cells":
        """Points sorted around `count` centres."""
        codes = coder.encode_all(points)
        centres = _fit_centres(codes.words, count)
        homes, least = centres.assign(codes.words)
        order, spacing = np.argsort(homes, kind="stable"), centres.scores(centres.words)
        return Cells(
            points,
            coder.metric,
            coder,
            _panels_of(codes.words.take(order, axis=0)),
            float(codes.errors.max()),
            order,
            centres=centres,
            least=np.ascontiguousarray(least.T),
            closeness=(spacing > 0) * (0.25 - 1e-6) / np.maximum(spacing, 1),
            starts=np.searchsorted(homes[order], np.arange(count + 1)),
        )

    def arrange(self, queries: Rows) -> tuple[_Encoded, Array | None]:
        """Neighbouring queries visit the same cells, so they go together."""
        encoded = _Encoded(queries, self.coder.encode_all(queries))
        if len(queries.values) < len(self.centres):
            return encoded, None
        return encoded, np.argsort(self.centres.assign(encoded.codes.words)[0], kind="stable")

    def search(self, queries: _Encoded, span: slice, k: int) -> tuple[Array, Array]:
        (collect, _, finish), state = self._start(*queries, span, k)
        words, count = queries.codes.words, len(self.centres)
        asked = with_terms(words, BYTE_SQUARES.query_term)
        bounds = np.empty((len(words), count), "f")
        _fill_bounds(self.centres.scores(words), self.least, self.closeness, bounds)
        live = np.empty_like(words), *np.empty((2, len(words)), np.int32)
        visit, layout = _cell_loop(collect), (self.starts, panels_of(0, span.stop))
        for share in _ROUNDS:
            for piece in self.pieces(slice(0, count), len(words) * span.stop // count + 1, 1):
                visit(asked, self.panels, (*piece, *layout), (bounds, share, live), state)
            finish(state)
        return best_of(state[1].best)
