"""frexp, ldexp and the cube root, which work on a float's exponent."""

from __future__ import annotations

from eltc.base import dtypes
from eltc.base.dtypes import I32, DType
from eltc.scalar.elementary.exponential import exp2
from eltc.scalar.elementary.floats import exponent_bias, mantissa_bits, normalized, raw, rough_quotient
from eltc.scalar.elementary.logarithm import log2
from eltc.scalar.values import (
    Value,
    bitcast,
    const,
    convert,
    copy_sign,
    fabs,
    greater,
    is_finite,
    lesser,
    not_equal,
    select,
    two_product,
)


def _power_of_two(exponent: Value, dtype: DType) -> Value:
    """2 to the power of an int32 within the normal range."""
    return bitcast(convert(exponent + exponent_bias(dtype), dtypes.signed_like(dtype)) << mantissa_bits(dtype), dtype)


def frexp(x: Value) -> tuple[Value, Value]:
    """A magnitude from 0.5 up to 1, and an int32. Zero, infinities and NaN stay as they are, with 0."""
    width, (size, was_subnormal) = mantissa_bits(x.dtype), normalized(fabs(x))
    fraction = copy_sign(bitcast(raw(size) & (1 << width) - 1 | raw(const(0.5, x.dtype)), x.dtype), x)
    exponent = convert(raw(size) >> width, I32) - (exponent_bias(x.dtype) - 1) - convert(was_subnormal, I32) * width
    is_ordinary = is_finite(x) & not_equal(size, 0)
    return select(is_ordinary, fraction, x), select(is_ordinary, exponent, 0)


def ldexp(x: Value, n: Value) -> Value:
    """The first of its two products is exact, so a subnormal result is rounded once."""
    (fraction, exponent), far = frexp(x), exponent_bias(x.dtype) + mantissa_bits(x.dtype) + 2
    total = lesser(greater(exponent + convert(lesser(greater(n, -2 * far), 2 * far), I32), -far), far)
    return fraction * _power_of_two(total >> 1, x.dtype) * _power_of_two(total - (total >> 1), x.dtype)


def cbrt(x: Value) -> Value:
    """An estimate for a value near 1, corrected by its exact remainder."""
    (fraction, exponent), lift = frexp(fabs(x)), 400  # which keeps the dividend positive
    third = (exponent + 3 * lift) / 3 - lift
    reduced = fraction * _power_of_two(exponent - 3 * third, x.dtype)
    root = exp2(log2(reduced) * (1 / 3))
    square, square_error = two_product(root, root)
    cube, cube_error = two_product(square, root)
    root = root + rough_quotient((reduced - cube) - cube_error - square_error * root, 3 * square)
    return select(is_finite(x) & not_equal(x, 0), copy_sign(root * _power_of_two(third, x.dtype), x), x)
