"""Hamming search on bit planes, for large batches.

The tile loop spends three instructions on each register of bits. This layout needs about one.
Plane b of a panel holds bit b of PANEL points, one point per bit of a register:

    planes[panel, b] = [bit b of point 0, bit b of point 1, ...]

A query adds up only the planes where it has a one, which counts `|p and q|` for all those points
at once. The counts are kept in planes too, one per binary digit, so an addition is a full adder of
two instructions. Counters start at `1 + width - |p|` and planes are added at the twos digit, giving

    agreement = 1 + width - |p| + 2 |p and q| = 1 + width + |q| - distance

exactly. It is compared with the query's limit digit by digit, and read out only on a hit.
Queries go in twos, so that the planes they share are added once.
"""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import helper, inline, kernel
from kernels.runtime.arrays import Array, aligned_zeros, round_up
from kernels.runtime.parallel import run_all, split
from kernels.search import costs
from kernels.search.collectors.collector import Candidates, Collector, offer
from kernels.search.costs import Cost, Request
from kernels.search.rows import Rows
from kernels.search.strategies.strategy import Plan, Problem, Strategy
from kernels.simd import target
from kernels.simd.arithmetic import lane_bits, lowest_bit, sum_of
from kernels.simd.block import Block
from kernels.simd.memory import load, matrix_at, store, zeros
from kernels.simd.packed import add_bits, majority, parity
from kernels.simd.positions import append_positions
from kernels.tiles.microkernels import HAMMING
from kernels.tiles.panels import Queries, Words

_WORDS = target.REGISTER_BYTES // 4
PANEL = 32 * _WORDS
_MOST_WORDS = 256  # so that a panel fits the second-level cache
_BATCH = 32  # planes added between two visits to the higher digits
_FEW_ONES = 0.125  # as a share of the bits; fewer spare little more, since lists are padded
_PER_ENTRY = 4  # plane numbers in each uint64 of a list


@inline
def _transpose(planes: Array, first: int) -> None:
    """In each lane of 32 rows, swap bit c of row r with bit r of row c."""
    like, size, mask = zeros(planes, 1, _WORDS), 16, 0x0000FFFF
    while size:
        for row in range(first, first + 32):
            if not row & size:
                low, high = load(planes, (row, 0), like), load(planes, (row + size, 0), like)
                swap = ((low >> size) ^ high) & mask
                store(planes, (row, 0), low ^ (swap << size))
                store(planes, (row + size, 0), high ^ swap)
        size >>= 1
        mask ^= mask << size


