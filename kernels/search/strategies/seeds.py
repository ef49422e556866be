"""Starting from low limits, by a first pass of the tile loop over a sample of the panels.

Visits take turns among some *groups*, and each lane of each group keeps its lowest score. Those are
different rows, so the k-th best of them is no better than the k-th best of all. To stay in 32 bits,
a score is kept as a float32 whose lowest bits say which turn and lane it came from.
"""

from typing import Any, NamedTuple

import numpy as np

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array
from kernels.runtime.callbacks import call
from kernels.search.collectors.collector import IN_ORDER, SEED, Candidates, offer
from kernels.search.selection.shortlist import Seeding, fold_minima
from kernels.simd.arithmetic import convert, count_bits, minimum, reinterpret
from kernels.simd.memory import load, matrix_from, store, zeros
from kernels.tiles.loop import Sink, tile_loop
from kernels.tiles.microkernels import LANES, MicroKernel
from kernels.tiles.panels import Panels, Queries

_LANE_NUMBERS = np.arange(LANES, dtype=np.int32)
_HIT_COST = 80  # in vector instructions
_FEW_PAIRS = 1 << 14  # even if each is a hit, they cost about as much as the Python here
_HIGHEST = 1e38  # with any label it is still a finite float32


class _Minima(NamedTuple):
    keys: Array  # [query, group * LANES + lane]
    groups: int
    label_mask: int


@inline
def _in_order(bits: Any) -> Any:
    """Between a float32's bits and an integer that sorts as it does, either way."""
    return bits ^ (bits >> 31 & 0x7FFFFFFF)


@inline
def _keep_minima(state: Any, address: int, rows: int, first: int, panel: int, visit: int) -> None:
    limits, (keys, groups, label_mask) = state
    tile, like = matrix_from(address, limits, count_bits(rows), LANES), zeros(keys, 1, LANES)
    turn, group = divmod(np.uint32(visit), np.uint32(groups))
    labels = load(_LANE_NUMBERS, 0, like) + turn * LANES
    for row in range(len(tile)):
        rough = minimum(convert(load(tile, (row, 0), like), np.float32), _HIGHEST)
        own, at = _in_order(reinterpret(rough)) & ~label_mask | labels, (first + row, group * LANES)
        store(keys, at, minimum(own, load(keys, at, like)) if turn else own)


@kernel
def _offer_minima(
    minima: _Minima, visits: Array, rows: Array, k: int, candidates: Candidates
) -> None:
    keys, groups, label_mask = minima
    for query in range(np.uint64(len(keys))):
        # Only a lone group is ever folded, so a slot still tells its group.
        for slot in range(fold_minima(keys[query], groups * LANES, k)):
            turn, lane = divmod(np.uint32(keys[query, slot] & label_mask), np.uint32(LANES))
            above = np.int32(_in_order((keys[query, slot] | label_mask) + 1)).view(np.float32)
            place = visits[turn * groups + slot // LANES] * LANES + lane
            row = rows[place] if len(rows) else place
            offer(candidates, query, np.float64(above) if above < _HIGHEST / 2 else np.inf, row)
        call(candidates.drain, (query, SEED))


def seed(
    queries: Queries,
    points: Panels,
    micro_kernel: MicroKernel,
    span: slice,
    k: int,
    candidates: Candidates,
    rows: Array = IN_ORDER,
) -> None:
    """Nothing is done if the search is too short to repay it. `rows` is as in `Hits`."""
    count = span.stop - span.start
    if count <= candidates.lists.room or count * len(queries.words) < _FEW_PAIRS:
        return
    seeding = Seeding.of(count, k, LANES, _HIT_COST / points.source.pair_cost)
    if not seeding.each:
        return
    keys = np.empty((len(queries.words), seeding.groups * LANES), np.int32)
    minima = _Minima(keys, seeding.groups, (1 << (seeding.each * LANES - 1).bit_length()) - 1)
    visits = span.start // LANES + seeding.runs()
    sink = Sink.of(_keep_minima, minima, queries, micro_kernel)
    tile_loop(micro_kernel)(queries, points, visits, sink)
    _offer_minima(minima, visits, rows, k, candidates)
