"""sinh, cosh and tanh, and their inverses."""

from __future__ import annotations

import math

from eltc.scalar.elementary import exponential
from eltc.scalar.elementary.coefficients import SINH, TANH
from eltc.scalar.elementary.floats import (
    exponent_bias,
    flip_sign,
    mantissa_bits,
    odd_series,
    ordered_sum,
    rough_quotient,
    sign_of,
)
from eltc.scalar.elementary.logarithm import log1p
from eltc.scalar.values import Value, const, fabs, lesser, mad, relaxable, select, sqrt

# tanh rounds to 1 from here on, in either type.
_TANH_LIMIT = 20


def _half_exp(x: Value) -> Value:
    """exp(x)/2 for x >= 0, rounded little more than once. It is finite a little longer than exp(x) is."""
    reduced = exponential.reduce(lesser(exponential.saturation(x.dtype), x), 2 * exponent_bias(x.dtype) - 1)
    high, low = ordered_sum(1, reduced.head)
    return exponential.scale(high + exponential.curvature(reduced.r, reduced.tail + low), reduced.field)


def sinh(x: Value) -> Value:
    size = fabs(x)
    half = _half_exp(size)
    return flip_sign(select(size < 1, odd_series(size, SINH[x.dtype]), half - rough_quotient(0.25, half)), sign_of(x))


def cosh(x: Value) -> Value:
    half = _half_exp(fabs(x))
    return half + rough_quotient(0.25, half)


def tanh(x: Value) -> Value:
    size = lesser(_TANH_LIMIT, fabs(x))
    reduced = exponential.reduce(size + size, exponent_bias(x.dtype))
    total = mad(exponential.exp_near_zero(reduced.r), exponential.power_of_two(reduced.field), 1)
    return flip_sign(select(size < 0.625, odd_series(size, TANH[x.dtype]), 1 - rough_quotient(2, total)), sign_of(x))


def _log1p_unless_large(size: Value, argument: Value) -> Value:
    """The logarithm in asinh and acosh. For a large size, whose square may overflow, both inverses are log(2·size)."""
    is_large = size > 2.0 ** (mantissa_bits(size.dtype) + 2)
    return log1p(select(is_large, size, argument)) + select(is_large, math.log(2), const(0, size.dtype))


def arcsinh(x: Value) -> Value:
    size, square = fabs(x), x * x
    return flip_sign(_log1p_unless_large(size, size + relaxable(square / (1 + sqrt(1 + square)))), sign_of(x))


def arccosh(x: Value) -> Value:
    above = x - 1
    return select(x < 1, math.nan, _log1p_unless_large(x, above + sqrt(mad(above, above, above + above))))


def arctanh(x: Value) -> Value:
    size = fabs(x)
    return flip_sign(select(size > 1, math.nan, 0.5 * log1p(relaxable((size + size) / (1 - size)))), sign_of(x))
