"""The block type, and the machinery that turns a line of LLVM into an operation on blocks."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import models, register_model

# A block exists only inside compiled code; for annotations it is opaque.
type Block = Any

I32 = ir.IntType(32)


class BlockType(types.Type):
    """`rows` x `lanes` numbers held in vector registers.

    LLVM handles only power-of-two vectors well, so a row of 12 lanes is three pieces of 4.
    """

    def __init__(self, dtype: Any, rows: int, lanes: int) -> None:
        self.dtype, self.rows, self.lanes = dtype, rows, lanes
        self.piece_lanes = lanes & -lanes
        self.pieces = lanes // self.piece_lanes
        super().__init__(f"Block({dtype}, {rows}, {lanes})")

    def of(self, dtype: Any) -> BlockType:
        return BlockType(dtype, self.rows, self.lanes)


@register_model(BlockType)
class _BlockModel(models.PrimitiveModel):
    def __init__(self, manager: Any, block: BlockType) -> None:
        piece = ir.VectorType(manager.lookup(block.dtype).get_value_type(), block.piece_lanes)
        super().__init__(manager, block, ir.ArrayType(piece, block.rows * block.pieces))


def pieces_of(builder: Any, block: Any) -> list[Any]:
    return [builder.extract_value(block, index) for index in range(block.type.count)]


def shuffle(builder: Any, first: Any, second: Any, order: Sequence[int]) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(I32, len(order))(list(order)))


def splat(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, single, single, [0] * lanes)


def filled(vector_type: Any, number: float) -> Any:
    return vector_type([number] * vector_type.count)


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Call an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}")
    return builder.call(function, arguments)


def suffix(vector_type: Any) -> str:
    """The tail of a generic intrinsic's name, such as `v16f32`."""
    return f"v{vector_type.count}{vector_type.element.intrinsic_name}"


def call_generic(builder: Any, name: str, *vectors: Any) -> Any:
    return call(builder, f"{name}.{suffix(vectors[0].type)}", vectors[0].type, *vectors)


def _common_type(operands: Sequence[Any]) -> BlockType | None:
    """The type that operands broadcast to. As in NumPy, scalars and single rows repeat."""
    blocks = [operand for operand in operands if isinstance(operand, BlockType)]
    numeric = [block for block in blocks if block.dtype != types.boolean] or blocks
    if len({block.dtype for block in numeric}) != 1 or len({block.lanes for block in blocks}) != 1:
        return None
    return BlockType(numeric[0].dtype, max(block.rows for block in blocks), blocks[0].lanes)


def lanewise(function: Any, emit: Callable[..., Any], arity: int, result: Any = None) -> None:
    """Make `function` work on blocks by calling `emit(builder, dtype, *vectors)` on each piece."""

    class Typing(AbstractTemplate):
        key = function

        def generic(self, operands: Any, keywords: Any) -> Any:
            common = _common_type(operands)
            return common and common.of(result or common.dtype)(*operands)

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        common = _common_type(signature.args)
        assert common is not None
        operands = []
        for kind, value in zip(signature.args, values, strict=True):
            if isinstance(kind, BlockType):
                operands.append(pieces_of(builder, value) * (common.rows // kind.rows))
            else:
                scalar = context.cast(builder, value, kind, common.dtype)
                repeats = common.rows * common.pieces
                operands.append([splat(builder, scalar, common.piece_lanes)] * repeats)
        results = [emit(builder, common.dtype, *piece) for piece in zip(*operands, strict=True)]
        return cgutils.pack_array(builder, results)

    infer_global(function, types.Function(Typing))
    for first_block in range(arity):
        rest = [types.Any] * (arity - first_block - 1)
        lower_builtin(function, *[types.Number] * first_block, BlockType, *rest)(lower)


def operation(emit: Callable[..., Any]) -> Any:
    """Decorator: `emit(builder, dtype, a, b)` becomes the block function `emit(a, b)`."""
    lanewise(emit, emit, len(inspect.signature(emit).parameters) - 2)
    return emit
