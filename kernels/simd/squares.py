"""Moving numbers between the rows and the lanes of 8 x 8 blocks."""

from typing import Any

from numba.core import cgutils
from numba.extending import intrinsic

from kernels.simd.arithmetic import add_vectors
from kernels.simd.block import BlockType, pieces_of, shuffle

# Three rounds weave pairs of rows together, in the patterns that CPUs have instructions for. Each
# gives the lanes of the pair's first result, and how much further on those of its second are.
_WEAVES = (
    ((0, 8, 1, 9, 4, 12, 5, 13), 2),
    ((0, 1, 8, 9, 4, 5, 12, 13), 2),
    ((0, 1, 2, 3, 8, 9, 10, 11), 4),
)


def _woven(builder: Any, rows: list[Any], stage: int) -> list[list[Any]]:
    lanes, further = _WEAVES[stage]
    return [
        [shuffle(builder, a, b, [lane + offset for lane in lanes]) for offset in (0, further)]
        for a, b in zip(rows[::2], rows[1::2], strict=True)
    ]


@intrinsic
def transposed(_: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = pieces_of(builder, values[0])
        for stage in range(3):
            rows = [pair[half] for half in (0, 1) for pair in _woven(builder, rows, stage)]
        return cgutils.pack_array(builder, [rows[row] for row in (0, 2, 1, 3, 4, 6, 5, 7)])

    return (block(block), generate) if block.rows == block.lanes == 8 else None


@intrinsic
def totals_of_rows(_: Any, block: Any) -> Any:
    """One row, with the sum of row r in lane r."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = pieces_of(builder, values[0])
        for stage in range(3):
            rows = [
                add_vectors(builder, block.dtype, *pair) for pair in _woven(builder, rows, stage)
            ]
        return cgutils.pack_array(builder, rows)

    one_row = BlockType(block.dtype, 1, 8)
    return (one_row(block), generate) if block.rows == block.lanes == 8 else None