@kernel
def _slice(words: Array, ones: Array, panels: Array) -> None:
    """Each point gets one more word, which becomes its counter's start."""
    last = words.shape[1]
    for panel in range(len(panels)):
        planes, rows = panels[panel], words[panel * PANEL : (panel + 1) * PANEL]
        for word in range(last + 1):
            for point in range(len(rows)):
                value = (
                    rows[point, word]
                    if word < last
                    else 32 * last + 1 - ones[panel * PANEL + point]
                )
                planes[np.uint64(32 * word + point % 32), np.uint64(point // 32)] = value
            _transpose(planes, 32 * word)


@kernel
def _list_planes(words: Array, lists: Array, sizes: Array, scratch: Array) -> None:
    """For each two queries, three lists of planes: shared, the first's own, the second's own."""
    blank = 32 * words.shape[1] + 31  # this plane is all zeros, and pads lists to whole batches
    for pair in range(len(lists)):
        first, second = words[2 * pair], words[min(2 * pair + 1, len(words) - 1)]
        listed, size = lists[pair], 0
        for part in range(3):
            count = 0
            for word in range(len(first)):
                shared = first[word] & second[word]
                bits = shared if part == 0 else shared ^ (first if part == 1 else second)[word]
                count = append_positions(scratch, 0, count, 32 * word, bits, 32)
            scratch[0, count : count + _BATCH] = blank
            own, end = listed[size:], (count + _BATCH - 1) // _BATCH * _BATCH
            for entry in range(end):
                own[entry] = scratch[0, entry]
            size += end
            sizes[pair, part] = size // _PER_ENTRY


@inline
def _one_plane(digits: Any, planes: Array, listed: Array, at: int, offset: int) -> Any:
    # Loads are the bottleneck, so one brings the numbers of several planes.
    plane = listed[np.uint64(at + offset // _PER_ENTRY)] >> np.uint64(offset % _PER_ENTRY * 16)
    return digits, load(planes, np.uint16(plane) * _WORDS, zeros(planes, 1, _WORDS))


def _doubled(add_half: Any, half: int) -> Any:
    """From an adder of `half` planes, one of twice as many with one more digit (Harley-Seal)."""

    @inline
    def add(digits: Any, planes: Array, listed: Array, at: int, offset: int) -> Any:
        lower, top = digits
        lower, a = add_half(lower, planes, listed, at, offset)
        lower, b = add_half(lower, planes, listed, at, offset + half)
        return (lower, parity(top, a, b)), majority(top, a, b)

    return add


_add_batch = _doubled(_doubled(_doubled(_doubled(_doubled(_one_plane, 1), 2), 4), 8), 16)


@inline
def _count(planes: Array, listed: Array, start: Array, sums: Array) -> None:
    """`sums` = `start` + twice the listed planes, digit by digit."""
    like = zeros(planes, 1, _WORDS)
    store(sums, (0, 0), load(start, (0, 0), like))
    for digit in range(6, len(sums)):
        store(sums, (digit, 0), load(start, (digit, 0), like))
    d1, d2, d3 = load(start, (1, 0), like), load(start, (2, 0), like), load(start, (3, 0), like)
    digits = (((((0, d1), d2), d3), load(start, (4, 0), like)), load(start, (5, 0), like))
    for at in range(0, len(listed), _BATCH // _PER_ENTRY):
        digits, carry = _add_batch(digits, planes, listed, at, np.int64(0))
        for digit in range(6, len(sums)):
            before = load(sums, (digit, 0), like)
            store(sums, (digit, 0), before ^ carry)
            carry &= before
    ((((_, d1), d2), d3), d4), d5 = digits
    for digit, value in ((1, d1), (2, d2), (3, d3), (4, d4), (5, d5)):
        store(sums, (digit, 0), value)


@inline
def _how_many(points: Block) -> int:
    return sum_of(add_bits(points - points, points))


@inline
def _leaders(points: Block, sums: Array, k: int) -> Block:
    """The k points of highest agreement, and any that tie with them."""
    sure, undecided = points - points, points
    for digit in range(len(sums) - 1, -1, -1):
        higher = undecided & load(sums, (digit, 0), points)
        enough = -np.int32(_how_many(sure | higher) >= k)
        sure |= higher & ~enough
        undecided = (higher & enough) | ((undecided ^ higher) & ~enough)
    return sure | undecided


@helper
def _read_out(
    hits: Array, sums: Array, quota: int, candidates: Candidates, row: int, first: int, most: int
) -> None:
    points = load(hits, 0, zeros(hits, 1, _WORDS))
    if quota and _how_many(points) > quota + 4:
        points = _leaders(points, sums, quota)
        store(hits, 0, points)
    lanes = lane_bits(points != 0)
    while lanes:
        lane = np.uint64(lowest_bit(lanes))
        lanes &= lanes - 1
        bits = np.int64(np.uint32(hits[lane]))
        while bits:
            bit, agreement = lowest_bit(bits), 0
            bits &= bits - 1
            for digit in range(len(sums)):
                agreement |= ((sums[digit, lane] >> bit) & 1) << digit
            offer(candidates, row, np.float64(most - agreement), first + 32 * np.int64(lane) + bit)


class _Listed(NamedTuple):
    """Queries as lists of planes."""

    lists: Array
    sizes: Array
    ones: Array


@kernel
def _scan(
    queries: _Listed,
    panels: Array,
    first: int,
    stop: int,
    quota: int,
    candidates: Candidates,
    scratch: Array,
) -> None:
    (lists, sizes, ones), hits, shared, sums = queries, scratch[0, 0], scratch[1], scratch[2]
    width, like = panels.shape[1] // _WORDS - 32, zeros(panels, 1, _WORDS)
    for panel in range(first // PANEL, (stop + PANEL - 1) // PANEL):
        planes = panels[panel]
        start = matrix_at(planes, width * _WORDS, 32, _WORDS)
        for row in range(len(ones)):
            listed, ends = lists[row // 2], sizes[row // 2]
            if row % 2 == 0:
                _count(planes, listed[: ends[0]], start, shared)
            _count(planes, listed[ends[row % 2] : ends[row % 2 + 1]], shared, sums)
            most = width + 1 + ones[row]
            # Lanes past the last point have an agreement of 0, and no point has less than 1.
            needed = max(1, most - int(np.floor(min(candidates.lists.limits[row], most))))
            reached = ~like
            for digit in range(len(sums)):
                reached = majority(reached, load(sums, (digit, 0), like), (needed >> digit & 1) - 1)
            if lane_bits(reached != 0):
                store(hits, 0, reached)
                _read_out(hits, sums, quota, candidates, np.uint64(row), panel * PANEL, most)


@dataclass(eq=False)
class BitPlanes(Strategy):
    panels: Array

    name, needs = "bit_planes", f"rows of up to {32 * _MOST_WORDS:,} bits"

    @classmethod
    def supports(cls, request: Request) -> bool:
        return request.dtype == np.int32 and request.width <= _MOST_WORDS

    @classmethod
    def cost(cls, request: Request, ones: float = _FEW_ONES) -> Cost:
        batch, width, hits = request.batch, request.width, request.hits(request.wanted)
        places = round_up(request.point_count, PANEL)
        pairs = (batch + 1 / 3) * places  # a lone query shares nothing
        own = {
            "plane call": 1,
            "plane pair": pairs,
            "plane word": pairs * width * 2 * ones,
            "listed word": batch * width,
            "plane hit": batch * hits,
        }
        reading = costs.reading(request, request.row_bytes * (1 - 0.5 ** min(batch, 8)))
        slicing: costs.Work = {"slicing call": 1, "sliced word": places * (width + 1)}
        return Cost(slicing, own | costs.ranking(request, hits) | reading)

    @classmethod
    def plan(cls, problem: Problem, to_beat: float) -> Plan:
        words = problem.queries.sample(32).values.view(np.uint32)
        ones = max(_FEW_ONES, int(np.bitwise_count(words).sum()) / (32 * words.size + 1))
        build = partial(cls.build, problem.points, problem.request)
        finding = f"up to {ones:.0%} of the queries' bits are ones"
        return Plan(cls, partial(cls.cost, ones=ones), build, finding)

    @classmethod
    def build(cls, points: Rows, request: Request) -> "BitPlanes":
        count, width = points.values.shape
        panels = aligned_zeros((-(-count // PANEL), 32 * (width + 1), _WORDS), np.int32)

        def fill(rows: slice) -> None:
            own = panels[rows.start // PANEL : -(-rows.stop // PANEL)]
            _slice(*Queries.of(Words(points.values[rows]), HAMMING), own)

        run_all(fill, split(count, 3 * width + 10, PANEL))
        return cls(points, request.metric, panels.reshape(len(panels), -1))

    @property
    def pair_cost(self) -> float:
        return self.panels.shape[1] / (_WORDS * PANEL)

    def scan(self, queries: Rows, span: slice, collector: Collector) -> None:
        words, ones = Queries.of(Words(queries.values), HAMMING)
        width, pairs = 32 * words.shape[1], (len(words) + 1) // 2
        room = width + 3 * _BATCH
        lists, sizes = np.empty((pairs, room), np.uint16), np.empty((pairs, 3), np.int64)
        _list_planes(words, lists, sizes, np.empty((1, room), np.uint32))
        listed = _Listed(lists.view(np.uint64), sizes, ones)
        candidates = collector.open_for_final_scores(in_order=True, eager=True)
        scratch = aligned_zeros((3, (2 * width + 2).bit_length(), _WORDS), np.int32)
        for piece in self.pieces(span, len(words), PANEL):
            _scan(listed, self.panels, *piece, collector.quota, candidates, scratch)
