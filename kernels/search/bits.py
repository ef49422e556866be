"""Rows of bits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from kernels.arrays import Array, as_matrix, frozen, refuse_entries, round_up


@dataclass(frozen=True, eq=False)
class Bits:
    """Rows of `width` bits, as made by `pack_bits`. Index it to select rows."""

    words: Array
    width: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.words), self.width

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, rows: Any) -> "Bits":
        if isinstance(rows, tuple):
            raise IndexError("packed bits can be indexed by row only; use unpack() for columns")
        return Bits(frozen(np.atleast_2d(self.words[rows])), self.width)

    def unpack(self) -> Array:
        """The rows as uint8 zeros and ones."""
        return np.unpackbits(self.words.view(np.uint8), axis=1, count=self.width)


def pack_bits(rows: ArrayLike | Bits) -> Bits:
    """Pack rows of zeros and ones, of any width, 32 to a word."""
    if isinstance(rows, Bits):
        return rows
    matrix = as_matrix("bits", rows)
    if matrix.dtype != bool and (matrix.dtype != np.uint8 or matrix.max(initial=0) > 1):
        refuse_entries("bits", matrix, (matrix != 0) & (matrix != 1), "be 0 or 1")
        matrix = matrix != 0
    packed = np.packbits(matrix, axis=1)
    padded = np.zeros((len(packed), round_up(packed.shape[1], 4)), np.uint8)
    padded[:, : packed.shape[1]] = packed
    return Bits(frozen(padded.view(np.int32)), matrix.shape[1])
