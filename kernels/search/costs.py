"""Rough counts of the CPU cycles that each screen needs. The factors are fitted to timings."""

import math

import numpy as np

from kernels.runtime.arrays import Array, round_up
from kernels.search.lossy import room_for_hits
from kernels.search.panels import LANES
from kernels.search.planes import PANEL
from kernels.search.tree import LEAF, leaves_visited
from kernels.simd import target

_WORD = 1 / 13 if target.AVX512 else 1 / 5  # one word of one pair in the tile loop
_CALLS = 100_000  # the Python around a few kernels
_CACHE_BYTES = 16 << 20


class Costs:
    def __init__(self, batch: int, points: Array, k: int, integers: bool, unit_rows: bool) -> None:
        self.batch, self.k, (self.count, self.width) = batch, k, points.shape
        self.row_bytes, self.bits = self.width * points.itemsize, points.dtype == np.int32
        self.exact = 15 + 25 * unit_rows + self.width * (0.15 if integers else 0.4)
        self.checking = 0 if integers or unit_rows else self.count * self.row_bytes / 16
        self.coding = 40 + self.width * (1.1 if points.itemsize < 8 and not unit_rows else 1.8)
        # In words of the tile loop: bits take three instructions, and float64 six.
        self.final_words = self.width * (1.5 if self.bits else 0.25 if integers else 3.8)

    def _hits(self, early: int) -> float:
        """How many points pass a limit that follows the best `early` of them."""
        early = min(self.count, early)
        return early * (1 + math.log(self.count / early))

    def _scan(self, words: float, share: float = 1) -> float:
        pairs = self.batch * round_up(self.count, LANES) * share
        return (
            self.checking
            + (self.count + self.batch) * (words / 2 + 5)
            + pairs * (words + 3) * _WORD
        )

    def _choosing(self) -> float:
        return _CALLS + self.batch * (50 + 50 * self._hits(self.k))

    def _rescoring(self, survivors: float) -> float:
        size = self.count * self.row_bytes
        waiting = 400 + self.row_bytes / 3 if size > _CACHE_BYTES else self.row_bytes / 32
        seeding = self.k * (self.count > room_for_hits(self.k, self.width))
        rescored = seeding + max(self.k, 1.5 * survivors - self.k / 2)
        return 1.7 * self._choosing() + self.batch * (800 + rescored * (40 + self.exact + waiting))

    def row_by_row(self) -> float:
        sifting = 3.5 + max(self.row_bytes / 24, self.width / 5)
        return self.batch * (self.count * sifting + self._hits(2 * self.k + 12) * (self.exact + 40))

    def lossless(self) -> float:
        return self._scan(self.final_words) + self._choosing()

    def few_points(self) -> float:
        registers = 1 if self.final_words < 2 * self.width else 2
        carrying = self._hits(16 * self.k) * (self.k + 3) * registers * 2.6 * _WORD
        scan = self._scan(self.final_words) * (1 + 24 / self.batch)
        return _CALLS + scan + self.batch * carrying

    def planes(self) -> float:
        scan = self._scan(0.55 * self.width + 2) * round_up(self.count, PANEL) / self.count
        packing = (self.count + self.batch) * (4 * self.width + 10)
        return scan + packing + 1.5 * self._choosing() + 800 * self.batch

    def tree(self) -> float:
        halvings = math.log2(self.count / LEAF + 1)
        building = (
            3 * _CALLS
            + self.checking
            + self.count * ((25 if self.count < 200_000 else 40) * halvings + 5 * self.width)
        )
        visiting = leaves_visited(self.count, self.width, self.k) * (60 + 15 * self.width)
        return building + self.batch * (400 + 20 * halvings + visiting + 150 * self.k)

    def floats(self, coded: bool) -> float:
        coding = coded * (2 * _CALLS + (self.count + self.batch) * self.coding)
        return coding + self._scan(1.7 * self.width) + self._rescoring(0)

    def _rounding(self, projecting: int) -> float:
        each = 1.2 * self.coding + projecting * _WORD
        return 2 * _CALLS + (self.count + self.batch) * each

    def rounded(self, words: float, projecting: int, survivors: float) -> float:
        """`projecting` counts the multiply-adds that make one row's code."""
        seeding = self.batch * min(400 * self.k, self.count * (words + 8) * _WORD)
        return self._rounding(projecting) + self._scan(words) + seeding + self._rescoring(survivors)

    def own_grids(self, survivors: float) -> float:
        return self.rounded(self.width / 2 + 3, 0, survivors)

    def in_cells(
        self, cells: int, columns: int, words: float, projecting: int, survivors: float
    ) -> float:
        sorting = 45 * _CALLS + (self.count + self.batch) * (cells * (words + 6) * _WORD + 60)
        visiting = self.batch * (2000 + 15 * cells + 15 * self.count / cells)
        scan = self._scan(words, share=min(0.5, 0.002 * 2 ** min(columns, 8)))
        return self._rounding(projecting) + sorting + visiting + scan + self._rescoring(survivors)

    def worth_a_look(self, cost: float) -> bool:
        return cost > 20 * _CALLS

    def worth_a_trial(self, cost: float) -> bool:
        """Shorter codes save on the scan alone, and they too have to be made."""
        saving = cost - self._rescoring(0) - self._rounding(0) - self.checking
        return saving > 70 * _CALLS + 30_000 * self.width

    def worth_projecting(self) -> bool:
        return self.batch * self.count * _WORD > 2_500_000
