"""The one cost model: a strategy counts its *work*, and each unit of work has a price.

`python -m benchmarks.planner fit` measures the prices, in nanoseconds of one thread, and writes
`prices.json`. They only rank strategies, so they need not be this machine's.
"""

import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from kernels.runtime.arrays import round_up
from kernels.runtime.parallel import thread_count
from kernels.search.data import sums_in_int32
from kernels.search.metrics import Metric
from kernels.search.rows import NARROW
from kernels.simd import target
from kernels.tiles.microkernels import LANES, MicroKernel

PRICE_FILE = Path(__file__).with_name("prices.json")
TARGET = "avx512" if target.AVX512 else "avx2"  # other CPUs are most like the second


def prices_for(table: str, counts_bits: bool, multiplies_bytes: bool) -> dict[str, float]:
    """The AVX-512 table is of a CPU with both instructions, and the other of one with neither.

    A CPU that differs from its table in one takes the other's price, relative to a float32 word.
    """
    tables = json.loads(PRICE_FILE.read_text())
    own, (other,) = tables.pop(table), tables.values()
    scale = own["float32 word"] / other["float32 word"]
    has = {"bit word": counts_bits, "sifted bit word": counts_bits}
    has["byte product word"] = multiplies_bytes
    return own | {unit: scale * other[unit] for unit in has if has[unit] != (table == "avx512")}


PRICES = prices_for(TARGET, target.WORD_POPCOUNT, target.VNNI or target.ARM_DOT)

MOST_QUERIES = 504  # that pass over the points together
_WORTH_A_THREAD = 300_000  # nanoseconds
_CACHE_BYTES = 16 << 20
_TYPICAL_ANSWER = 16  # points within a radius

type Work = dict[str, float]


class Request(NamedTuple):
    """The shape of a search. Counts are rounded up, so that like searches share their plans."""

    batch: int
    point_count: int
    width: int
    dtype: np.dtype
    metric: Metric
    k: int  # 0 for a radius
    threads: int

    @staticmethod
    def of(batch: int, points: np.ndarray, metric: Metric, k: int) -> Request:
        count, width = points.shape
        return Request(
            _rounded(batch), _rounded(count), width, points.dtype, metric, k, thread_count()
        )

    def like(self, batch: int, k: int, count: int = 0) -> Request:
        count = _rounded(count or self.point_count)
        return Request(
            _rounded(batch), count, self.width, self.dtype, self.metric, k, thread_count()
        )

    @property
    def integers(self) -> bool:
        """Whether an integer micro-kernel gives final scores."""
        return sums_in_int32(self.dtype, self.width) and self.metric.is_of_gaps

    @property
    def narrow(self) -> bool:
        """Whether the float64 micro-kernel does."""
        return self.metric.float64_kernel is not None and self.width <= NARROW

    @property
    def wanted(self) -> int:
        return min(self.k or _TYPICAL_ANSWER, self.point_count)

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize

    @property
    def passes(self) -> int:
        return -(-self.batch // MOST_QUERIES)

    def hits(self, early: float, among: float = math.inf) -> float:
        """How many points in random order pass a limit that follows the best `early` so far."""
        among = min(self.point_count, among)
        early = min(among, early)
        return early * (1 + math.log(among / early))


def _rounded(count: int) -> int:
    return (count or 1) if count < 32 else round_up(count, 1 << count.bit_length() - 5)


class Cost(NamedTuple):
    building: Work  # once for the points
    scanning: Work  # for each batch

    @property
    def seconds(self) -> float:
        return seconds(self.building) + seconds(self.scanning)


def is_serial(unit: str) -> bool:
    """Python's share, and the fitting of codes, run on one thread."""
    return unit.endswith("call") or unit.startswith("trial")


def speed_up(nanoseconds: float) -> float:
    """Of work that threads can share. The first of it is done before the others join in."""
    alone = min(1.0, _WORTH_A_THREAD / (nanoseconds + 1))
    return 1 / (alone + (1 - alone) / thread_count())


_SERIAL = frozenset(filter(is_serial, PRICES))


def seconds(work: Work) -> float:
    serial = shared = 0.0
    for unit, count in work.items():
        if unit in _SERIAL:
            serial += PRICES[unit] * count
        else:
            shared += PRICES[unit] * count
    return 1e-9 * (serial + shared / speed_up(shared))


def total(*parts: Work) -> Work:
    summed: Work = {}
    for work in parts:
        for unit, count in work.items():
            summed[unit] = summed.get(unit, 0) + count
    return summed


def checking(request: Request) -> Work:
    needs_check = request.dtype.kind == "f" and not request.metric.unit_rows
    return {"checked byte": needs_check * request.point_count * request.row_bytes}


def reading(request: Request, row_bytes: float) -> Work:
    """Each pass reads all rows, from memory if they do not stay in cache."""
    size = request.point_count * row_bytes
    return {"distant byte" if size > _CACHE_BYTES else "cached byte": size * request.passes}


def tiling(request: Request, micro_kernel: MicroKernel, words: float, share: float = 1) -> Work:
    """The tile loop over a `share` of all pairs. A tile of few queries costs as a full one does."""
    rows = 2 if request.batch == 1 else round_up(request.batch, micro_kernel.rows)
    pairs = rows * round_up(request.point_count, LANES) * share
    return {
        f"{micro_kernel.name} word": pairs * words,
        "tiled pair": pairs * np.dtype(micro_kernel.word_type).itemsize / 4,
        **reading(request, words * np.dtype(micro_kernel.word_type).itemsize),
    }


def packing(rows: float, words: float) -> Work:
    """Into panels; a word of float64 counts twice."""
    return {"packed row": rows, "packed word": rows * words}


def ranking(request: Request, hits: float) -> Work:
    """Keeping the best of `hits` candidates for each query."""
    batch, k = request.batch, request.wanted
    return {"query": batch, "hit": batch * hits, "sorting step": batch * k * math.log2(k + 1)}


def rescoring(request: Request, rows: float) -> Work:
    """Of so many rows for each query."""
    pairs = request.batch * min(rows, request.point_count)
    is_distant = request.point_count * request.row_bytes > _CACHE_BYTES
    entry = "rescored byte" if request.dtype.itemsize == 1 else "rescored entry"
    return {
        "rescored row": pairs,
        entry: pairs * request.width * (1 + request.metric.unit_rows / 2),
        "distant row": pairs * is_distant * (1 + request.row_bytes / 1024),
    }
