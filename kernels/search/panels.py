"""The points' codes in the layout of the tile loop:

    words[panel, w, lane] = word w of point panel * LANES + lane

One load then brings a word of LANES points. Panels are packed beforehand, or, where rows are their
own codes, *streamed*: packed a few at a time as the loop reaches them, so that no copy is made.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import helper, kernel
from kernels.runtime.arrays import CACHE_LINE, Array, aligned_empty, frozen
from kernels.runtime.parallel import run_all, split
from kernels.search.steps import Step
from kernels.simd import target
from kernels.simd.arithmetic import sum_of
from kernels.simd.memory import load, load_some, load_some_of_rows, prefetch, store, zeros
from kernels.simd.packed import flip_bits
from kernels.simd.squares import transposed

_ONE_REGISTER = target.REGISTER_BYTES // 4
LANES = 2 * _ONE_REGISTER
# Rows are handled in blocks of about this size, so that intermediate forms stay in cache.
BLOCK_BYTES = 1 << 18
_RUN_BYTES = 1 << 14  # of panels that stay in the first-level cache together


class Panels(NamedTuple):
    words: Array
    terms: Array  # [panel, lane]
    run: int  # how many panels to take at a time
    source: Array  # the rows to stream; empty if `words` holds every panel
    flips: int  # bits to flip in each word of the source


def pair_cost(codes: Array) -> float:
    """Vector instructions per score, for rows like these."""
    return (codes.shape[1] * codes.itemsize + 12) / (2 * LANES)


def _room_for(source: Array, flips: int = 0, count: int | None = None) -> Panels:
    run = max(1, _RUN_BYTES // (LANES * source.shape[1] * source.itemsize))
    shape = run if count is None else -(-count // LANES), source.shape[1], LANES
    words, terms = aligned_empty(shape, source.dtype), aligned_empty(shape[::2], source.dtype)
    return Panels(words, terms, run, frozen(source), flips)


def streamed(source: Array, flips: int = 0) -> Panels:
    """Panels for one thread's use."""
    return _room_for(source, flips)


@cache
def panel_filler(term: Any) -> Any:
    @helper
    def fill(points: Panels, slot: int, panel: int) -> None:
        """Pack a panel of the source into `slot`. Lanes past the last point repeat it."""
        source, words, width = points.source, points.words[slot], points.source.shape[1]
        square, total = zeros(source, 8, 8), zeros(source, 1, LANES)
        for lane in range(0, LANES, 8):
            row = min(panel * LANES + lane, len(source) - 1)
            for word in range(0, width, 8):
                for line in range(8 * 8 * source.itemsize // CACHE_LINE):
                    prefetch(source, (row + LANES, 8 * word + line * CACHE_LINE // source.itemsize))
                block = load_some_of_rows(source, (row, word), width - word, square)
                store(words, (word, lane), transposed(flip_bits(block, points.flips)))
        if term is not None:
            for word in range(width):
                total = term(total, load(words, (word, 0), total))
        store(points.terms, (slot, 0), total)

    return fill


@cache
def _packer(term: Any) -> Any:
    fill = panel_filler(term)

    @kernel
    def fill_all(points: Panels, first: int) -> None:
        for panel in range((len(points.source) + LANES - 1) // LANES):
            fill(points, first + panel, panel)

    return fill_all


def packed(count: int, step: Step, words_of: Callable[[slice], Array], cost: float) -> Panels:
    """Panels of `count` rows. `words_of` makes a few rows' codes at a time, at `cost` a row."""
    panels = _room_for(words_of(slice(0)), count=count)

    def pack(rows: slice) -> None:
        part = panels._replace(source=frozen(words_of(rows)))
        _packer(step.point_term)(part, rows.start // LANES)

    run_all(pack, split(count, cost + 20, LANES, most=max(1, int(BLOCK_BYTES / cost))))
    return panels


@cache
def _term_kernel(term: Any) -> Any:
    @kernel
    def sum_terms(codes: Array, terms: Array) -> None:
        for row in range(len(codes)):
            total = zeros(codes, 1, _ONE_REGISTER)
            for word in range(0, codes.shape[1], _ONE_REGISTER):
                total = term(total, load_some(codes, (row, word), codes.shape[1] - word, total))
            terms[row] = sum_of(total)

    return sum_terms


def with_terms(codes: Array, term: Any) -> tuple[Array, Array]:
    """Rows of codes as the tile loop takes its queries."""
    codes, terms = frozen(codes), np.zeros(len(codes), codes.dtype)
    if term:
        _term_kernel(term)(codes, terms)
    return codes, terms
