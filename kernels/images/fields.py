"""Pixels that are written out as text."""

import numpy as np

from kernels.jit import kernel
from kernels.runtime.arrays import Array


@kernel
def read_byte_fields(characters: Array, separator: int, out: Array) -> bool:
    """Fill `out` if every field is a plain number up to 255, and ends with the separator."""
    count, value, plain, in_field = 0, 0, True, False
    for character in characters:
        ends, digit = character == separator, int(np.int64(character)) - 48
        value = value if ends else min(10 * value + digit, 256)
        plain &= in_field if ends else (digit >= 0) & (digit <= 9) & (value < 256)
        out[np.uint64(min(count, len(out) - 1))] = value
        count, value, in_field = count + ends, 0 if ends else value, not ends
    return plain and count == len(out)
