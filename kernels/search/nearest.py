"""Sharing a search among threads."""

from typing import Any

import numpy as np

from kernels.runtime.arrays import Array
from kernels.runtime.parallel import LONGEST_TASK, WORTH_A_THREAD, run_all, split
from kernels.search.metrics import Rows
from kernels.search.panels import BLOCK_BYTES, LANES
from kernels.search.planes import PANEL
from kernels.search.screen import Screen
from kernels.search.shortlist import merged
from kernels.search.tile import ROWS

_FEW_QUERIES = 48  # below this, threads share the points rather than the queries
_MOST_QUERIES = 504
_MOST_RESULTS = 1 << 17  # that one task holds and sorts


def _query_blocks(count: int, screen: Screen, k: int) -> list[slice]:
    """Blocks whose codes and lists stay in cache, unless Python would then take too long."""
    in_cache = int(BLOCK_BYTES / (2 * LANES * screen.pair_cost + 16 * k))
    most = min(_MOST_QUERIES, max(_FEW_QUERIES, in_cache))
    query_cost = min(screen.pair_cost * screen.places + 100 * (k + 1), LONGEST_TASK / most)
    most = min(max(most, int(4 * WORTH_A_THREAD / query_cost)), screen.longest_block)
    return split(count, query_cost, ROWS, min(most, 1 + _MOST_RESULTS // k))


def _sharing_queries(queries: Rows, screen: Screen, k: int) -> tuple[Array, Array]:
    count, places = len(queries.values), screen.places
    scores, indices = np.empty((count, k)), np.empty((count, k), np.int64)
    asked, order = screen.arrange(queries)

    def search(block: slice) -> None:
        rows: Any = block if order is None else order[block]
        scores[rows], indices[rows] = screen.search(asked.part(rows), slice(0, places), k)

    run_all(search, _query_blocks(count, screen, k))
    return scores, indices


def _sharing_points(queries: Rows, screen: Screen, k: int) -> tuple[Array, Array]:
    asked = screen.arrange(queries)[0]
    spans = split(screen.places, screen.pair_cost * (len(queries.values) + 3), PANEL)
    found = run_all(lambda span: screen.search(asked, span, min(k, span.stop - span.start)), spans)
    return merged(found, k)


def nearest(queries: Rows, screen: Screen, k: int) -> tuple[Array, Array]:
    """The scores and indices of each query's k nearest."""
    count = len(queries.values)
    if not count:
        return np.empty((0, k)), np.empty((0, k), np.int64)
    few = count < _FEW_QUERIES and count * k < _MOST_RESULTS and screen.divisible
    return (_sharing_points if few else _sharing_queries)(queries, screen, k)
