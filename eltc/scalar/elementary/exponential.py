"""exp, exp2 and expm1, and the reduction exp(x) = 2ⁿ·exp(r) that other functions share."""

from __future__ import annotations

import math
from typing import NamedTuple

from eltc.base.dtypes import F32, DType
from eltc.scalar.elementary.coefficients import EXP, EXP2, EXPM1, LN2
from eltc.scalar.elementary.floats import clamp, exponent_bias, mantissa_bits, polynomial, raw, rounder
from eltc.scalar.machine import either, scalef
from eltc.scalar.ranges import if_at_most
from eltc.scalar.values import Value, bitcast, copy_sign, fabs, greater, lesser, mad, select


class Reduced(NamedTuple):
    """x as n·ln(2) + r, where |r| <= ln(2)/2 and r = head + n·(the low part of -ln 2)."""

    field: Value  # a float whose low bits hold n plus an offset
    n: Value
    head: Value

    @property
    def r(self) -> Value:
        return mad(self.n, -LN2[self.n.dtype][1], self.head)

    @property
    def tail(self) -> Value:
        """r - head."""
        return self.n * -LN2[self.n.dtype][1]


def reduce(x: Value, offset: int) -> Reduced:
    shift = rounder(x.dtype) + offset
    field = mad(x, 1 / math.log(2), shift)
    n = field - shift
    return Reduced(field, n, mad(n, -LN2[x.dtype][0], x))


def power_of_two(field: Value) -> Value:
    """2ⁿ from a field whose offset is the bias. It is 0 for n = -bias."""
    return bitcast(raw(field) << mantissa_bits(field.dtype), field.dtype)


def two_factors(field: Value) -> tuple[Value, Value]:
    """2ⁿ as a product, from a field whose offset is twice the bias, so that n has twice the range."""
    first = raw(field) >> 1 << mantissa_bits(field.dtype)
    return bitcast(first, field.dtype), bitcast(raw(power_of_two(field)) - first, field.dtype)


def scale(x: Value, field: Value) -> Value:
    """x·2ⁿ, from a field as for `two_factors`."""
    first, second = two_factors(field)
    return x * first * second


def exp_near_zero(r: Value, factor: float = 1) -> Value:
    """factor·exp(r) for a reduced r. The factor costs no step, and a power of two no accuracy."""
    return polynomial(r, [factor * coefficient for coefficient in (1, 1, *EXP[r.dtype])])


def curvature(r: Value, addend: Value) -> Value:
    """exp(r) - 1 - r + addend for a reduced r."""
    return mad(r * r, polynomial(r, EXPM1[r.dtype]), addend)


def saturation(dtype: DType) -> float:
    """Beyond this on either side, exp(x) rounds to 0 or overflows by far."""
    return (exponent_bias(dtype) + mantissa_bits(dtype) + 2) * math.log(2)


def headroom_of(dtype: DType) -> int:
    """Binades below the normal numbers in which x·exp(x) is not yet 0.

    It is odd, as the bias is, so that both ways of computing swish round a tie in the reduction alike.
    """
    return mantissa_bits(dtype) + 14 | 1


def vanishing(dtype: DType) -> float:
    """The x for which the power of two of `factors` is 0."""
    return -(exponent_bias(dtype) + headroom_of(dtype)) * math.log(2)


def factors(x: Value, low: Value | None = None, factor: float = 1) -> tuple[Value, Value]:
    """factor·exp(x + low) as a small number times a power of two. Both are normal, down to `vanishing`."""
    headroom = headroom_of(x.dtype)
    reduced = reduce(x, exponent_bias(x.dtype) + headroom)
    r = reduced.r if low is None else reduced.r + low
    return exp_near_zero(r, factor * 2.0**-headroom), power_of_two(reduced.field)


def usable_error(error: Value) -> Value:
    """The low part of an argument, or 0 where it is large or NaN because the argument is out of range."""
    return select(fabs(error) < 2.0**-7, error, 0)


def exp_of_negative(x: Value) -> Value:
    """exp(x) for x <= 0."""
    small, power = factors(greater(vanishing(x.dtype), x))
    return small * power


def expm1_of_negative(x: Value) -> Value:
    """exp(x) - 1 for x < 0."""
    bias = exponent_bias(x.dtype)
    reduced = reduce(greater(-bias * math.log(2), x), bias)
    r, power = reduced.r, power_of_two(reduced.field)
    return mad(curvature(r, r), power, power - 1)


def exp(x: Value) -> Value:
    limit = saturation(x.dtype)
    reduced = reduce(clamp(x, -limit, limit), 2 * exponent_bias(x.dtype))
    near_one = exp_near_zero(reduced.r)
    by_factors = if_at_most(x, 0, exp_of_negative(x), scale(near_one, reduced.field))
    return either(scalef(near_one, reduced.n), by_factors) if x.dtype == F32 else by_factors


def exp2(x: Value) -> Value:
    bias = exponent_bias(x.dtype)
    x, shift = clamp(x, -bias - mantissa_bits(x.dtype) - 2, bias + 2), rounder(x.dtype) + 2 * bias
    field = x + shift
    return scale(polynomial(x - (field - shift), (1, *EXP2[x.dtype])), field)


def expm1(x: Value) -> Value:
    bias, negligible = exponent_bias(x.dtype), mantissa_bits(x.dtype) + 8
    reduced = reduce(clamp(x, -negligible * math.log(2), saturation(x.dtype)), 2 * bias)
    inverse = power_of_two(rounder(x.dtype) + bias - lesser(negligible, reduced.n))
    # 2ⁿ·(1 - 2⁻ⁿ + exp(r) - 1), summed so that what cancels is exact.
    total = ((1 - inverse) + reduced.head) + curvature(reduced.r, reduced.tail)
    return copy_sign(scale(total, reduced.field), x)
