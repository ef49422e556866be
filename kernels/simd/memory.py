"""Moving blocks between arrays and registers.

Nothing here checks bounds or wraps negative indices, and lanes run along the last axis, which
must be contiguous. Rows are forgiving: those past the end of an array stand for its last row, so
a loop over several rows at a time needs no remainder case.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kernels.runtime.arrays import CACHE_LINE
from kernels.simd.block import I32, BlockType, call, pieces_of, splat, suffix

_INDEX = ir.IntType(64)


def zero_block(block: BlockType, *arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.get_value_type(block)(None)

    return block(*arguments), generate


@intrinsic(prefer_literal=True)
def zeros(_: Any, like: Any, rows: Any, lanes: Any) -> Any:
    """A block of zeros in the dtype of `like`. Rows and lanes must be constants."""
    return zero_block(
        BlockType(like.dtype, rows.literal_value, lanes.literal_value), like, rows, lanes
    )


@intrinsic(prefer_literal=True)
def zero_bytes(_: Any, like: Any, rows: Any, size: Any) -> Any:
    """As `zeros`, with as many lanes as fill `size` bytes."""
    lanes = size.literal_value * 8 // like.dtype.bitwidth
    return zero_block(BlockType(like.dtype, rows.literal_value, lanes), like, rows, size)


@intrinsic
def shape_of(_: Any, block: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return cgutils.pack_array(builder, [_INDEX(block.rows), _INDEX(block.lanes)])

    return types.UniTuple(types.int64, 2)(block), generate


@intrinsic
def bits_of(_: Any, block: Any) -> Any:
    """The size of one of the block's numbers."""
    return types.int64(block), lambda *arguments: _INDEX(block.dtype.bitwidth)


