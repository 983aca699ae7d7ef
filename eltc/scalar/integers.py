"""Integer division, shifts and powers that are defined for every value."""

from __future__ import annotations

from eltc.base import dtypes
from eltc.scalar.values import Value, bitcast, const, convert, equal, lesser, not_equal, repeat_while, select


def trunc_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    """C's quotient and remainder. Both are 0 for a zero divisor, and the most negative over -1 wraps."""
    if not dtypes.is_signed(a.dtype):
        quotient = select(equal(b, 0), 0, a / select(equal(b, 0), 1, b))
    else:
        trivial = bitcast(b + 1, dtypes.unsigned_like(b.dtype)) < 2  # 0 and -1, which both can trap
        quotient = select(trivial, -a & b, a / select(trivial, 1, b))
    return quotient, select(equal(b, 0), 0, a - quotient * b)


def floor_divmod(a: Value, b: Value) -> tuple[Value, Value]:
    quotient, rest = trunc_divmod(a, b)
    if not dtypes.is_signed(a.dtype):
        return quotient, rest
    rounded_up = not_equal(rest, 0) & ((rest ^ b) < 0)
    return quotient - convert(rounded_up, a.dtype), select(rounded_up, rest + b, rest)


def euclidean_divide(a: Value, b: Value) -> Value:
    quotient, rest = trunc_divmod(a, b)
    return select(rest < 0, select(b < 0, quotient + 1, quotient - 1), quotient)


def shift(a: Value, count: Value, *, left: bool) -> Value:
    """A count that is negative, or the width or more, shifts all bits out."""
    last = 8 * a.dtype.itemsize - 1
    unsigned = bitcast(count, dtypes.unsigned_like(count.dtype))
    safe = bitcast(lesser(unsigned, last), a.dtype)
    if not left and dtypes.is_signed(a.dtype):
        return a >> safe
    return select(unsigned > last, 0, a << safe if left else a >> safe)


def power(base: Value, exponent: Value) -> Value:
    """Wraps. A negative exponent gives 0, or ±1 for a base of ±1."""
    one = const(1, base.dtype)
    if exponent.literal is not None and exponent.literal >= 0:
        result = one
        for digit in f"{exponent.literal:b}":
            result = result * result * base if digit == "1" else result * result
        return result
    negative = exponent < 0
    result, _, _ = repeat_while(
        lambda _, __, rest: not_equal(rest, 0),
        lambda total, square, rest: (
            select(equal(rest & 1, 0), total, total * square),
            square * square,
            rest >> 1,
        ),
        (one, base, select(negative, exponent & 1, exponent)),
    )
    return select(negative & ((base > 1) | (base + 1 < 0) | equal(base, 0)), 0, result)
