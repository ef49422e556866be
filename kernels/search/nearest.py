"""Sharing a search among threads, and running each share on the planned screen."""

import zlib
from typing import Any

import numpy as np

from kernels.arrays import Array, round_up
from kernels.parallel import LONGEST_TASK, WORTH_A_THREAD, run_all, split
from kernels.search.cells import cell_loop
from kernels.search.codes import BLOCK_BYTES, Codes, lossless_words
from kernels.search.heap import empty_heaps, sort_heaps, top_k
from kernels.search.metrics import Metric, Rows
from kernels.search.planes import PANEL, Planes
from kernels.search.rows import capped_distance
from kernels.search.screen import Screen
from kernels.search.select import (
    Rescoring,
    collect_exact,
    new_queue,
    new_selection,
    rescorer,
    row_loop,
)
from kernels.search.tile import LANES, ROWS, tile_loop

_FEW_QUERIES = 48  # below this, threads share the points rather than the queries
_MOST_QUERIES = 504
_MOST_RESULTS = 1 << 19  # that one task sorts, which Ctrl-C waits for
_NO_ORDER = np.empty(0, np.int64)
# Cells are visited in rounds: the query's own, those well within its limit, then the rest.
_ROUNDS = (0.0, 0.2, 1.0)


def _pieces(span: slice, cost: int, multiple: int = PANEL, count: int = 1) -> list[tuple[int, int]]:
    """`span` in `count` pieces, or more if Ctrl-C would wait too long for items of this cost."""
    size = min(40 * LONGEST_TASK // cost, (span.stop - span.start) // count)
    size = round_up(max(1, size), multiple)
    return [(first, min(first + size, span.stop)) for first in range(span.start, span.stop, size)]


def _worst_cost(queries: Rows, k: int) -> int:
    """Of one point, if every query has to rescore it and put it in a deep heap."""
    return len(queries.values) * (queries.values.shape[1] + 64 + min(k // 4, 4000))


def _by_rows(queries: Rows, points: Rows, metric: Metric, span: slice, k: int) -> Any:
    heaps = empty_heaps(len(queries.values), k)
    scan = row_loop(capped_distance(metric, queries, points))
    for piece in _pieces(span, _worst_cost(queries, k)):
        scan(queries, points, *piece, heaps)
    return heaps


def _by_lossless_codes(queries: Rows, screen: Screen, span: slice, k: int) -> Any:
    selection = new_selection(len(queries.values), k, span, np.int32)
    scan, side = (
        tile_loop(screen.step, collect_exact),
        screen.query_side(lossless_words(queries.values)),
    )
    for piece in _pieces(span, _worst_cost(queries, k)):
        scan(side, (screen.panels, screen.terms), *piece, (selection,))
    return selection[:2]


def _by_lossy_codes(
    queries: Rows, codes: Codes, points: Rows, screen: Screen, span: slice, k: int
) -> Any:
    assert screen.coder is not None
    count, metric, cells = len(codes.words), screen.coder.metric, screen.cells
    selection = new_selection(count, k, span, codes.words.dtype)
    order, bound = cells.order if cells else _NO_ORDER, screen.coder.bound(codes, screen.error)
    queue = new_queue(codes.words.dtype)
    state = (
        selection,
        Rescoring(queries, points, np.arange(count), order, *bound, metric.power, *queue),
    )
    collect, rescore = rescorer(capped_distance(metric, queries, points))
    sides = screen.query_side(codes.words), (screen.panels, screen.terms)
    if cells is None:
        # In scattered order, so that sorted points do not improve on the best at every step.
        pieces = _pieces(span, _worst_cost(queries, k), count=16 if count >= _FEW_QUERIES else 1)
        for piece in sorted(pieces, key=lambda piece: zlib.crc32(b"%d" % piece[0])):
            tile_loop(screen.step, collect)(*sides, *piece, state)
        rescore(state)
        return selection[:2]
    bounds, limits = cells.bounds(codes.words), selection.limits.copy()
    scratch = np.empty_like(codes.words), np.empty(count, np.int32)
    cell_cost = _worst_cost(queries, k) * screen.count // cells.centres.count
    pieces = _pieces(slice(0, cells.centres.count), cell_cost, multiple=1)
    for share in _ROUNDS:
        for piece in pieces:
            cell_loop(collect, rescore)(
                *sides, *piece, state, (cells.starts, bounds, share, limits, scratch)
            )
    return selection[:2]


def nearest(
    queries: Rows, points: Any, metric: Metric, screen: Screen | Planes | None, k: int
) -> tuple[Array, Array]:
    """The scores and indices of each query's k nearest. A lossless screen needs no `points`."""
    count = len(queries.values)
    if not count:
        return empty_heaps(0, k)
    total = screen.count if screen else len(points.values)
    pair_cost = screen.pair_cost if screen else 12 + points.values[0].nbytes / 8
    coder, cells = (screen.coder, screen.cells) if screen else (None, None)
    blocks: list[Any]
    if count < _FEW_QUERIES and count * k < _MOST_RESULTS and not cells:
        blocks, spans = [slice(0, count)], split(total, pair_cost * (count + 1), PANEL)
    else:
        most = int(BLOCK_BYTES / (2 * LANES * pair_cost + 16 * k))
        most = min(_MOST_QUERIES, max(_FEW_QUERIES, most))
        query_cost = min(pair_cost * total + 500 * k, LONGEST_TASK / most)
        most = max(
            most, int(8 * WORTH_A_THREAD / query_cost)
        )  # or Python would take most of the time
        blocks, spans = (
            split(count, query_cost, ROWS, min(most, 1 + _MOST_RESULTS // k)),
            [slice(0, total)],
        )
    all_codes = None
    if coder and cells and count >= _FEW_QUERIES:  # neighbouring queries visit the same cells
        all_codes = coder.encode_all(queries)
        by_home = np.argsort(cells.homes(all_codes.words), kind="stable")
        blocks = [by_home[rows] for rows in blocks]
    scores = np.empty((count, len(spans), k))
    indices = np.empty(scores.shape, np.int64)

    def search(task: tuple[Any, int]) -> None:
        rows, part = task
        asked, span = queries.part(rows), spans[part]
        if screen is None:
            heaps = _by_rows(asked, points, metric, span, k)
        elif isinstance(screen, Planes):
            heaps = screen.search(asked.values, _pieces(span, _worst_cost(asked, k)), k)
        elif coder is None:
            heaps = _by_lossless_codes(asked, screen, span, k)
        else:
            codes = all_codes.part(rows) if all_codes else coder.encode(asked)
            heaps = _by_lossy_codes(asked, codes, points, screen, span, k)
        sort_heaps(*heaps)
        scores[rows, part], indices[rows, part] = heaps

    run_all(search, [(rows, part) for rows in blocks for part in range(len(spans))])
    if len(spans) == 1:
        return scores[:, 0], indices[:, 0]
    # Spans are in index order, so ties by column are ties by index.
    merged, columns = top_k(scores.reshape(count, -1), k)
    return merged, indices.reshape(count, -1)[np.arange(count)[:, None], columns]
