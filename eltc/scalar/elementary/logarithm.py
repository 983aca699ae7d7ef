"""log, log2, log10 and log1p, from x = 2ⁿ·(1 + f) with 1 + f between √½ and √2."""

from __future__ import annotations

import math

from eltc.base.dtypes import F32
from eltc.scalar.elementary.coefficients import ARCTANH, LN2, LOG1P, LOG2_E, LOG10_2, LOG10_E
from eltc.scalar.elementary.floats import (
    exponent_bias,
    mantissa_bits,
    normalized,
    ordered_sum,
    polynomial,
    raw,
    rough_quotient,
)
from eltc.scalar.values import Value, bitcast, bits, const, convert, copy_sign, mad, relaxable, select, two_product


def decompose(x: Value) -> tuple[Value, Value]:
    """n and f of a positive normal number. Both are exact."""
    dtype, mantissa = x.dtype, mantissa_bits(x.dtype)
    lowest = raw(const(math.sqrt(0.5), dtype))
    distance = raw(x) - lowest
    f = bitcast((distance & (1 << mantissa) - 1) + lowest, dtype) - 1
    if dtype == F32:
        return convert(bits(distance) >> mantissa, dtype), f
    # AVX2 neither converts 64-bit integers nor shifts them with their sign.
    biased = raw(x) + (raw(const(1, dtype)).literal - lowest.literal) >> mantissa
    shifted = bitcast(biased | raw(const(2.0**mantissa, dtype)), dtype)
    return shifted - (2.0**mantissa + exponent_bias(dtype)), f


def decompose_any(x: Value) -> tuple[Value, Value]:
    """The same, for a subnormal number too."""
    normal, was_subnormal = normalized(x)
    n, f = decompose(normal)
    return select(was_subnormal, n - mantissa_bits(x.dtype), n), f


def _curvature(f: Value, addend: Value | float) -> Value:
    """log(1 + f) - f + addend."""
    if f.dtype == F32:
        return mad(f * f, mad(polynomial(f, LOG1P[F32]), f, -0.5), addend)
    # log(1 + f) is 2·arctanh(s), and 2s is f - s·f. In float64 this division saves a dozen terms.
    s = relaxable(f / (f + 2))
    square, half_square = s * s, f * f * 0.5
    series = polynomial(square, [2 * coefficient for coefficient in ARCTANH[f.dtype]])
    return mad(s, mad(square, series, half_square), addend) - half_square


def natural(n: Value, f: Value, correction: Value | None = None) -> Value:
    """n·ln(2) + log(1 + f) + correction."""
    high, low = LN2[f.dtype]
    return mad(n, high, f + _curvature(f, n * low if correction is None else mad(n, low, correction)))


def _with_special_values(x: Value, result: Value) -> Value:
    lowest = select(x < 0, math.nan, const(-math.inf, x.dtype))
    return select(x <= 0, lowest, select(x < math.inf, result, x))


def _in_base(x: Value, log_of_two: tuple[float, ...], log_of_e: tuple[float, ...]) -> Value:
    """Rounds little more than once, so that powers of the base give integers."""
    n, f = decompose_any(x)
    product, product_error = two_product(f, log_of_e[0])
    total, total_error = ordered_sum(n * log_of_two[0], product)
    rest = mad(n, log_of_two[1], mad(f, log_of_e[1], product_error + total_error))
    return _with_special_values(normalized(x)[0], total + mad(_curvature(f, 0), log_of_e[0], rest))


def log(x: Value) -> Value:
    return _with_special_values(normalized(x)[0], natural(*decompose_any(x)))


def log2(x: Value) -> Value:
    return _in_base(x, (1, 0), LOG2_E[x.dtype])


def log10(x: Value) -> Value:
    return _in_base(x, LOG10_2[x.dtype], LOG10_E[x.dtype])


def log1p(x: Value) -> Value:
    total = x + 1
    lost = x - (total - 1)
    # Near zero the sum loses most of x, which is itself the f to use.
    near_zero = (x > -0.25) & (x < 0.375)
    n, f = decompose(total)
    result = natural(n, select(near_zero, x, f), select(near_zero, 0, rough_quotient(lost, total)))
    return _with_special_values(total, copy_sign(result, x))
