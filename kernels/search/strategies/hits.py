"""The tile loop's sink for searching: a score within its query's limit is a *hit*, and is offered.

Whole tiles are compared in registers, so this runs only on a hit, which seeds have made rare.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline
from kernels.runtime.arrays import INT32_MAX, Array
from kernels.search.collectors.collector import IN_ORDER, Candidates, offer_lanes
from kernels.simd.arithmetic import lane_bits, lowest_bit
from kernels.simd.memory import load, matrix_from, zeros
from kernels.tiles.microkernels import LANES


class Hits(NamedTuple):
    candidates: Candidates
    places: int  # in the panels, whose last lanes overhang them
    queries: Array = IN_ORDER  # if given, the query of each row of codes
    rows: Array = IN_ORDER  # if given, the row at each place, or -1 for none


@inline
def as_score(like: Array, limit: float) -> Any:
    """In the dtype of `like`. A float32 may round down, by less than the margin of its `Bound`."""
    is_whole = isinstance(like[0], np.int32)
    return like.dtype.type(np.floor(min(limit, INT32_MAX)) if is_whole else limit)


@inline
def offer_hits(state: Any, address: int, rows: int, first_row: int, panel: int, visit: int) -> None:
    (limits, hits), first = state, panel * LANES
    tile, exact_limits = matrix_from(address, limits, 64, LANES), hits.candidates.lists.limits
    real = (1 << min(LANES, hits.places - first)) - 1
    while rows:
        row = np.uint64(lowest_bit(rows))
        rows &= rows - 1
        own = np.uint64(first_row) + row
        query = np.uint64(hits.queries[own]) if len(hits.queries) else own
        if visit == 0:
            limits[own] = as_score(limits, exact_limits[query])
        lanes = lane_bits(~(load(tile, (row, 0), zeros(tile, 1, LANES)) > limits[own]))
        offer_lanes(hits.candidates, query, tile[row], lanes & real, first, hits.rows)
        limits[own] = as_score(limits, exact_limits[query])
