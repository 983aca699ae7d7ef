"""erf and erfc."""

from __future__ import annotations

from eltc.scalar.elementary import exponential
from eltc.scalar.elementary.coefficients import ERF, ERF_LIMIT, ERF_TAIL, ERFC, ERFC_LIMIT
from eltc.scalar.elementary.floats import exponent_bias, flip_sign, ordered_sum, polynomial, rough_quotient, sign_of
from eltc.scalar.values import Value, const, fabs, lesser, mad, relaxable, select, two_product


def erf(x: Value) -> Value:
    size = lesser(ERF_LIMIT[x.dtype][0], fabs(x))
    # x·(1 + P) would round once more, and x·P alone can be subnormal, so the sum is taken at a larger scale.
    lifted = size * 2.0**60
    small = mad(lifted, polynomial(size * size, ERF[x.dtype]), lifted) * 2.0**-60
    # The fourth root of erfc is smooth enough for one polynomial, which saves an exponential.
    root = polynomial(size - 1, ERF_TAIL[x.dtype])
    square = root * root
    return flip_sign(select(size < 1, small, mad(-square, square, 1)), sign_of(x))


def _erfc_tail(x: Value) -> Value:
    """erfc(x) from 1/2 to the limit. Each factor is a sum of two parts, so that only the result rounds."""
    top, top_low = ordered_sum(0.5625, polynomial(relaxable((x - 3) / (x + 3)), ERFC[x.dtype]))
    bottom, bottom_low = ordered_sum(x, const(0.4375, x.dtype))
    inverse = rough_quotient(1, bottom)
    ratio = top * inverse
    product, product_error = two_product(ratio, bottom)
    ratio_low = (((top - product) - product_error) + mad(-ratio, bottom_low, top_low)) * inverse

    exponent, exponent_low = two_product(-x, x)
    reduced = exponential.reduce(exponent, 2 * exponent_bias(x.dtype))
    r, r_low = ordered_sum(reduced.head, reduced.tail + exponent_low)
    leading, error = ordered_sum(1, r)
    decay, decay_low = ordered_sum(leading, exponential.curvature(r, mad(r_low, leading, error)))

    high, low = two_product(ratio, decay)
    return exponential.scale(high + mad(ratio, decay_low, mad(ratio_low, decay, low)), reduced.field)


def erfc(x: Value) -> Value:
    size = lesser(ERFC_LIMIT[x.dtype][0], fabs(x))
    leading, error = ordered_sum(1, -x)
    small = leading + mad(-x, polynomial(x * x, ERF[x.dtype]), error)
    tail = _erfc_tail(size)
    return select(size < 0.5, small, select(x < 0, 2 - tail, tail))
