"""arcsin, arccos, arctan and arctan2."""

from __future__ import annotations

import math

from eltc.scalar.elementary.coefficients import ARCSIN, ARCTAN, QUARTER_PI
from eltc.scalar.elementary.floats import flip_sign, polynomial, sign_of
from eltc.scalar.values import Value, const, equal, fabs, lesser, mad, relaxable, select, sign_bit, sqrt

# From this ratio on an angle is measured from the diagonal. It is then above 1/2, where a ULP is wider.
_NEAR_DIAGONAL = 0.55


def _angle(count: Value, t: Value, square: Value, series: tuple[float, ...]) -> Value:
    """count·π/4 + t + t·square·P(square)."""
    # With 3/4 for π/4 the first sum stays below the result, so it never rounds in a wider binade.
    high, low = QUARTER_PI[t.dtype]
    return mad(count, high, t) + mad(t * square, polynomial(square, series), count * low)


def _half_angle(size: Value) -> tuple[Value, Value, Value]:
    """Whether size > 1/2; then (1 - size)/2, else size²; and twice the root of the former."""
    # arccos(size) = 2·arcsin(√((1 - size)/2))
    folded = mad(size, -0.5, 0.5)
    return size > 0.5, lesser(size * size, folded), sqrt(mad(size, -2, 2))


def arcsin(x: Value) -> Value:
    size = fabs(x)
    steep, square, chord = _half_angle(size)
    count, t = select(steep, 2, const(0, x.dtype)), select(steep, -chord, size)
    return flip_sign(_angle(count, t, square, ARCSIN[x.dtype]), sign_of(x))


def arccos(x: Value) -> Value:
    steep, square, chord = _half_angle(fabs(x))
    count = select(steep, select(x < 0, 4, const(0, x.dtype)), 2)
    t = select(steep, flip_sign(chord, sign_of(x)), -x)
    return _angle(count, t, square, ARCSIN[x.dtype])


def _from_eighths(count: Value, t: Value) -> Value:
    """count·π/4 + arctan(t)."""
    return _angle(count, t, t * t, ARCTAN[t.dtype])


def arctan(x: Value) -> Value:
    size = fabs(x)
    flat, steep = size < _NEAR_DIAGONAL, size > 1 / _NEAR_DIAGONAL
    top = select(flat, size, select(steep, -1, size - 1))
    bottom = select(flat, 1, select(steep, size, size + 1))
    count = select(flat, 0, select(steep, 2, const(1, x.dtype)))
    return flip_sign(_from_eighths(count, relaxable(top / bottom)), sign_of(x))


def arctan2(y: Value, x: Value) -> Value:
    rise, run = fabs(y), fabs(x)
    # Scaled so that near the diagonal the sum cannot overflow, nor the difference be subnormal.
    factor = select(run > 1, 0.25, const(2.0**60, x.dtype))
    a, b = rise * factor, run * factor
    flat, steep = a < b * _NEAR_DIAGONAL, b < a * _NEAR_DIAGONAL
    top = select(flat, rise, select(steep, -run, a - b))
    bottom = select(flat, run, select(steep, rise, a + b))
    zeros = equal(rise + run, 0)
    infinities = equal(rise, math.inf) & equal(run, math.inf)
    t = select(zeros | infinities, 0, relaxable(top / bottom))
    count = select(flat | zeros, 0, select(steep, 2, const(1, x.dtype)))
    angle = _from_eighths(select(sign_bit(x), 4 - count, count), flip_sign(t, sign_of(x)))
    return flip_sign(angle, sign_of(y))
