"""Correctly rounded float arithmetic for targets whose own instructions do not give it.

Vulkan allows a division to be off by 2.5 ULP, a square root by more, and an `fma` to be unfused. So the
device's result is only an estimate here. It is corrected by a remainder computed in wrapping integers,
which is exact on any device as long as the estimate is within 8 ULP.
"""

from __future__ import annotations

from collections.abc import Callable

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
    floor,
    greater,
    is_finite,
    is_nan,
    lesser,
    mad,
    not_equal,
    rarely,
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
    return convert(floor(x + 0.5), dtypes.signed_like(x.dtype))


def _power_of_two(exponent: Value, dtype: DType) -> Value:
    mantissa, bias = _layout(dtype)
    return bitcast(exponent + bias << mantissa, dtype)


def _exponent_bits(x: Value) -> Value:
    return bits(x) & bits(const(np.inf, x.dtype))


def _signed_power(x: Value) -> Value:
    """The bits of `x` without its mantissa."""
    return bits(x) & bits(const(-np.inf, x.dtype))


def _inverse_power(x: Value) -> Value:
    """2 over the signed power of two of `x`. It is infinite for zero or a subnormal, and 0 if `x` is not finite."""
    return bitcast(bits(const(np.inf, x.dtype)) - _signed_power(x), x.dtype)


def _with_exponent(x: Value, exponent: int) -> Value:
    """The significand of `x`, times 2 to this power."""
    mantissa, bias = _layout(x.dtype)
    return bitcast(bits(x) & (1 << mantissa) - 1 | bias + exponent << mantissa, x.dtype)


def _lifted(x: Value) -> tuple[Value, Value]:
    """`x` times an even power of two that makes a subnormal normal, and that exponent. It needs subnormals kept."""
    lift = select(equal(_exponent_bits(x), 0), 16 * x.dtype.itemsize, const(0, bits(x).dtype))
    return x * _power_of_two(lift, x.dtype), lift


def _odd_quotient(a: Value, b: Value) -> Value:
    """The ratio of the significands as an integer with three more fraction bits than they have, rounded to odd."""
    dtype, (mantissa, _), bottom = a.dtype, _layout(a.dtype), _split(b)[1]
    inverse = _estimate("div", const(1, dtype), convert(bottom, dtype))
    quotient = convert(_with_exponent(a, 2 * mantissa + 2) * inverse, bottom.dtype)
    top, rounder = bits(a) << mantissa + 2, const(1.5 * 2.0**mantissa, dtype)
    correction = bits(mad(convert(top - quotient * bottom, dtype), inverse, rounder))
    quotient += correction + const(-rounder.immediate, bottom.dtype)
    return (quotient << 1) + lesser(greater(top - quotient * bottom, -1), 1)


def divide(a: Value, b: Value, *, subnormals: bool = False) -> Value:
    """A correctly rounded quotient. Without `subnormals`, those count as zero, as operands and as results."""
    if not subnormals:
        return _flushed_quotient(a, b)
    dtype, (mantissa, bias) = a.dtype, _layout(a.dtype)
    power = bitcast(_signed_power(a), dtype) * _inverse_power(b)
    is_moderate = (fabs(power) > 2.0 ** (3 - bias)) & (fabs(power) < 2.0 ** (bias - mantissa - 4))
    is_plain = is_moderate | (equal(a, 0) & (fabs(b) >= 2.0 ** (1 - bias)))
    quotient = convert(_odd_quotient(a, b), dtype) * power * 2.0 ** -(mantissa + 4)
    return rarely(~is_plain, [_gradual_quotient(a, b)], [quotient])[0]


def _flushed_quotient(a: Value, b: Value) -> Value:
    """The operands' powers of two bring their signs, zeros and infinities with them."""
    dtype, (mantissa, bias) = a.dtype, _layout(a.dtype)
    ratio, power = convert(_odd_quotient(a, b), dtype), bitcast(_signed_power(a), dtype)
    inverse = _inverse_power(b)
    underflows = fabs(ratio * (power * inverse)) < 2.0 ** (mantissa + 5 - bias)
    unit = select(is_nan(a) | is_nan(b), np.nan, select(underflows, 0, const(2.0 ** -(mantissa + 4), dtype)))
    is_large = fabs(power) > 1  # the larger factor comes first, so that only the last product can leave the range
    return ratio * unit * select(is_large, power, inverse) * select(is_large, inverse, power)


