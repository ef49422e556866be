"""The GPU kernels. As on the CPU, a score is `term(query) + term(point) - 2 * dot`."""

from functools import cache
from typing import Any

import numpy as np
from numba import cuda

from kernels.search.strategies.cuda import layout
from kernels.search.strategies.cuda.layout import CHUNK_WORDS, TILE
from kernels.search.strategies.cuda.mma import (
    GROUPS,
    hit_bits,
    load_groups,
    multiply_bits,
    multiply_bytes,
    no_sums,
    plus,
)

NO_KEY = 2**63 - 1
WARPS = 4  # per block, as 2 x 2 squares of _SIDE queries by _SIDE points
_SIDE = 8 * GROUPS
_COLUMNS = 2 * GROUPS  # the points that one lane scores
_ALL_LANES = 0xFFFFFFFF
_EXACT_CHUNKS = 512  # byte products of this many chunks cannot overflow an int32

_word_of = cuda.jit(device=True)(layout.word_of)


@cuda.jit
def pack(rows: Any, kind: int, stride: int, packed: Any, terms: Any, trouble: Any) -> None:
    """One warp per row. Padding rows become zeros."""
    place, lane = cuda.grid(1) // 32, cuda.laneid
    source, total = rows[place * stride % len(rows)], 0
    for word in range(lane, packed.shape[1] * CHUNK_WORDS, 32):
        value, term = _word_of(source, word, kind) if place < len(rows) else (0, 0)
        packed[place // 8, word // 16, place % 8 * 4 + word % 16 // 4, word % 4] = value
        total += term
    for step in (16, 8, 4, 2, 1):
        total += cuda.shfl_xor_sync(_ALL_LANES, total, step)
    terms[place] = total
    if total < 0:
        trouble[0] = 1


@cache
def filter_kernel(bits: bool, wide: bool) -> Any:
    """Append every key below its query's limit. Wide rows need int64 sums."""
    multiply_add = multiply_bits if bits else multiply_bytes
    integer = np.int64 if wide else np.int32
    most = int(np.iinfo(integer).max)

    @cuda.jit
    def append_better(
        queries: Any,
        query_terms: Any,
        points: Any,
        point_terms: Any,
        span: Any,
        lists: Any,
        counts: Any,
        limits: Any,
    ) -> None:
        first, total, stride, shift = span
        lane, warp, chunks = cuda.laneid, cuda.threadIdx.x // 32, queries.shape[1]
        # Blocks that run together differ in their queries, so points are read from memory once.
        query_tiles = len(query_terms) // TILE
        top = cuda.blockIdx.x % query_tiles * TILE + warp // 2 * _SIDE
        left = first + cuda.blockIdx.x // query_tiles * TILE + warp % 2 * _SIDE
        dots = no_sums(integer)
        for begin in range(0, chunks if wide else 1, _EXACT_CHUNKS):
            sums = no_sums(np.int32)
            for chunk in range(begin, min(chunks, begin + _EXACT_CHUNKS) if wide else chunks):
                own = load_groups(queries, (top // 8 * chunks + chunk) * 32 + lane, 32 * chunks)
                other = load_groups(points, (left // 8 * chunks + chunk) * 32 + lane, 32 * chunks)
                sums = multiply_add(sums, own, other)
            dots = plus(dots, sums)
        top, left = top + lane // 4, left + lane % 4 * 2
        terms, reaches = cuda.local.array(_COLUMNS, integer), cuda.local.array(GROUPS, integer)
        for column in range(_COLUMNS):
            terms[column] = point_terms[np.uint64(left + column // 2 * 8 + column % 2)]
        for row in range(GROUPS):
            query = np.uint64(min(top + 8 * row, len(limits) - 1))
            reaches[row] = min(most, (limits[query] >> shift) - query_terms[query])
        # Lanes take their hits side by side, wherever those are in the tile.
        low, high = hit_bits(dots, terms, reaches)
        while low | high:
            if low:
                entry, low = np.int64(cuda.ffs(low)) - 1, low & (low - np.uint64(1))
            else:
                entry, high = np.int64(cuda.ffs(high)) + 63, high & (high - np.uint64(1))
            query, place = top + entry // _COLUMNS * 8, left + entry % _COLUMNS // 2 * 8 + entry % 2
            if query < len(limits) and place < total:
                score = query_terms[query] + point_terms[place] - 2 * dots[entry]
                key = score << shift | place * stride % total
                if key < limits[query]:
                    slot = cuda.atomic.add(counts, query, 1)
                    if slot < lists.shape[1]:
                        lists[query, slot] = key

    return append_better


@cuda.jit
def start(counts: Any, limits: Any) -> None:
    query = cuda.grid(1)
    if query < len(limits):
        counts[query], limits[query] = 0, NO_KEY


@cuda.jit
def merge(lists: Any, counts: Any, limits: Any, best: Any, trouble: Any) -> None:
    """One warp per query cuts its list back to the k smallest keys, which are all different."""
    query, lane, k = cuda.grid(1) // 32, cuda.laneid, best.shape[1]
    if query >= len(limits):
        return
    count, last = min(counts[query], lists.shape[1]), -1
    if count < counts[query]:
        trouble[1] = 1
    for rank in range(k):
        least = NO_KEY
        for slot in range(lane, count, 32):
            key = lists[query, slot]
            least = key if last < key < least else least
        for step in (16, 8, 4, 2, 1):
            least = min(least, cuda.shfl_xor_sync(_ALL_LANES, least, step))
        best[query, rank] = last = least
    cuda.syncwarp()
    for rank in range(lane, k, 32):
        lists[query, rank] = best[query, rank]
    counts[query], limits[query] = k, last
