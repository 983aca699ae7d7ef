"""sin, cos and tan."""

from __future__ import annotations

from eltc.scalar.elementary import quadrants
from eltc.scalar.elementary.coefficients import COS, SIN
from eltc.scalar.elementary.floats import flip_sign, ordered_sum, polynomial, rough_quotient, sign_of
from eltc.scalar.values import Value, equal, fabs, mad, select, two_product


def _sine_rest(high: Value, low: Value) -> Value:
    """sin(high + low) - high."""
    square = high * high
    return mad(high * square, polynomial(square, SIN[high.dtype]), low)


def _sine(quadrant: Value, high: Value, low: Value) -> Value:
    square = high * high
    cosine = 1 - mad(square, polynomial(square, [0.5, *(-c for c in COS[high.dtype])]), high * low)
    value = select(equal(quadrant & 1, 0), high + _sine_rest(high, low), cosine)
    return flip_sign(value, quadrant >> 1 << 8 * high.dtype.itemsize - 1)


def sin(x: Value) -> Value:
    return flip_sign(_sine(*quadrants.reduce(fabs(x))), sign_of(x))


def cos(x: Value) -> Value:
    quadrant, high, low = quadrants.reduce(fabs(x))
    return _sine(quadrant + 1, high, low)


def tan(x: Value) -> Value:
    quadrant, high, low = quadrants.reduce(fabs(x))
    # The sine and the cosine stay sums of two parts, since rounding both would spend the whole bound.
    square, square_low = two_product(high, high)
    sine = ordered_sum(high, _sine_rest(high, mad(square * -0.5, low, low)))
    leading, error = ordered_sum(1, square * -0.5)
    error = error - mad(square_low, 0.5, high * low)
    cosine = ordered_sum(leading, mad(square * square, polynomial(square, COS[x.dtype]), error))
    even = equal(quadrant & 1, 0)
    top, top_low = (select(even, s, c) for s, c in zip(sine, cosine))
    bottom, bottom_low = (select(even, c, s) for s, c in zip(sine, cosine))
    inverse = rough_quotient(1, bottom)
    quotient = top * inverse
    product, product_error = two_product(quotient, bottom)
    rest = ((top - product) - product_error) + mad(-quotient, bottom_low, top_low)
    return flip_sign(mad(rest, inverse, quotient), quadrant << 8 * x.dtype.itemsize - 1 ^ sign_of(x))
