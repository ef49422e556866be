"""Operations on the bits, bytes and half-words packed in int32 lanes.

This is the only place that picks an instruction by CPU.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba import types

from kernels.simd import target
from kernels.simd.block import I32, call, call_generic, filled, operation, shuffle

# x86 multiplies unsigned bytes by signed ones, so there `dot_bytes` adds this to its first factor.
BYTE_BIAS = 128 if target.VNNI else 0

# Without VNNI, x86 multiplies bytes into sums of 16 bits. Those hold SMALL_STEPS words of bytes
# that are *small*: 2 * SMALL_STEPS * (2 * SMALL) * SMALL < 2**15.
HAS_SMALL_PRODUCTS = target.REGISTER_BYTES > 16 and not target.VNNI
SMALL, SMALL_STEPS = 45, 4

_WORDS = target.REGISTER_BYTES // 4
_PMADDWD = {16: "avx512.pmaddw.d.512", 8: "avx2.pmadd.wd", 4: "sse2.pmadd.wd"}[_WORDS]


def _as(builder: Any, vector: Any, bits: int) -> Any:
    lanes = vector.type.count * vector.type.element.width // bits
    return builder.bitcast(vector, ir.VectorType(ir.IntType(bits), lanes))


def _per_register(builder: Any, emit: Callable[..., Any], *vectors: Any) -> Any:
    """Apply an instruction that exists at one width only to vectors of several registers."""
    parts = [
        emit(builder, *(shuffle(builder, v, v, range(lane, lane + _WORDS)) for v in vectors))
        for lane in range(0, vectors[0].type.count, _WORDS)
    ]
    while len(parts) > 1:
        order = range(2 * parts[0].type.count)
        parts = [shuffle(builder, parts[i], parts[i + 1], order) for i in range(0, len(parts), 2)]
    return parts[0]


def _dot_halves(builder: Any, a: Any, b: Any) -> Any:
    if target.X86:
        return call(builder, f"x86.{_PMADDWD}", a.type, _as(builder, a, 16), _as(builder, b, 16))
    low, high = zip(_unzip(builder, a, 32), _unzip(builder, b, 32), strict=True)
    return builder.add(builder.mul(*low), builder.mul(*high))


def _byte_pairs(builder: Any, unsigned: Any, signed: Any) -> Any:
    """The products of bytes, added in pairs to int16."""
    name = "x86.avx512.pmaddubs.w.512" if target.AVX512 else "x86.avx2.pmadd.ub.sw"
    factors = _as(builder, unsigned, 8), _as(builder, signed, 8)
    return _as(builder, call(builder, name, _as(builder, signed, 16).type, *factors), 32)


def _add_halves(builder: Any, total: Any, a: Any) -> Any:
    return builder.add(total, _dot_halves(builder, a, filled(a.type, 0x00010001)))


def _unzip(builder: Any, words: Any, bits: int) -> list[Any]:
    """The low and the high half of each `bits`-bit field, sign-extended in place."""
    fields = _as(builder, words, bits)
    half = filled(fields.type, bits // 2)
    halves = builder.ashr(builder.shl(fields, half), half), builder.ashr(fields, half)
    return [_as(builder, part, 32) for part in halves]


def _dot_bytes(builder: Any, total: Any, a: Any, b: Any) -> Any:
    if target.VNNI:
        a = builder.xor(a, filled(a.type, -0x7F7F7F80))
        bits = 8 if llvm.llvm_version_info[0] >= 22 else 32
        name = f"x86.avx512.vpdpbusd.{32 * _WORDS}"
        return call(builder, name, total.type, total, _as(builder, a, bits), _as(builder, b, bits))
    if target.ARM_DOT:
        name = "aarch64.neon.sdot.v4i32.v16i8"
        return call(builder, name, total.type, total, _as(builder, a, 8), _as(builder, b, 8))
    # Widened to 16 bits first, because AVX2's own byte product saturates.
    for halves in zip(_unzip(builder, a, 16), _unzip(builder, b, 16), strict=True):
        total = builder.add(total, _dot_halves(builder, *halves))
    return total


def _add_bytes(builder: Any, total: Any, a: Any) -> Any:
    ones = _as(builder, filled(_as(builder, a, 8).type, 1 - BYTE_BIAS), 32)
    if HAS_SMALL_PRODUCTS:
        return _add_halves(builder, total, _byte_pairs(builder, ones, a))
    return _dot_bytes(builder, total, ones, a)


@operation
def dot_bytes(builder: Any, dtype: Any, total: Any, a: Any, b: Any) -> Any:
    """`total` plus the sum of `(a + BYTE_BIAS) * b` over the four signed bytes of each lane."""
    return _per_register(builder, _dot_bytes, total, a, b)


@operation
def dot_small_bytes(builder: Any, dtype: Any, halves: Any, a: Any, b: Any) -> Any:
    """Each int16 of `halves` plus the sum of `(a + SMALL) * b` over its two bytes."""
    signed = _as(builder, a, 8)
    unsigned = _as(builder, builder.add(signed, filled(signed.type, SMALL)), 32)
    pairs = _per_register(builder, _byte_pairs, unsigned, b)
    return _as(builder, builder.add(_as(builder, halves, 16), _as(builder, pairs, 16)), 32)


@operation
def add_halves(builder: Any, dtype: Any, total: Any, a: Any) -> Any:
    """`total` plus the two int16 of each lane."""
    return _per_register(builder, _add_halves, total, a)


@operation
def add_bytes(builder: Any, dtype: Any, total: Any, a: Any) -> Any:
    """`total` plus the four signed bytes of each lane."""
    return _per_register(builder, _add_bytes, total, a)


@operation
def min_bytes(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    """The smaller of each pair of signed bytes."""
    return _as(builder, call_generic(builder, "smin", _as(builder, a, 8), _as(builder, b, 8)), 32)


@operation
def widest_byte_gaps(builder: Any, dtype: Any, widest: Any, a: Any, b: Any) -> Any:
    """The larger of each unsigned byte of `widest` and the gap between two signed bytes."""
    pair = _as(builder, a, 8), _as(builder, b, 8)
    gaps = builder.sub(call_generic(builder, "smax", *pair), call_generic(builder, "smin", *pair))
    return _as(builder, call_generic(builder, "umax", _as(builder, widest, 8), gaps), 32)


@operation
def add_bits(builder: Any, dtype: Any, total: Any, a: Any) -> Any:
    """`total` plus the number of set bits in each lane."""
    if target.WORD_POPCOUNT or a.type.count < _WORDS:
        return builder.add(total, call_generic(builder, "ctpop", a))
    counts = _as(builder, call_generic(builder, "ctpop", _as(builder, a, 8)), 32)
    return _per_register(builder, _add_bytes, total, counts)


@operation
def dot_halves(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    """The sum of `a * b` over the two int16 of each lane."""
    return _per_register(builder, _dot_halves, a, b)


@operation
def squared_gap_of_halves(builder: Any, dtype: Any, a: Any, b: Any) -> Any:
    """The squared distance between the pairs of int16 in each lane."""
    gap = _as(builder, builder.sub(_as(builder, a, 16), _as(builder, b, 16)), 32)
    return _per_register(builder, _dot_halves, gap, gap)


def _truth_table(table: int, builder: Any, a: Any, b: Any, c: Any) -> Any:
    return call(builder, f"x86.avx512.pternlog.d.{32 * a.type.count}", a.type, a, b, c, I32(table))


@operation
def parity(builder: Any, dtype: Any, a: Any, b: Any, c: Any) -> Any:
    """Bit by bit, the low digit of `a + b + c`."""
    if target.AVX512:
        return _truth_table(0x96, builder, a, b, c)
    return builder.xor(a, builder.xor(b, c))


@operation
def majority(builder: Any, dtype: Any, a: Any, b: Any, c: Any) -> Any:
    """Bit by bit, the carry of `a + b + c`."""
    if target.AVX512:
        return _truth_table(0xE8, builder, a, b, c)
    return builder.or_(builder.and_(b, c), builder.and_(a, builder.xor(b, c)))


@operation
def flip_bits(builder: Any, dtype: Any, a: Any, flips: Any) -> Any:
    """`a ^ flips` for integers. Floats pass through, so that one loop can move both."""
    return a if isinstance(dtype, types.Float) else builder.xor(a, flips)
