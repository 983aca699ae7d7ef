"""Reduces an angle to a count of quarter turns and a rest of at most about π/4."""

from __future__ import annotations

import math
from itertools import pairwise

from eltc.base import dtypes
from eltc.scalar.elementary.coefficients import HALF_PI, HALF_PI_PARTS, INVERSE_TWO_PI_WORDS, REDUCTION_LIMIT
from eltc.scalar.elementary.floats import exponent_bias, mantissa_bits, ordered_sum, raw, rounder
from eltc.scalar.values import Value, bits, const, convert, equal, mad, rarely, select, two_product, two_sum


def reduce(x: Value) -> tuple[Value, ...]:
    """For x >= 0: an integer whose low two bits are the quadrant, and the rest as a high and a low part."""
    return rarely(x > REDUCTION_LIMIT[x.dtype][0], _reduce_huge(x), _reduce_moderate(x))


def _reduce_moderate(x: Value) -> tuple[Value, Value, Value]:
    """Cody and Waite's method: π/2 is subtracted in parts whose multiples are exact."""
    first, second, third, *others = HALF_PI_PARTS[x.dtype]
    field = mad(x, 2 / math.pi, rounder(x.dtype))
    n = field - rounder(x.dtype)
    exact = mad(n, -second, mad(n, -first, x))
    high = mad(n, -third, exact)
    low = mad(n, -third, exact - high)
    for part in others:
        low = mad(n, -part, low)
    return raw(field), high, low


def _high_word(a: Value, b: Value) -> Value:
    """The upper half of the product of two unsigned integers."""
    half = 4 * a.dtype.itemsize
    mask = (1 << half) - 1
    a_high, a_low, b_high, b_low = a >> half, a & mask, b >> half, b & mask
    cross = a_high * b_low + (a_low * b_low >> half)
    return a_high * b_high + (cross >> half) + (a_low * b_high + (cross & mask) >> half)


def _window(table: tuple[int, ...], start: Value) -> list[Value]:
    """Three words of `table`, from the bit `start` on."""
    width = 8 * start.dtype.itemsize
    index, shift = start >> width.bit_length() - 1, start & width - 1
    words = [const(word, start.dtype) for word in table[:4]]
    for i in range(1, len(table) - 3):
        words = [select(equal(index, i), new, old) for new, old in zip(table[i : i + 4], words)]
    return [word << shift | following >> 1 >> width - 1 - shift for word, following in pairwise(words)]


def _reduce_huge(x: Value) -> tuple[Value, Value, Value]:
    """Payne and Hanek's method: only the bits of 1/(2π) that give neither whole turns nor noise multiply."""
    dtype, mantissa, width = x.dtype, mantissa_bits(x.dtype), 8 * x.dtype.itemsize
    significand = raw(x) & (1 << mantissa) - 1 | 1 << mantissa
    start = (raw(x) >> mantissa) - (exponent_bias(dtype) + mantissa - width)
    first, second, third = _window(INVERSE_TWO_PI_WORDS[dtype], start)
    # The fraction of a turn, in two words.
    carried = _high_word(significand, third)
    lower = significand * second + carried
    upper = significand * first + _high_word(significand, second) + convert(lower < carried, lower.dtype)
    quadrant = upper + (1 << width - 3) >> width - 2
    rest = bits(upper - (quadrant << width - 2))
    # Half a word converts exactly.
    half, signed = width // 2, dtypes.signed_like(dtype)
    pieces = (rest >> half, rest & (1 << half) - 1, lower >> half, lower & (1 << half) - 1)
    high, *smaller = (convert(convert(p, signed), dtype) * 2.0 ** (2 - half * i) for i, p in enumerate(pieces, 1))
    low = select(x < math.inf, const(0, dtype), math.nan)
    for piece in smaller:
        high, error = two_sum(high, piece)
        low = low + error
    angle, error = two_product(high, HALF_PI[dtype][0])
    return quadrant, *ordered_sum(angle, mad(low, HALF_PI[dtype][0], mad(high, HALF_PI[dtype][1], error)))
