"""Correctly rounded float arithmetic for targets whose own instructions do not give it.

Vulkan allows a division to be off by 2.5 ULP, a square root by more, and an `fma` to be unfused. So the
device's result is only an estimate here. It is corrected by a remainder computed in wrapping integers,
which is exact on any device as long as the estimate is within 8 ULP.
"""

from __future__ import annotations

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, DType
from eltc.scalar.values import (
    Value,
    bitcast,
    bits,
    const,
    convert,
    copy_sign,
    equal,
    fabs,
    is_finite,
    not_equal,
    rint,
    select,
    two_sum,
)


def _estimate(primitive: str, *operands: Value) -> Value:
    return Value(primitive, operands, operands[0].dtype, rounding="estimate")


def _layout(dtype: DType) -> tuple[int, int]:
    """The number of stored mantissa bits, and the exponent bias."""
    info = np.finfo(dtype)
    return int(info.nmant), int(info.maxexp) - 1


def _split(x: Value) -> tuple[Value, Value, Value]:
    """The biased exponent, the significand as an integer, and whether `x` is a normal number."""
    mantissa, bias = _layout(x.dtype)
    exponent = bits(x) >> mantissa & 2 * bias + 1
    significand = bits(x) & (1 << mantissa) - 1 | 1 << mantissa
    return exponent, significand, (exponent > 0) & (exponent <= 2 * bias)


def _nearest_integer(x: Value) -> Value:
    return convert(rint(x), dtypes.signed_like(x.dtype))


def divide(a: Value, b: Value) -> Value:
    dtype = a.dtype
    mantissa, bias = _layout(dtype)
    (a_exponent, top, a_normal), (b_exponent, bottom, b_normal) = _split(a), _split(b)
    smaller = top < bottom
    top = select(smaller, top + top, top)
    inverse = _estimate("div", const(1, dtype), convert(bottom, dtype))
    quotient = _nearest_integer(convert(top, dtype) * inverse * 2.0**mantissa)
    quotient = quotient + _nearest_integer(convert((top << mantissa) - quotient * bottom, dtype) * inverse)
    twice_rest = ((top << mantissa) - quotient * bottom) << 1  # never a tie, so strict comparisons do
    quotient = quotient + convert(twice_rest > bottom, top.dtype) - convert(twice_rest < -bottom, top.dtype)
    exponent = a_exponent - b_exponent + bias - convert(smaller, top.dtype)
    # The leading bit of the quotient adds one to the exponent, and rounding up may carry into it.
    magnitude = bitcast((exponent - 1 << mantissa) + quotient, dtype)
    magnitude = select(exponent > 2 * bias, np.inf, select(exponent < 1, 0, magnitude))
    # With a zero, an infinity or a NaN, the quotient is a product with the reciprocal's stand-in.
    stand_in = select(b_normal, const(1, dtype), select(equal(b_exponent, 0), np.inf, const(0, dtype)))
    special = select(equal(a_exponent, 0), 0, fabs(a)) * select(not_equal(b, b), b, stand_in)
    return copy_sign(select(a_normal & b_normal, magnitude, special), bitcast(bits(a) ^ bits(b), dtype))


def square_root(x: Value) -> Value:
    dtype = x.dtype
    mantissa, bias = _layout(dtype)
    exponent, significand, normal = _split(x)
    significand = select(equal(exponent & 1, 0), significand + significand, significand)
    estimate = _estimate("sqrt", convert(significand, dtype) * 2.0**mantissa)
    root = _nearest_integer(estimate)
    rest = convert((significand << mantissa) - root * root, dtype)
    root = root + _nearest_integer(_estimate("div", rest, estimate + estimate))
    rest = (significand << mantissa) - root * root
    root = root + convert(rest > root, root.dtype) - convert(rest <= -root, root.dtype)
    result = bitcast(((exponent + bias >> 1) - 1 << mantissa) + root, dtype)
    return select(equal(exponent, 0), copy_sign(0, x), select(x < 0, np.nan, select(normal, result, x)))


def product_error(a: Value, b: Value, product: Value) -> Value:
    """Dekker's method: halves of the operands multiply exactly."""
    splitter = 2.0 ** (_layout(a.dtype)[0] // 2 + 1) + 1

    def halves(x: Value) -> tuple[Value, Value]:
        scaled = x * splitter
        high = scaled - (scaled - x)
        return high, x - high

    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    return ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def sum_rounded_to_odd(a: Value, b: Value) -> Value:
    """a + b with a sticky last bit, so that one more rounding, to a narrower type, is that of the exact sum."""
    total, error = two_sum(a, b)
    inexact = is_finite(total) & not_equal(error, 0)
    rounded_outward = (bits(total) ^ bits(error)) < 0
    odd = bits(total) - convert(rounded_outward, bits(total).dtype) | 1
    return select(inexact, bitcast(odd, total.dtype), total)


def fma_float32(a: Value, b: Value, c: Value) -> Value:
    return convert(sum_rounded_to_odd(convert(a, F64) * convert(b, F64), convert(c, F64)), F32)


ROUNDINGS = ("rint", "floor", "ceil", "trunc")


def rounded(primitive: str, x: Value) -> Value:
    """One of `ROUNDINGS`, by a sum that has no room for a fraction."""
    size, whole = fabs(x), 2.0 ** np.finfo(x.dtype).nmant
    nearest = select(size < whole, size + whole - whole, size)
    down, up = select(nearest > size, nearest - 1, nearest), select(nearest < size, nearest + 1, nearest)
    sizes = {"rint": nearest, "trunc": down, "floor": select(x < 0, up, down), "ceil": select(x < 0, down, up)}
    return copy_sign(sizes[primitive], x)
