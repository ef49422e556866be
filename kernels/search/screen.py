"""A screen: the codes of all points, packed for the tile loop."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from kernels.arrays import Array, aligned_zeros, frozen
from kernels.jit import inline
from kernels.parallel import run_all, split
from kernels.search.codes import BLOCK_BYTES, Coder, lossless_words
from kernels.search.metrics import Rows
from kernels.search.tile import LANES, ROWS, Step, interleave, terms_of, tile_loop
from kernels.simd.arithmetic import convert
from kernels.simd.block import Block
from kernels.simd.memory import store_some


@inline
def _keep(out: Array, scores: Block, query: int, point: int) -> None:
    store_some(out, (query, point), out.shape[1] - point, convert(scores, out))


@dataclass(frozen=True)
class Screen:
    step: Step
    panels: Array
    terms: Array
    count: int
    coder: Coder | None = None  # None if scores are exact
    error: float = 0.0  # the largest rounding error of any point's code
    cells: Any = None  # the `Cells` that the points are sorted into, if they are

    def words(self) -> Array:
        """The codes, row by row again."""
        by_row = np.ascontiguousarray(self.panels.transpose(0, 2, 1))
        return by_row.reshape(-1, self.panels.shape[1])[: self.count]

    @property
    def pair_cost(self) -> float:
        """Vector instructions per score."""
        return (self.panels[0].nbytes / LANES + 12) / (2 * LANES)

    def query_side(self, words: Array) -> tuple[Array, Array]:
        words = frozen(words)
        return words, terms_of(words, self.step.query_term)

    def scores(self, words: Array, dtype: DTypeLike) -> Array:
        """The score of every row of codes against every point."""
        out = np.empty((len(words), self.count), dtype)
        scan, points = tile_loop(self.step, _keep), (self.panels, self.terms)

        def fill(rows: slice) -> None:
            scan(self.query_side(words[rows]), points, 0, self.count, out[rows])

        most = max(48, 2**18 // self.count)
        run_all(fill, split(len(words), self.count * (self.pair_cost + 0.5), ROWS, most))
        return out


def _lossless(rows: Rows) -> Array:
    return lossless_words(rows.values)


def pack(points: Rows, step: Step, words_of: Callable[[Rows], Array] = _lossless) -> Screen:
    """A screen of `words_of(points)`, which is called on a few rows at a time."""
    count, width = points.values.shape
    example = words_of(points.part(slice(0)))
    panels = aligned_zeros((-(-count // LANES), example.shape[1], LANES), example.dtype)
    terms = np.zeros(len(panels) * LANES, example.dtype)

    def pack_rows(rows: slice) -> None:
        words = frozen(words_of(points.part(rows)))
        interleave(words, panels[rows.start // LANES : -(-rows.stop // LANES)])
        terms[rows] = terms_of(words, step.point_term)

    run_all(pack_rows, split(count, 2 * width + 20, LANES, most=max(1, BLOCK_BYTES // width)))
    return Screen(step, panels, terms, count)


def pack_lossy(points: Rows, coder: Coder) -> Screen:
    errors = []

    def words_of(rows: Rows) -> Array:
        codes = coder.encode(rows)
        errors.append(float(codes.errors.max(initial=0)))
        return codes.words

    screen = pack(points, coder.step, words_of)
    return replace(screen, coder=coder, error=max(errors))