@intrinsic
def item_bytes(_: Any, array: Any) -> Any:
    """`array.itemsize` as a constant, which divides and branches at no cost."""
    return types.int64(array), lambda *arguments: _INDEX(array.dtype.bitwidth // 8)


@intrinsic
def full(_: Any, like: Any, number: Any) -> Any:
    """A block like `like` with `number` everywhere."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        piece = splat(builder, values[1], like.piece_lanes)
        return cgutils.pack_array(builder, [piece] * (like.rows * like.pieces))

    return like(like, like.dtype), generate


def _row_pointers(context: Any, builder: Any, signature: Any, values: Any, rows: int) -> list[Any]:
    """For arguments `(array, index, ...)`: where `rows` rows start, stepping along axis 0."""
    kind, index_kind = signature.args[:2]
    array = context.make_array(kind)(context, builder, values[0])
    if isinstance(index_kind, types.BaseTuple):
        given = list(zip(cgutils.unpack_tuple(builder, values[1]), index_kind, strict=True))
    else:
        given = [(values[1], index_kind)]
    first, *rest = (context.cast(builder, value, source, types.int64) for value, source in given)
    last = builder.sub(builder.extract_value(array.shape, 0), _INDEX(1))
    starts = [first]
    for offset in range(1, rows):
        row = builder.add(first, _INDEX(offset))
        starts.append(builder.select(builder.icmp_signed("<", row, last), row, last))
    return [cgutils.get_item_pointer(context, builder, kind, array, [s, *rest]) for s in starts]


def _piece_pointers(
    context: Any, builder: Any, signature: Any, values: Any, block: BlockType
) -> list[Any]:
    piece = context.get_value_type(block).element
    return [
        builder.bitcast(builder.gep(row, [_INDEX(lane)]), piece.as_pointer())
        for row in _row_pointers(context, builder, signature, values, block.rows)
        for lane in range(0, block.lanes, block.piece_lanes)
    ]


def _load(block: BlockType, *arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _piece_pointers(context, builder, signature, values, block)
        return cgutils.pack_array(builder, [builder.load(at, align=1) for at in pointers])

    return block(*arguments), generate


@intrinsic
def load(_: Any, array: Any, index: Any, like: Any) -> Any:
    """One row of as many lanes as `like` has, starting at `array[index]`."""
    return _load(BlockType(array.dtype, 1, like.lanes), array, index, like)


@intrinsic
def load_rows(_: Any, array: Any, index: Any, like: Any) -> Any:
    """A block shaped as `like`, with its top left corner at `array[index]`."""
    return _load(like.of(array.dtype), array, index, like)


@intrinsic
def store(_: Any, array: Any, index: Any, block: Any) -> Any:
    """Write a block with its top left corner at `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _piece_pointers(context, builder, signature, values, block)
        # Backwards, so that an array's real last row overwrites those that overhang it.
        for piece, pointer in [*zip(pieces_of(builder, values[2]), pointers, strict=True)][::-1]:
            builder.store(piece, pointer, align=1)

    return (types.none(array, index, block), generate) if array.dtype == block.dtype else None


def _whole_or_part(builder: Any, count: Any, block: BlockType) -> Any:
    # Only AVX-512 has cheap masks for every dtype, so full blocks avoid them.
    return builder.if_else(builder.icmp_signed(">=", count, _INDEX(block.lanes)), likely=True)


def _first_lanes(builder: Any, count: Any, lanes: int) -> Any:
    bound = splat(builder, builder.trunc(count, I32), lanes)
    return builder.icmp_signed("<", ir.VectorType(I32, lanes)(list(range(lanes))), bound)


def _load_some(block: BlockType, array: Any, index: Any, like: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pointers = _piece_pointers(context, builder, signature, values, block)
        piece = context.get_value_type(block).element
        slot = cgutils.alloca_once(builder, context.get_value_type(block))
        with _whole_or_part(builder, values[2], block) as (whole, part):
            with whole:
                rows = [builder.load(pointer, align=1) for pointer in pointers]
                builder.store(cgutils.pack_array(builder, rows), slot)
            with part:
                mask = _first_lanes(builder, values[2], block.lanes)
                name = f"masked.load.{suffix(piece)}.p0"
                rows = [call(builder, name, piece, p, I32(1), mask, piece(None)) for p in pointers]
                builder.store(cgutils.pack_array(builder, rows), slot)
        return builder.load(slot)

    return (block(array, index, types.int64, like), generate) if block.pieces == 1 else None


@intrinsic
def load_some(_: Any, array: Any, index: Any, count: Any, like: Any) -> Any:
    """As `load`, but lanes from `count` on are zero and their memory is not touched."""
    return _load_some(BlockType(array.dtype, 1, like.lanes), array, index, like)


@intrinsic
def load_some_of_rows(_: Any, array: Any, index: Any, count: Any, like: Any) -> Any:
    """As `load_rows`, with the lanes of `load_some`."""
    return _load_some(like.of(array.dtype), array, index, like)


@intrinsic
def store_some(_: Any, array: Any, index: Any, count: Any, block: Any) -> Any:
    """As `store`, but only the first `count` lanes of each row."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = _piece_pointers(context, builder, signature, values, block)
        rows = [*zip(pieces_of(builder, values[3]), pointers, strict=True)][::-1]
        with _whole_or_part(builder, values[2], block) as (whole, part):
            with whole:
                for row, pointer in rows:
                    builder.store(row, pointer, align=1)
            with part:
                mask = _first_lanes(builder, values[2], block.lanes)
                for row, pointer in rows:
                    name = f"masked.store.{suffix(row.type)}.p0"
                    call(builder, name, ir.VoidType(), row, pointer, I32(1), mask)

    fits = array.dtype == block.dtype and block.pieces == 1
    return (types.none(array, index, types.int64, block), generate) if fits else None


@intrinsic
def spread(_: Any, array: Any, index: Any, like: Any) -> Any:
    """A block like `like` whose r-th row repeats the number r rows below `array[index]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pieces = []
        for pointer in _row_pointers(context, builder, signature, values, like.rows):
            number = builder.load(pointer)
            if array.dtype == types.uint8:
                # Looking a byte's value up leaves the arithmetic units free; converting does not.
                values_of_bytes = ir.ArrayType(context.get_value_type(like.dtype), 256)(
                    list(range(256))
                )
                table = context.insert_unique_const(
                    builder.module, f"bytes_as_{like.dtype}", values_of_bytes
                )
                number = builder.load(builder.gep(table, [I32(0), builder.zext(number, _INDEX)]))
            else:
                number = context.cast(builder, number, array.dtype, like.dtype)
            pieces += [splat(builder, number, like.piece_lanes)] * like.pieces
        return cgutils.pack_array(builder, pieces)

    return like(array, index, like), generate


def _prefetching(size: int) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        (pointer,) = _row_pointers(context, builder, signature, values, 1)
        for offset in range(0, size, CACHE_LINE):
            address = builder.gep(builder.bitcast(pointer, cgutils.voidptr_t), [_INDEX(offset)])
            call(builder, "prefetch.p0", ir.VoidType(), address, I32(0), I32(2), I32(1))

    return generate


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching the cache line of `array[index]`."""
    return types.none(array, index), _prefetching(1)


@intrinsic
def prefetch_run(_: Any, array: Any, index: Any, like: Any) -> Any:
    """Start fetching as many entries as `like` holds, from `array[index]` on."""
    size = like.rows * like.lanes * array.dtype.bitwidth // 8
    return types.none(array, index, like), _prefetching(size)


def _view(context: Any, builder: Any, kind: Any, data: Any, shape: Any) -> Any:
    """A row-major array of one or two dimensions, which owns nothing."""
    size, view = _INDEX(kind.dtype.bitwidth // 8), context.make_array(kind)(context, builder)
    strides = [*(builder.mul(columns, size) for columns in shape[1:]), size]
    context.populate_array(
        view, data=data, shape=shape, strides=strides, itemsize=size, meminfo=None
    )
    return view._getvalue()


@intrinsic
def matrix_at(_: Any, array: Any, index: Any, rows: Any, columns: Any) -> Any:
    """The memory from `array[index]` on, seen as a matrix, at no cost."""
    kind = array.copy(ndim=2, layout="C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        (data,) = _row_pointers(context, builder, signature, values, 1)
        return _view(context, builder, kind, data, values[2:])

    return kind(array, index, types.int64, types.int64), generate


@intrinsic
def matrix_from(_: Any, address: Any, like: Any, rows: Any, columns: Any) -> Any:
    """The memory from an address on, seen as a matrix in the dtype of `like`."""
    kind = types.Array(like.dtype, 2, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = builder.inttoptr(values[0], context.get_data_type(like.dtype).as_pointer())
        return _view(context, builder, kind, data, values[2:])

    return kind(types.int64, like, types.int64, types.int64), generate


def unowned(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """`value`, with its arrays out of reach of Numba's reference counting, should that be on."""
    if isinstance(kind, types.Array):
        array = context.make_array(kind)(context, builder, value)
        array.meminfo = array.meminfo.type(None)
        return array._getvalue()
    if isinstance(kind, types.BaseTuple):
        members = zip(kind, cgutils.unpack_tuple(builder, value), strict=True)
        return context.make_tuple(builder, kind, [unowned(context, builder, *m) for m in members])
    return value


@intrinsic
def read_only(_: Any, array: Any) -> Any:
    """The same array as one type, whether or not it may be written, so that code is shared."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return unowned(context, builder, array, values[0])

    return array.copy(readonly=True)(array), generate


@intrinsic(prefer_literal=True)
def scratch(_: Any, like: Any, size: Any) -> Any:
    """An unfilled array on the stack, in the dtype of `like`. `size` must be a constant."""
    kind = types.Array(like.dtype, 1, "C")

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size.literal_value)
        data.align = 64
        return _view(context, builder, kind, data, [_INDEX(size.literal_value)])

    return kind(like, size), generate
