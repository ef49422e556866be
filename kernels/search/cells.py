"""Sorting byte codes into cells, so that a query visits near points first and far ones never.

Each point belongs to its nearest centre. For a query whose own centre is a, and any other centre
b, the function f(x) = |x - a|² - |x - b|² is linear with slope 2 |a - b|. With `least[b, a]` the
smallest f of any point in b's cell, all those points are at least

    (least[b, a] - f(query)) / (2 |a - b|)

away. This is geometry among the codes themselves, in exact integers: a skipped cell holds no point
that the tile loop would have called a hit.
"""

import math
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.arrays import Array
from kernels.jit import kernel
from kernels.parallel import run_all, split, thread_count
from kernels.search.codes import Coder
from kernels.search.metrics import Rows
from kernels.search.screen import Screen, pack
from kernels.search.tile import BYTE_SQUARES, tile_loop

_INT_MAX = 2**31 - 1


class Cells(NamedTuple):
    centres: Screen
    least: Array  # [a, b]: the transpose of the note's
    closeness: Array  # just under 1 / (2 |a - b|)²
    starts: Array  # where each cell begins among the sorted points
    order: Array  # the original index of each sorted point

    def homes(self, words: Array) -> Array:
        return _assign(words, self.centres)[0]

    def bounds(self, words: Array) -> Array:
        """[query, cell]: a lower bound on the scores in that cell; -1 for the query's own."""
        bounds = np.empty((len(words), self.centres.count), np.float32)
        _fill_bounds(self.centres.scores(words, np.int32), self.least, self.closeness, bounds)
        return bounds


def cell_count(points: int) -> int:
    return min(1024, 32 * math.ceil(math.sqrt(points) / 32), points)


@kernel
def _settle_in(scores: Array, homes: Array, least: Array) -> None:
    for row in range(len(scores)):
        own, smallest = scores[row], np.int32(_INT_MAX)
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


def _assign(words: Array, centres: Screen) -> tuple[Array, Array]:
    """Each row's nearest centre, and `least` as in the note."""
    homes = np.empty(len(words), np.int16)
    spare = [np.full((centres.count,) * 2, _INT_MAX, np.int32) for _ in range(thread_count())]

    def assign_rows(rows: slice) -> None:
        least = spare.pop()
        _settle_in(centres.scores(words[rows], np.int32), homes[rows], least)
        spare.append(least)

    cost = centres.count * (centres.pair_cost + 1)
    run_all(assign_rows, split(len(words), cost, most=2**18 // centres.count))
    return homes, np.minimum.reduce(spare)


def _screen_of(words: Array) -> Screen:
    return pack(Rows(words), BYTE_SQUARES)


def _centres(words: Array, count: int) -> Array:
    """A little k-means on a sample."""
    chosen = np.random.default_rng(0).choice(len(words), min(len(words), 16 * count), replace=False)
    codes = words[chosen].view(np.int8)
    centres = codes[:count].copy()
    for _ in range(2):
        homes = _assign(codes.view(np.int32), _screen_of(centres.view(np.int32)))[0]
        order = np.argsort(homes, kind="stable")
        used, starts, sizes = np.unique(homes[order], return_index=True, return_counts=True)
        centres[used] = np.add.reduceat(codes[order], starts, dtype=np.int32) // sizes[:, None]
    return centres.view(np.int32)


def pack_in_cells(points: Rows, coder: Coder) -> Screen:
    codes = coder.encode_all(points)
    centre_words = _centres(codes.words, cell_count(len(codes.words)))
    centres = _screen_of(centre_words)
    homes, least = _assign(codes.words, centres)
    order = np.argsort(homes, kind="stable")
    starts = np.searchsorted(homes[order], np.arange(centres.count + 1))
    spacing = centres.scores(centre_words, np.float64)
    closeness = np.divide(0.25 - 1e-6, spacing, out=np.zeros_like(spacing), where=spacing > 0)
    cells = Cells(centres, np.ascontiguousarray(least.T), closeness, starts, order)
    screen = _screen_of(codes.words.take(order, axis=0))
    return replace(screen, coder=coder, error=float(codes.errors.max()), cells=cells)


@cache
def cell_loop(collect: Any, rescore: Any) -> Any:
    """A kernel that runs the tile loop on each cell, for the queries that it might matter to."""
    scan = tile_loop(BYTE_SQUARES, collect)

    @kernel
    def visit(queries: Any, points: Any, first: int, stop: int, state: Any, route: Any) -> None:
        """Take the cells whose bound is under `share` of a query's limit, and cross them off."""
        (codes, terms), (selection, rescoring) = queries, state
        starts, bounds, share, limits, (live_codes, live_terms) = route
        for cell in range(first, stop):
            live = 0
            for query in range(len(codes)):
                rescoring.queries[np.uint64(live)] = query
                live += bounds[query, np.uint64(cell)] < share * limits[query]
            if not live:
                continue
            for row in range(live):
                query = rescoring.queries[row]
                bounds[query, cell] = np.inf
                live_terms[row], selection.limits[row] = terms[query], limits[query]
                source, target = codes[query], live_codes[row]
                for word in range(len(source)):
                    target[word] = source[word]
            selection.span[0], selection.span[1], selection.span[2] = (
                starts[cell],
                starts[cell + 1],
                live,
            )
            scan(
                (live_codes[:live], live_terms[:live]),
                points,
                starts[cell],
                starts[cell + 1],
                state,
            )
            rescore(state)
            for row in range(live):
                limits[rescoring.queries[row]] = selection.limits[row]

    return visit
