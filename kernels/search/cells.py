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

from kernels.arrays import INT32_MAX, Array
from kernels.jit import kernel
from kernels.parallel import run_all, split, thread_count
from kernels.search.codes import Coder, Codes
from kernels.search.hits import Hits
from kernels.search.lossy import Lossy
from kernels.search.metrics import Rows
from kernels.search.panels import LANES, Panels, packed, pair_cost, with_terms
from kernels.search.shortlist import best_of
from kernels.search.steps import BYTE_SQUARES
from kernels.search.tile import fill_scores, panels_of, tile_loop

# Cells are visited in rounds: the query's own, those well within its limit, then the rest.
_ROUNDS = (0.0, 0.2, 1.0)


def cell_count(points: int) -> int:
    return min(1024, 32 * math.ceil(math.sqrt(points) / 32), points)


@kernel
def _settle_in(scores: Array, homes: Array, least: Array) -> None:
    for row in range(len(scores)):
        own, smallest = scores[row], np.int32(INT32_MAX)
        for cell in range(len(own)):
            smallest = min(smallest, own[cell])
        home = 0
        while own[home] != smallest:
            home += 1
        homes[row], gaps = home, least[home]
        for cell in range(len(own)):
            gaps[cell] = min(gaps[cell], np.int32(own[cell] - smallest))


@kernel
def _fill_bounds(scores: Array, least: Array, closeness: Array, bounds: Array) -> None:
    for row in range(len(scores)):
        own, home = scores[row], 0
        for cell in range(len(own)):
            home = cell if own[cell] < own[np.uint64(home)] else home
        gaps, factors, nearest = least[home], closeness[home], np.float64(own[home])
        for cell in range(len(own)):
            gap = max(0.0, np.float64(gaps[cell]) + own[cell] - nearest)
            bounds[row, cell] = gap * gap * factors[cell]
        bounds[row, home] = -1


def _panels_of(words: Array) -> Panels:
    return packed(len(words), BYTE_SQUARES, words.__getitem__, words.shape[1])


def _scores(words: Array, centres: Panels, count: int) -> Array:
    return fill_scores(words, centres, BYTE_SQUARES, np.empty((len(words), count), np.int32))


def _assign(words: Array, centres: Panels, count: int) -> tuple[Array, Array]:
    """Each row's nearest centre, and `least` as in the note."""
    homes = np.empty(len(words), np.int16)
    spare = [np.full((count, count), INT32_MAX, np.int32) for _ in range(thread_count())]

    def assign_rows(rows: slice) -> None:
        least = spare.pop()
        _settle_in(_scores(words[rows], centres, count), homes[rows], least)
        spare.append(least)

    run_all(assign_rows, split(len(words), count * (pair_cost(words) + 1), most=2**17 // count))
    return homes, np.minimum.reduce(spare)


def _centres(words: Array, count: int) -> Array:
    """A little k-means on a sample."""
    chosen = np.random.default_rng(0).choice(len(words), min(len(words), 16 * count), replace=False)
    codes = words[chosen].view(np.int8)
    centres = codes[:count].copy()
    for _ in range(2):
        homes = _assign(codes.view(np.int32), _panels_of(centres.view(np.int32)), count)[0]
        order = np.argsort(homes, kind="stable")
        used, starts, sizes = np.unique(homes[order], return_index=True, return_counts=True)
        centres[used] = np.add.reduceat(codes[order], starts, dtype=np.int32) // sizes[:, None]
    return centres.view(np.int32)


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
                query = np.uint64(hits.queries[row])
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
    centres: Panels
    least: Array  # [a, b]: the transpose of the note's
    closeness: Array  # just under 1 / (2 |a - b|)²
    starts: Array  # where each cell begins among the sorted points
    divisible = False

    @staticmethod
    def of(points: Rows, coder: Coder) -> "Cells":
        codes, count = coder.encode_all(points), cell_count(len(points.values))
        centre_words = _centres(codes.words, count)
        centres = _panels_of(centre_words)
        homes, least = _assign(codes.words, centres, count)
        order, spacing = np.argsort(homes, kind="stable"), _scores(centre_words, centres, count)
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
        if len(queries.values) < len(self.least):
            return encoded, None
        homes = _assign(encoded.codes.words, self.centres, len(self.least))[0]
        return encoded, np.argsort(homes, kind="stable")

    def search(self, queries: _Encoded, span: slice, k: int) -> tuple[Array, Array]:
        (collect, _, finish), state = self._start(*queries, span, k)
        words, count = queries.codes.words, len(self.least)
        asked, bounds = with_terms(words, BYTE_SQUARES.query_term), np.empty((len(words), count), "f")
        _fill_bounds(_scores(words, self.centres, count), self.least, self.closeness, bounds)
        live = np.empty_like(words), *np.empty((2, len(words)), np.int32)
        pieces = list(self.pieces(slice(0, count), len(words) * span.stop // count, 1))
        for share in _ROUNDS:
            for piece in pieces:
                cells = *piece, self.starts, panels_of(0, span.stop)
                _cell_loop(collect)(asked, self.panels, cells, (bounds, share, live), state)
            finish(state)
        return best_of(state[1].best)
