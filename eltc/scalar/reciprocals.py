"""A constant's reciprocal in two terms, with a proof that x·high + x·low is the correctly rounded x/d for every x.

Let a float have p bits, and take x and d as integers of p bits. The sum is within 2²⁻²ᵖ of the quotient, relatively,
so the two round alike unless a midpoint between floats lies that near. A midpoint is an odd integer m of p + 1 bits,
and its distance is k = x·2ˢ - d·m, in units of over 2⁻²ᵖ⁻¹, where s is p or p + 1. So |k| is at most 8. Each k
fixes x modulo d, which leaves a few dividends, and those are tried in exact arithmetic.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

_NEAR = 9  # the bound on |k|, with room for the error's terms of higher order


class Reciprocal(NamedTuple):
    """Both terms have one sign, so that zeros and infinities keep theirs."""

    high: float
    low: float


@functools.lru_cache(maxsize=256)
def proved_reciprocal(divisor: float, precision: int) -> Reciprocal | None:
    """None for about one divisor in 15, which must be finite and no power of two. x·low must not underflow."""
    fraction, exponent = math.frexp(abs(divisor))
    whole = int(math.ldexp(fraction, precision))
    high = _rounded(Fraction(1, whole), precision, math.floor)
    low = _rounded(Fraction(1, whole) - high, precision)
    for x in _near_a_midpoint(whole, precision):
        if _rounded(x * high + _rounded(x * low, precision), precision) != _rounded(Fraction(x, whole), precision):
            return None
    return Reciprocal(*(math.copysign(math.ldexp(term, precision - exponent), divisor) for term in (high, low)))


def _near_a_midpoint(divisor: int, precision: int) -> Iterator[int]:
    twos = divisor & -divisor  # which must divide k too
    odd, least = divisor // twos, 1 << precision - 1
    for shift, k, sign in itertools.product((precision, precision + 1), range(twos, _NEAR + 1, twos), (1, -1)):
        x = sign * k * pow(2, -shift, odd)
        yield from range(least + (x - least) % odd, 2 * least, odd)


def _rounded(x: Fraction, precision: int, to_integer: Callable[[Fraction], int] = round) -> Fraction:
    """A positive number, to so many bits. `round` takes halves to even."""
    unit = Fraction(2) ** (x.numerator.bit_length() - x.denominator.bit_length() - precision)
    unit *= 2 if x >= unit * 2**precision else 1
    return to_integer(x / unit) * unit
