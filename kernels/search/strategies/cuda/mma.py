"""A warp's product of 64 queries by 64 points, as inline PTX.

Operands and sums are tuples, unrolled here, so that they stay in registers. Lane 4 * g + t has
`sums[16 * row + 2 * group + e]` for query `8 * row + g` and point `8 * group + 2 * t + e`.
"""

from itertools import product
from typing import Any

from llvmlite import ir
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

GROUPS = 8  # of eight rows, on each side

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_OPERAND = types.UniTuple(types.int32, 4 * GROUPS)
_SUMS = types.UniTuple(types.int32, 2 * GROUPS * GROUPS)


def _four_results(builder: Any, text: str, constraints: str, operands: list[Any]) -> list[Any]:
    kind = ir.FunctionType(ir.LiteralStructType([_I32] * 4), [operand.type for operand in operands])
    result = builder.asm(kind, text, f"=r,=r,=r,=r,{constraints}", operands, side_effect=True)
    return [builder.extract_value(result, i) for i in range(4)]


@intrinsic
def no_sums(_: Any, integer: Any) -> Any:
    kind = types.UniTuple(integer.dtype, len(_SUMS))
    return kind(integer), lambda context, *rest: context.get_value_type(kind)(None)


@intrinsic
def load_groups(_: Any, packed: Any, first: Any, step: Any) -> Any:
    """This lane's 16 bytes of each group. `first` and `step` count units of 16 bytes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.ptrtoint(context.make_array(packed)(context, builder, values[0]).data, _I64)
        words = []
        for group in range(GROUPS):
            unit = builder.add(values[1], builder.mul(values[2], _I64(group)))
            address = builder.add(start, builder.mul(unit, _I64(16)))
            words += _four_results(
                builder, "ld.global.nc.v4.b32 {$0,$1,$2,$3}, [$4];", "l", [address]
            )
        return cgutils.pack_array(builder, words)

    return _OPERAND(packed, types.int64, types.int64), generate


def _product(instruction: str) -> Any:
    registers = "{$0,$1,$2,$3}, {$4,$5,$6,$7}, {$8,$9}, {$10,$11,$12,$13}"

    @intrinsic
    def multiply_add(_: Any, sums: Any, queries: Any, points: Any) -> Any:
        """One instruction takes two groups of queries, one of points, and half of their bytes."""

        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            totals, a, b = (cgutils.unpack_tuple(builder, value) for value in values)
            for half, row, group in product((0, 2), range(0, GROUPS, 2), range(GROUPS)):
                upper, column, corner = 4 * row + half, 4 * group + half, 2 * (GROUPS * row + group)
                places = corner, corner + 1, corner + 2 * GROUPS, corner + 2 * GROUPS + 1
                operands = [
                    a[upper],
                    a[upper + 4],
                    a[upper + 1],
                    a[upper + 5],
                    b[column],
                    b[column + 1],
                ]
                operands += [totals[place] for place in places]
                text = f"mma.sync.aligned.{instruction} {registers};"
                for place, total in zip(
                    places, _four_results(builder, text, ",".join("r" * 10), operands), strict=True
                ):
                    totals[place] = total
            return cgutils.pack_array(builder, totals)

        return _SUMS(_SUMS, _OPERAND, _OPERAND), generate

    return multiply_add


multiply_bytes = _product("m16n8k32.row.col.s32.u8.u8.s32")
multiply_bits = _product("m16n8k256.row.col.s32.b1.b1.s32.and.popc")


@intrinsic
def plus(_: Any, totals: Any, sums: Any) -> Any:
    """Entry by entry, in the type of `totals`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(*(cgutils.unpack_tuple(builder, value) for value in values), strict=True)
        added = [
            builder.add(a, context.cast(builder, b, sums.dtype, totals.dtype)) for a, b in pairs
        ]
        return cgutils.pack_array(builder, added)

    return totals(totals, sums), generate


@intrinsic
def hit_bits(_: Any, dots: Any, terms: Any, reaches: Any) -> Any:
    """Two words with a bit for each sum where `terms[point] - 2 * dot <= reaches[query]`."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def entry(argument: int, index: int) -> Any:
            array = context.make_array(signature.args[argument])(context, builder, values[argument])
            return builder.load(builder.gep(array.data, [_I64(index)]))

        words = [_I64(0), _I64(0)]
        for index, dot in enumerate(cgutils.unpack_tuple(builder, values[0])):
            row, column = divmod(index, 2 * GROUPS)
            score = builder.sub(entry(1, column), builder.add(dot, dot))
            hit = builder.icmp_signed("<=", score, entry(2, row))
            bit = builder.select(hit, _I64(1 << index % 64), _I64(0))
            words[index // 64] = builder.or_(words[index // 64], bit)
        return cgutils.pack_array(builder, words)

    return types.UniTuple(types.uint64, 2)(dots, terms, reaches), generate
