"""Codes as a micro-kernel reads them. Queries stay in rows, and points go in *panels*:

    words[panel, w, lane] = word w of point panel * LANES + lane

One load then brings a word of LANES points. Panels are packed beforehand, or, where rows are their
own codes, *streamed*: packed a few at a time as the loop reaches them, so that no copy is made.
"""

from functools import cache
from typing import Any, NamedTuple

import numpy as np

from kernels.jit import helper, kernel
from kernels.runtime.arrays import Array, aligned_empty, frozen
from kernels.simd.arithmetic import sum_of
from kernels.simd.memory import (
    load,
    load_some,
    load_some_of_rows,
    prefetch_run,
    store,
    zeros,
)
from kernels.simd.packed import flip_bits
from kernels.simd.squares import transposed
from kernels.tiles.microkernels import LANES, MicroKernel

# Rows are handled in blocks of about this size, so that intermediate forms stay in cache.
BLOCK_BYTES = 1 << 18
_RUN_BYTES = 1 << 14  # of panels that stay in the first-level cache together
_ONE_REGISTER = LANES // 2


class Words(NamedTuple):
    """Rows of codes."""

    words: Array
    flips: int = 0  # bits to flip in each word

    @staticmethod
    def of(values: Array, micro_kernel: MicroKernel) -> Words:
        """Rows as they are, in the micro-kernel's words. They are copied only if they must be."""
        if micro_kernel.word_type != np.int32:
            values = values.astype(micro_kernel.word_type, copy=False)
        size = micro_kernel.depth * np.dtype(micro_kernel.word_type).itemsize // values.itemsize
        if missing := -values.shape[1] % size:
            padded = np.zeros((len(values), values.shape[1] + missing), values.dtype)
            padded[:, :-missing] = values
            values = padded
        to_signed = -0x7F7F7F80 if values.dtype == np.uint8 else 0
        return Words(frozen(values.view(micro_kernel.word_type)), to_signed)

    @property
    def pair_cost(self) -> float:
        """Vector instructions per score."""
        return (self.words.shape[1] * self.words.itemsize + 12) / (2 * LANES)


class Queries(NamedTuple):
    words: Array
    terms: Array

    @staticmethod
    def of(codes: Words, micro_kernel: MicroKernel) -> Queries:
        words = frozen(codes.words ^ codes.flips) if codes.flips else codes.words
        terms = np.zeros(len(words), words.dtype)
        if micro_kernel.query_term:
            _term_summer(micro_kernel.query_term)(words, terms)
        return Queries(words, terms)


class Panels(NamedTuple):
    words: Array
    terms: Array  # [panel, lane]
    run: int  # how many panels to take at a time
    source: Words  # the rows to stream; none if `words` holds every panel
    ahead: int = 0  # the panel to prefetch is so many further on; 0 for none

    @staticmethod
    def room_for(source: Words, count: int | None = None) -> Panels:
        """For `count` rows like those of `source`; or else to stream it on one thread."""
        width, dtype = source.words.shape[1], source.words.dtype
        run = max(1, _RUN_BYTES // (LANES * width * dtype.itemsize))
        panels = run if count is None else -(-count // LANES)
        words = aligned_empty((panels, width, LANES), dtype)
        return Panels(words, np.empty((panels, LANES), dtype), run, source, run)

    def in_one_run(self, count: int) -> Panels:
        """So that each tile of queries meets `count` panels before the next tile meets any."""
        is_streamed = len(self.source.words) and count > len(self.words)
        room = Panels.room_for(self.source, count * LANES) if is_streamed else self
        return Panels(room.words, room.terms, count, self.source)


def panels_of(first: int, stop: int) -> Array:
    """The panels that hold these points."""
    return np.arange(first // LANES, -(-stop // LANES))


@cache
def panel_filler(term: Any) -> Any:
    @helper
    def fill(source: Array, flips: int, panel: int, words: Array, terms: Array) -> None:
        """Lanes past the last point repeat it."""
        width, square, total = source.shape[1], zeros(source, 8, 8), zeros(source, 1, LANES)
        for lane in range(0, LANES, 8):
            row = min(panel * LANES + lane, len(source) - 1)
            for word in range(0, width, 8):
                prefetch_run(source, (row + LANES, 8 * word), square)
                block = load_some_of_rows(source, (row, word), width - word, square)
                store(words, (word, lane), transposed(flip_bits(block, flips)))
        if term is not None:
            for word in range(width):
                total = term(total, load(words, (word, 0), total))
        store(terms, 0, total)

    return fill


@cache
def _term_summer(term: Any) -> Any:
    @kernel
    def sum_terms(codes: Array, terms: Array) -> None:
        for row in range(len(codes)):
            total = zeros(codes, 1, _ONE_REGISTER)
            for word in range(0, codes.shape[1], _ONE_REGISTER):
                total = term(total, load_some(codes, (row, word), codes.shape[1] - word, total))
            terms[row] = sum_of(total)

    return sum_terms
