"""power and hypot."""

from __future__ import annotations

import math

from eltc.base.dtypes import F32
from eltc.scalar.elementary import exponential, logarithm
from eltc.scalar.elementary.coefficients import ARCTANH_PRECISE, LN2, THIRD
from eltc.scalar.elementary.floats import (
    clamp,
    exponent_bias,
    flip_sign,
    is_positive_normal,
    normalized,
    ordered_sum,
    polynomial,
    raw,
    rough_quotient,
    sign_of,
)
from eltc.scalar.elementary.power_tables import power_by_tables
from eltc.scalar.machine import either
from eltc.scalar.values import (
    Value,
    const,
    equal,
    fabs,
    floor,
    greater,
    is_finite,
    is_nan,
    mad,
    not_equal,
    rarely,
    select,
    sqrt,
    two_product,
)


def _half_log(n: Value, f: Value) -> tuple[Value, Value]:
    """log(2ⁿ·(1 + f))/2 as a sum, with the 8 or 11 further bits that the exponential will use up."""
    dtype = f.dtype
    # log(1 + f)/2 = arctanh(s) = s + s³·(1/3 + s²·P(s²)), where s = f/(f + 2).
    inverse = rough_quotient(1, f + 2)
    s = f * inverse
    product, product_error = two_product(s, f)
    s_low = ((mad(s, -2, f) - product) - product_error) * inverse
    square, square_low = two_product(s, s)
    cube, cube_low = two_product(square, s)
    series = polynomial(square, ARCTANH_PRECISE[dtype])
    factor = mad(square, series, THIRD[dtype][0])
    factor_low = mad(square, series, THIRD[dtype][0] - factor) + THIRD[dtype][1]
    term, low = two_product(cube, factor)
    low = mad(mad(square_low, s, cube_low), factor, mad(cube, factor_low, low))
    low = mad(s_low, polynomial(square, (1, 1, 1)), low)  # the slope of arctanh is 1/(1 - s²)
    partial, first_error = ordered_sum(n * (LN2[dtype][0] / 2), s)
    high, second_error = ordered_sum(partial, term)
    return high, mad(n, LN2[dtype][1] / 2, (first_error + second_error) + low)


def _positive_power(n: Value, f: Value, y: Value) -> Value:
    log_high, log_low = _half_log(n, f)
    twice, limit = y + y, exponential.saturation(y.dtype)
    high, low = two_product(twice, log_high)
    low = exponential.usable_error(mad(twice, log_low, low))
    reduced = exponential.reduce(clamp(high, -limit, limit), 2 * exponent_bias(y.dtype))
    low = mad(reduced.n, -LN2[y.dtype][1], low)
    change = reduced.head + exponential.curvature(reduced.head + low, low)
    return exponential.scale(change + 1, reduced.field)


def _parity(y: Value) -> tuple[Value, Value]:
    """Whether y is an integer, and whether it is an odd one."""
    integer, half = equal(floor(y), y), y * 0.5
    return integer, integer & not_equal(floor(half), half)


def _with_sign(x: Value, y: Value, magnitude: Value) -> Value:
    """Gives a power its sign, for an x that is normal, or NaN as missing data often is."""
    integer, odd = _parity(y)
    if_negative = select(odd, -1, select(integer, 1, const(math.nan, x.dtype)))
    return select(x > 0, magnitude, magnitude * select(x < 0, if_negative, x))


def _with_special_values(x: Value, y: Value, magnitude: Value) -> Value:
    size = fabs(x)
    zero, infinite = equal(normalized(size)[0], 0), equal(size, math.inf)
    extreme = select(zero ^ (y > 0), math.inf, const(0, x.dtype))
    magnitude = select(zero | infinite, extreme, select(equal(size, 1), 1, magnitude))
    integer, odd = _parity(y)
    result = select(odd, flip_sign(magnitude, sign_of(x)), magnitude)
    undefined = is_nan(x) | is_nan(y) | ((x < 0) & ~(integer | zero | infinite))
    return select(equal(x, 1) | equal(y, 0), 1, select(undefined, math.nan, result))


def power(x: Value, y: Value) -> Value:
    size = fabs(x)
    any_magnitude = _positive_power(*logarithm.decompose_any(size), y)

    def completed(magnitude: Value, in_range: Value) -> Value:
        """`magnitude` holds for a normal `size`, where it is also `in_range`."""
        holds = in_range & is_positive_normal(size)
        is_needed = raw(size) - 1 < raw(const(math.inf, x.dtype)) - 1  # it is not for 0, infinity and NaN
        (right,) = rarely(is_needed & ~holds, [any_magnitude], [magnitude])
        is_special = ~(holds | (is_nan(x) & not_equal(y, 0)))
        (general,) = rarely(is_special, [_with_special_values(x, y, right)], [_with_sign(x, y, magnitude)])
        return rarely(~(in_range & is_positive_normal(x)), [general], [magnitude])[0]

    # Taken apart, a NaN would be a huge number, and a CPU is slow at a power of that which underflows.
    n, f = logarithm.decompose(size)
    by_series = completed(_positive_power(mad(size, 0, n), f, y), is_finite(y + y))
    return either(completed(*power_by_tables(size, y)), by_series) if x.dtype == F32 else by_series


def hypot(x: Value, y: Value) -> Value:
    x, y, bias = fabs(x), fabs(y), exponent_bias(x.dtype)
    larger, edge, step = greater(x, y), 2.0 ** (bias // 3), 2.0 ** (2 * bias // 3)

    def by_size(if_huge: float, if_tiny: float) -> Value:
        return select(larger > edge, if_huge, select(larger < 1 / edge, if_tiny, const(1, x.dtype)))

    factor = by_size(1 / step, step)
    a, b = x * factor, y * factor
    length = sqrt(mad(a, a, b * b)) * by_size(step, 1 / step)
    return select(equal(x, math.inf) | equal(y, math.inf), math.inf, length)