def _gradual_quotient(a: Value, b: Value) -> Value:
    """a / b for any operands, on a device that keeps subnormals."""
    dtype, (mantissa, bias) = a.dtype, _layout(a.dtype)
    (a, a_lift), (b, b_lift) = _lifted(a), _lifted(b)
    (a_exponent, _, a_normal), (b_exponent, _, b_normal) = _split(a), _split(b)
    odd, exponent = _odd_quotient(a, b), a_exponent - a_lift - b_exponent + b_lift
    shift = lesser(greater(4 - bias - exponent, 1), mantissa + 6)  # to units of the least subnormal
    units = odd + (1 << shift - 1) - 1 + (odd >> shift & 1) >> shift
    half = lesser(exponent, bias + 2) - (mantissa + 3) >> 1
    rest = lesser(exponent, bias + 2) - (mantissa + 3) - half
    normal = convert(odd, dtype) * _power_of_two(half, dtype) * _power_of_two(rest, dtype)
    size = select(odd >> shift < 1 << mantissa, bitcast(units, dtype), normal)
    return select(a_normal & b_normal, copy_sign(size, bitcast(bits(a) ^ bits(b), dtype)), _flushed_quotient(a, b))


def quotient_for_rounding(x: Value, scale: Value, limit: Callable[[Value, Value], Value], *, subnormals: bool) -> Value:
    """A float32 that rounds to the same integer as the rounded x / scale, where that is at most 256 in size.

    Only a quotient next to a half is in doubt. So this adds to the nearest multiple of a half its exact remainder,
    divided roughly: the sum rounds back to that multiple just if the true quotient does. `limit` takes a dividend and
    its divisor, and keeps the quotient in range. All that the scale alone decides is computed once.
    """
    factor, divisor = _inverse_power(scale), _with_exponent(scale, 1)
    if subnormals:  # with this divisor, every scale has a factor that a float32 holds
        scale, lift = _lifted(scale)
        factor, divisor = _inverse_power(scale) * _power_of_two(lift - 23, F32), _with_exponent(scale, -22)
    x = limit(x * factor, divisor)
    rounder = 1.5 * 2.0**22
    halves = mad(x, _estimate("div", const(1, F32), divisor), rounder) - rounder
    high = bitcast(bits(divisor) & -(1 << 12), F32)  # both parts multiply exactly, fused or not
    remainder = mad(halves, high - divisor, mad(halves, -high, x))
    # The remainders that matter differ in the divisor's top 8 bits. Midway between two, a rough quotient sides rightly.
    midway = bitcast(bits(divisor) & -(1 << 15) | 1 << 14, F32)
    return mad(remainder, _estimate("div", const(1, F32), midway), halves)


def square_root(x: Value, *, subnormals: bool = False) -> Value:
    """A correctly rounded square root. Without `subnormals`, those count as zero."""
    dtype = x.dtype
    if subnormals:
        lifted, lift = _lifted(x)
        return square_root(lifted) * _power_of_two(-(lift >> 1), dtype)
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


def product_error(a: Value, b: Value, product: Value, mad: Callable[[Value, Value, Value], Value] = mad) -> Value:
    """Dekker's method: halves of the operands multiply exactly, whether or not that is fused."""
    dropped = _layout(a.dtype)[0] // 2 + 1

    def halves(x: Value) -> tuple[Value, Value]:
        high = bitcast(bits(x) + (1 << dropped - 1) & -(1 << dropped), x.dtype)
        return high, x - high

    (a_high, a_low), (b_high, b_low) = halves(a), halves(b)
    return mad(a_low, b_low, mad(a_low, b_high, mad(a_high, b_low, mad(a_high, b_high, -product))))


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
