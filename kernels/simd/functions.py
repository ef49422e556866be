"""Elementary functions on float32 and float64 blocks, good to a unit or two in the last place."""

import math

import numpy as np

from kernels.jit import inline
from kernels.simd.arithmetic import convert, fma, magnitude, maximum, minimum, reinterpret, where
from kernels.simd.block import Block
from kernels.simd.memory import bits_of, full

_INVERSE_FACTORIALS = np.array([1 / math.factorial(n) for n in range(14)])
_INVERSE_ODDS = 1 / np.arange(1.0, 36, 2)
_LOG2_E = 1 / math.log(2)
# ln 2 in two parts. The first has so few bits that its multiples are exact.
_LN2_HIGH, _LN2_LOW = 0.693145751953125, 1.42860682030941723212e-06


@inline
def _exp_parts(x: Block) -> tuple[Block, Block, Block]:
    """`a`, `b` and `p` with exp(x) = a * b * (1 + p), where a * b is a power of two."""
    double = bits_of(x) == 64
    fraction_bits, bias, bound = (52, 1023, 750.0) if double else (23, 127, 105.0)
    x = minimum(bound, maximum(-bound, x))  # in this order NaN stays NaN
    magic = full(x, 1.5 * 2.0**52 if double else 1.5 * 2.0**23)  # adding it rounds to an integer
    shifted = fma(x, _LOG2_E, magic)
    r = fma(shifted - magic, -_LN2_LOW, fma(shifted - magic, -_LN2_HIGH, x))
    degree = 13 if double else 7
    p = full(x, _INVERSE_FACTORIALS[degree])
    for n in range(degree - 1, 1, -1):
        p = fma(p, r, _INVERSE_FACTORIALS[n])
    # Two factors, so that the product overflows and underflows just as exp does.
    exponent = reinterpret(shifted) - reinterpret(magic) + 2 * bias
    a, b = exponent >> 1, exponent - (exponent >> 1)
    return reinterpret(a << fraction_bits), reinterpret(b << fraction_bits), fma(p * r, r, r)


@inline
def exp(x: Block) -> Block:
    a, b, p = _exp_parts(x)
    return a * fma(b, p, b)


@inline
def tanh(x: Block) -> Block:
    a, b, p = _exp_parts(-2.0 * magnitude(x))
    below_one = fma(a * b, p, a * b - 1.0)  # exp - 1, without cancellation near 0
    negative = below_one / (2.0 + below_one)
    return where(x < 0.0, negative, -negative)


@inline
def log1p(x: Block) -> Block:
    """log(1 + x) for x from 0 to 1, as 2 atanh(x / (2 + x))."""
    s = x / (2.0 + x)
    terms = 17 if bits_of(x) == 64 else 8
    series = full(x, _INVERSE_ODDS[terms])
    for n in range(terms - 1, 0, -1):
        series = fma(series, s * s, _INVERSE_ODDS[n])
    return fma((s + s) * (s * s), series, s + s)


@inline
def log(x: Block) -> Block:
    """For x of 1 or more: split into a power of two and a factor from 1 to 2."""
    fraction_bits, one = 52 if bits_of(x) == 64 else 23, reinterpret(full(x, 1))
    exponent = (reinterpret(x) - one) >> fraction_bits
    factor = reinterpret(reinterpret(x) - (exponent << fraction_bits))
    return where(x == x, fma(convert(exponent, x), _LN2_HIGH + _LN2_LOW, log1p(factor - 1.0)), x)


@inline
def flush_tiny(x: Block) -> Block:
    """Zero for numbers whose products would be subnormal, which many CPUs handle very slowly."""
    return where(magnitude(x) < (1e-280 if bits_of(x) == 64 else 1e-30), 0.0, x)
