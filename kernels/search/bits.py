"""Rows of bits."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from kernels.jit import inline, kernel
from kernels.runtime.arrays import Array, compilable, frozen, refuse_entries, whole_number
from kernels.runtime.errors import InputError
from kernels.runtime.parallel import run_all, split
from kernels.runtime.reading import as_matrix
from kernels.simd.arithmetic import lane_bits
from kernels.simd.block import Block
from kernels.simd.memory import load_some, matrix_at, store_some, zeros


@dataclass(frozen=True, eq=False)
class Bits:
    """Rows of `width` bits, as made by `pack_bits` or `from_packed`. Index it to select rows."""

    words: Array
    width: int

    def __post_init__(self) -> None:
        words, width = as_matrix("words", self.words), whole_number("width", self.width)
        if words.dtype != np.int32 or words.shape[1] != -(-width // 32):
            raise InputError(
                f"{width} bits need rows of {-(-width // 32)} int32 words, not {words.shape[1]} of "
                f"{words.dtype}; make Bits with pack_bits"
            )
        if width % 32:
            spare = np.packbits(np.arange(32) >= width % 32).view(np.int32)
            if (words[:, -1] & spare).any():
                raise InputError(f"the rows have bits set beyond the width of {width}")
        vars(self).update(words=frozen(words), width=width)

    @staticmethod
    def from_packed(packed: ArrayLike, width: int | None = None) -> Bits:
        """Rows of uint8 in the order of `np.packbits`. `width` is 8 for each byte by default.

        Rows of a multiple of four bytes are shared with `packed`, which must then stay as it is.
        """
        rows = as_matrix("packed", packed)
        if isinstance(packed, list | tuple) and np.array_equal(rows, rows.astype(np.uint8)):
            rows = rows.astype(np.uint8)
        if rows.dtype != np.uint8:
            raise InputError(
                f"packed must hold uint8, not {rows.dtype}; view wider integers as uint8, "
                "and give rows of 0 and 1 to pack_bits"
            )
        size = rows.shape[1]
        width = 8 * size if width is None else whole_number("width", width)
        if -(-width // 8) != size:
            raise InputError(f"{width} bits need rows of {-(-width // 8)} bytes, not {size}")
        padded = np.pad(rows, ((0, 0), (0, -size % 4))) if size % 4 else rows
        return Bits(frozen(padded).view(np.int32), width)

    @staticmethod
    def _unchecked(words: Array, width: int) -> Bits:
        """For words that were made here: reading them again costs a tenth of packing them."""
        bits = object.__new__(Bits)
        vars(bits).update(words=frozen(words), width=width)
        return bits

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.words), self.width

    def __len__(self) -> int:
        return len(self.words)

    def __getitem__(self, rows: Any) -> Bits:
        if isinstance(rows, tuple):
            raise IndexError("packed bits can be indexed by row only; use unpack() for columns")
        if rows is None or np.ndim(rows) > 1:
            raise IndexError("packed bits take one row, a slice, or a flat array of rows")
        return Bits._unchecked(np.atleast_2d(self.words[rows]), self.width)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.unpack(), dtype)

    def unpack(self) -> Array:
        """The rows as uint8 zeros and ones."""
        return np.unpackbits(self.words.view(np.uint8), axis=1, count=self.width)


@inline
def _as_numpy_packs(bits: Block) -> Block:
    """Reverse each byte: `np.packbits` puts the first bit highest."""
    bits = (bits & 0x0F0F0F0F) << 4 | bits >> 4 & 0x0F0F0F0F
    bits = (bits & 0x33333333) << 2 | bits >> 2 & 0x33333333
    return (bits & 0x55555555) << 1 | bits >> 1 & 0x55555555


@kernel
def _pack(matrix: Array, words: Array) -> bool:
    """Tell whether all entries were 0 or 1."""
    like, width, others = zeros(matrix, 1, 32), matrix.shape[1], 0
    for row in range(len(matrix)):
        for word in range(words.shape[1]):
            entries = load_some(matrix, (row, 32 * word), width - 32 * word, like)
            words[row, word] = bits = lane_bits(~(entries == 0))
            others |= bits ^ lane_bits(entries == 1)
    flat = matrix_at(words, (0, 0), 1, words.size)[0]
    for at in range(0, len(flat), 32):
        store_some(
            flat, at, len(flat) - at, _as_numpy_packs(load_some(flat, at, len(flat) - at, like))
        )
    return not others


def pack_bits(rows: ArrayLike | Bits) -> Bits:
    """Pack rows of zeros and ones, of any width, 32 to a word."""
    return packed_rows("bits", rows)


def packed_rows(name: str, rows: ArrayLike | Bits) -> Bits:
    if isinstance(rows, Bits):
        return rows
    matrix = as_matrix(name, rows)
    is_bool, (count, width) = matrix.dtype == bool, matrix.shape
    entries = compilable(matrix.view(np.uint8) if is_bool else matrix)
    words = np.empty((count, -(-width // 32)), np.int32)
    shares = split(count, entries.strides[0] / 8 + 8)
    if not all(run_all(lambda part: _pack(entries[part], words[part]), shares)) and not is_bool:
        refuse_entries(name, matrix, (matrix != 0) & (matrix != 1), "be 0 or 1")
    return Bits._unchecked(words, width)
