"""Operators, conversions and reductions on blocks, in generic IR that lowers on every CPU."""

import operator
from functools import partial, reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from kernels.simd.block import (
    I32,
    BlockType,
    call_generic,
    lanewise,
    operation,
    pieces_of,
    shuffle,
)


def _choose(dtype: Any, floating: str, signed: str, unsigned: str = "") -> str:
    if isinstance(dtype, types.Float):
        return floating
    return signed if getattr(dtype, "signed", False) else unsigned or signed


def _instruction(names: tuple[str, ...], builder: Any, dtype: Any, *vectors: Any) -> Any:
    return getattr(builder, _choose(dtype, *names))(*vectors)


def _comparison(symbol: str, builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    return getattr(builder, _choose(dtype, "fcmp_ordered", "icmp_signed", "icmp_unsigned"))(
        symbol, a, b
    )


for _name, _instructions in {
    "add": ("fadd", "add"),
    "sub": ("fsub", "sub"),
    "mul": ("fmul", "mul"),
    "truediv": ("fdiv", "sdiv"),
    "and": ("", "and_"),
    "or": ("", "or_"),
    "xor": ("", "xor"),
    "lshift": ("", "shl"),
    "rshift": ("", "ashr", "lshr"),
}.items():
    for _form in (f"__{_name}__", f"__i{_name}__"):
        lanewise(getattr(operator, _form), partial(_instruction, _instructions), 2)
for _name, _symbol in {
    "lt": "<",
    "le": "<=",
    "gt": ">",
    "ge": ">=",
    "eq": "==",
    "ne": "!=",
}.items():
    lanewise(getattr(operator, _name), partial(_comparison, _symbol), 2, types.boolean)
lanewise(operator.neg, partial(_instruction, ("fneg", "neg")), 1)
lanewise(operator.invert, partial(_instruction, ("", "not_")), 1)


@operation
def where(builder: Any, dtype: Any, condition: Any, a: Any, b: Any) -> Any:
    return builder.select(condition, a, b)


@operation
def minimum(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    """The smaller number; `b` if either is NaN."""
    return builder.select(_comparison("<", builder, dtype, a, b), a, b)


@operation
def maximum(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    """The larger number; `b` if either is NaN."""
    return builder.select(_comparison(">", builder, dtype, a, b), a, b)


def _larger_size(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    bits = ir.VectorType(ir.IntType(dtype.bitwidth), a.type.count)
    larger = call_generic(builder, "umax", builder.bitcast(a, bits), builder.bitcast(b, bits))
    return builder.bitcast(larger, a.type)


# The larger of two numbers with no sign. Their bits are compared, so NaN beats everything.
larger_size = operation(_larger_size)


@operation
def magnitude(builder: Any, dtype: Any, a: Any) -> Any:
    if isinstance(dtype, types.Float):
        return call_generic(builder, "fabs", a)
    return builder.select(builder.icmp_signed("<", a, a.type(None)), builder.neg(a), a)


@operation
def fma(builder: Any, dtype: Any, a: Any, b: Any, c: Any) -> Any:
    """`a * b + c`, fused where the CPU can."""
    return call_generic(builder, "fmuladd", a, b, c)


@operation
def add_squared_gap(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
    """`fma(a - b, a - b, total)`, row by row, since all rows' gaps might not fit the registers."""
    gap = builder.fsub(a, b)
    return call_generic(builder, "fmuladd", gap, gap, total)


@operation
def sqrt(builder: Any, dtype: Any, a: Any) -> Any:
    return call_generic(builder, "sqrt", a)


@operation
def rint(builder: Any, dtype: Any, a: Any) -> Any:
    return call_generic(builder, "rint", a)


def _cast_instruction(source: Any, target: Any) -> str:
    if isinstance(source, types.Float) != isinstance(target, types.Float):
        return _choose(source, _choose(target, "", "fptosi", "fptoui"), "sitofp", "uitofp")
    if source.bitwidth < target.bitwidth:
        return _choose(source, "fpext", "sext", "zext")
    return _choose(source, "fptrunc", "trunc") if source.bitwidth > target.bitwidth else "bitcast"


def _recast(block: Any, dtype: Any, instruction: str, *arguments: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        piece = context.get_value_type(signature.return_type).element
        cast = getattr(builder, instruction)
        return cgutils.pack_array(builder, [cast(v, piece) for v in pieces_of(builder, values[0])])

    return block.of(dtype)(block, *arguments), generate


@intrinsic
def convert(_: Any, block: Any, like: Any) -> Any:
    """The block's numbers in the dtype of `like`: a NumPy type, an array or another block."""
    return _recast(block, like.dtype, _cast_instruction(block.dtype, like.dtype), like)


@intrinsic
def reinterpret(_: Any, block: Any) -> Any:
    """The bits of floats as integers of the same size, or the other way round."""
    other = getattr(types, f"{_choose(block.dtype, 'int', 'float')}{block.dtype.bitwidth}")
    return _recast(block, other, "bitcast")


add_vectors = partial(_instruction, ("fadd", "add"))


def _across_lanes(combine: Any) -> Any:
    """A reduction to one number. It folds halves, so the order is the same on every CPU."""

    def typer(_: Any, block: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            pair = partial(combine, builder, block.dtype)
            vector = reduce(pair, pieces_of(builder, values[0]))
            while half := vector.type.count // 2:
                low = shuffle(builder, vector, vector, range(half))
                vector = pair(low, shuffle(builder, vector, vector, range(half, 2 * half)))
            return builder.extract_element(vector, I32(0))

        return block.dtype(block), generate

    return intrinsic(typer)


sum_of = _across_lanes(add_vectors)
min_of = _across_lanes(minimum)
largest_size_of = _across_lanes(_larger_size)


def _along_rows(combine: Any) -> Any:
    """A reduction of each row, repeated in all its lanes, as with NumPy's `keepdims`."""

    def reduce_row(builder: Any, dtype: Any, row: Any) -> Any:
        lanes = half = row.type.count
        while half := half // 2:
            row = combine(
                builder, dtype, row, shuffle(builder, row, row, [i ^ half for i in range(lanes)])
            )
        return row

    return operation(reduce_row)


row_sums = _along_rows(add_vectors)
row_maxima = _along_rows(maximum)
row_minima = _along_rows(minimum)


@intrinsic
def column_minima(_: Any, block: Any) -> Any:
    """One row with the smallest number of each lane. Lanes must be a power of two."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        least = reduce(partial(minimum, builder, block.dtype), pieces_of(builder, values[0]))
        return cgutils.pack_array(builder, [least])

    return (BlockType(block.dtype, 1, block.lanes)(block), generate) if block.pieces == 1 else None


@intrinsic
def lane_bits(_: Any, condition: Any) -> Any:
    """An integer with bit i set if lane i is true in any row. Lanes must be a power of two."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        merged = reduce(builder.or_, pieces_of(builder, values[0]))
        return builder.zext(builder.bitcast(merged, ir.IntType(condition.lanes)), ir.IntType(64))

    return (types.int64(condition), generate) if condition.pieces == 1 else None


@intrinsic
def row_bits(_: Any, condition: Any) -> Any:
    """An integer with bit r set if any lane of row r is true. Lanes must be a power of two."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        lanes, wide = ir.IntType(condition.lanes), ir.IntType(64)
        bits = wide(0)
        for row, piece in enumerate(pieces_of(builder, values[0])):
            found = builder.icmp_unsigned("!=", builder.bitcast(piece, lanes), lanes(0))
            bits = builder.or_(bits, builder.shl(builder.zext(found, wide), wide(row)))
        return bits

    return (types.int64(condition), generate) if condition.pieces == 1 else None


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The position of the lowest set bit of an integer."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.cttz(values[0], cgutils.true_bit)

    return types.int64(types.int64), generate


@intrinsic
def count_bits(_: Any, bits: Any) -> Any:
    """The number of set bits of an integer."""
    return types.int64(types.int64), lambda context, builder, _, values: builder.ctpop(values[0])
