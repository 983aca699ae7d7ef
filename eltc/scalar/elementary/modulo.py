"""fmod, remainder and floor_divide, with NumPy's bits."""

from __future__ import annotations

import math
from collections.abc import Callable

from eltc.scalar.elementary.floats import (
    exponent_bias,
    flip_sign,
    mantissa_bits,
    normalized,
    raw,
    sign_of,
    smallest_normal,
)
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
    is_finite,
    lesser,
    not_equal,
    rarely,
    repeat_while,
    select,
    two_product,
)

# Gets x, y and fmod(x, y), all multiplied by one power of two, and the inverse of that power, if any.
Finish = Callable[[Value, Value, Value, Value | None], Value]


def _short_rest(a: Value, b: Value) -> Value:
    """a mod b, exactly, for positive operands of moderate size whose quotient is below 2^mantissa."""
    product, error = two_product(floor(a / b), b)
    rest = (a - product) - error
    return select(rest < 0, rest + b, rest)  # the quotient may have rounded up to an integer


def _long_rest(a: Value, b: Value, is_scaled: Value, needed: Value) -> Value:
    """a mod b, by long division of the significands. Where `b` is scaled by 2^mantissa, so is the result."""
    dtype, mantissa = a.dtype, mantissa_bits(a.dtype)
    a, was_subnormal = normalized(a)
    fraction, one = (1 << mantissa) - 1, raw(const(1, dtype))
    top, bottom = (bitcast(raw(x) & fraction | one, dtype) for x in (a, b))

    def step(rest: Value, places: Value) -> tuple[Value, Value]:
        taken = lesser(places, mantissa - 1)
        return _short_rest(rest * bitcast((taken << mantissa) + bits(one), dtype), bottom), places - taken

    places = bits(raw(a) >> mantissa) - bits(raw(b) >> mantissa)
    places = places + (convert(is_scaled, places.dtype) - convert(was_subnormal, places.dtype)) * mantissa
    places = select(needed, places, 0)
    rest, _ = repeat_while(lambda _, places: places > 0, step, [_short_rest(top, bottom), places])
    return rest * bitcast(bits(b) & ~fraction, dtype)


def _divide(x: Value, y: Value, finish: Finish) -> Value:
    dtype, mantissa = x.dtype, mantissa_bits(x.dtype)
    a, b, moderate = fabs(x), fabs(y), 2.0 ** (exponent_bias(dtype) // 2)
    ordinary = (b > 1 / moderate) & (b < moderate) & (a < b * 2.0**mantissa)
    common = finish(x, y, flip_sign(_short_rest(a, b), sign_of(x)), None)

    # A tiny divisor is scaled up, or its remainder could be subnormal although the result is not.
    tiny = b < smallest_normal(dtype) * 2.0**mantissa
    unit, inverse = (select(tiny, 2.0**power, const(1, dtype)) for power in (mantissa, -mantissa))
    defined = is_finite(x) & (b * unit > 0)
    rest = select(a < b, a * unit, _long_rest(a, b * unit, tiny, defined & ~ordinary))
    rest = select(defined, flip_sign(rest, sign_of(x)), math.nan)
    return rarely(~ordinary, [finish(x * unit, y * unit, rest, inverse)], [common])[0]


def _opposes(rest: Value, y: Value) -> Value:
    return not_equal(rest, 0) & ((rest < 0) ^ (y < 0))


def fmod(x: Value, y: Value) -> Value:
    return _divide(x, y, lambda x, y, rest, inverse: rest if inverse is None else rest * inverse)


def remainder(x: Value, y: Value) -> Value:
    def finish(x: Value, y: Value, rest: Value, inverse: Value | None) -> Value:
        rest = copy_sign(select(_opposes(rest, y), rest + y, rest), y)
        return rest if inverse is None else rest * inverse

    return _divide(x, y, finish)


def floor_divide(x: Value, y: Value) -> Value:
    def finish(x: Value, y: Value, rest: Value, inverse: Value | None) -> Value:
        quotient = (x - rest) / y
        quotient = select(_opposes(rest, y), quotient - 1, quotient)
        whole = floor(quotient)
        whole = select(quotient - whole > 0.5, whole + 1, whole)
        if inverse is not None:
            whole = select(equal(y, 0), x * math.inf, whole)
        return flip_sign(fabs(whole), sign_of(x) ^ sign_of(y))

    return _divide(x, y, finish)
