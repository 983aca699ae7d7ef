"""Exact division by a value that does not change in the loop, without a divide instruction.

With r the rounded 1/d, the product q = x·r is corrected by its exact remainder: q - (q·d - x)·r, in two fused
multiply-adds. That is the correctly rounded x/d wherever no step overflows or underflows (Brisebarre, Muller and
Raina, 2004). A vector that has any other value takes the real division. Two steps are enough for most constants
(`reciprocals.py`), and for a quotient that is only rounded to an 8-bit code.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, I32
from eltc.scalar.elementary.floats import mantissa_bits, smallest_normal
from eltc.scalar.machine import ROUNDINGS, rounds_alike
from eltc.scalar.program import ScalarProgram, always_run
from eltc.scalar.ranges import Ranges, magnitude
from eltc.scalar.reciprocals import proved_reciprocal
from eltc.scalar.rewriting import Invariants, replace, rewrite
from eltc.scalar.values import Value, bitcast, bits, const, convert, equal, fabs, fma, select, speculate

# The divider works beside the other units, so it costs nothing in a body with more than this for each use of it.
_HIDDEN_BY = 14
_MARGIN = 15  # over the error of 12 units in `_for_a_code`; one divisor in 2,000 is not proved


def without_division(roots: Sequence[Value], invariants: Invariants) -> list[Value]:
    def is_replaceable(x: Value) -> bool:
        if x.primitive != "div" or x.dtype not in (F32, F64) or x.rounding != "exact" or x in invariants:
            return False
        return x.args[1] in invariants and not _is_power_of_two(x.args[1])

    def before_rounding(x: Value) -> Value:
        if x.primitive not in ROUNDINGS or not is_replaceable(quotient := x.args[0]):
            return x
        return x.with_args((_for_a_code(*quotient.args), x.args[1]))

    roots = rewrite(roots, before_rounding)
    program = ScalarProgram.of(roots, invariants)
    in_the_divider = [x for x in always_run(roots) if x.primitive in ("div", "sqrt") and x not in invariants]
    divisions = set(filter(is_replaceable, in_the_divider))
    if not divisions or program.cost > _HIDDEN_BY * sum(not _is_power_of_two(x.args[-1]) for x in in_the_divider):
        return roots
    ranges = Ranges()

    def quotient(x: Value) -> Value:
        by_constant = _by_a_constant(x.args[0], x.args[1], ranges)
        return _guarded(x.args[0], x.args[1], ranges) if by_constant is None else by_constant

    return replace(roots, divisions, quotient)


def _is_power_of_two(x: Value) -> bool:
    """The compiler multiplies by the reciprocal of such a constant."""
    return x.primitive == "const" and abs(math.frexp(x.literal)[0]) == 0.5


def _moderate(x: Value) -> float:
    """A divisor must be within this factor of 1, and a dividend between its powers -2.5 and 2.

    The quotient is then a normal number, and the remainder is exact. A square root is never below that range.
    """
    return 2.0 ** (np.finfo(x.dtype).maxexp // 4)


def _is_moderate(divisor: Value) -> Value:
    return (fabs(divisor) >= 1 / _moderate(divisor)) & (fabs(divisor) <= _moderate(divisor))


def _for_a_code(x: Value, divisor: Value) -> Value:
    """A float32 that rounds to the 8-bit code that x/divisor does, from a reciprocal in two terms.

    Before its one rounding, x·high + x·low is within 12·2⁻⁴⁹ of the quotient, relatively. So the code can differ only
    for a quotient that near to m, a midpoint between a threshold k + ½ and a float beside it. As an integer of 25 bits,
    m is ±1 modulo 2¹⁶, since |k| < 256. With d the divisor's 24 bits, x - d·m is then ±d modulo 2¹⁶, and not 0. It is
    also the distance to m, in units of over 2⁻⁴⁹. So the low 16 bits of a divisor prove it for every x.
    """
    reciprocal, low_bits = 1 / divisor, bits(divisor) & 0xFFFF
    # Below the true reciprocal in size, so that `low` has its sign and is never 0. An infinite x then stays infinite.
    high = bitcast(bits(reciprocal) - convert(fma(reciprocal, divisor, -1) >= 0, I32), F32)
    low = fma(-high, divisor, 1) * reciprocal
    is_proved = _is_moderate(divisor) & (equal(low_bits, 0) | ((low_bits > _MARGIN) & (low_bits < 0x10000 - _MARGIN)))
    return rounds_alike(fma(x, high, x * select(is_proved, low, math.nan)), ~is_proved, x / divisor)


def _by_a_constant(x: Value, divisor: Value, ranges: Ranges) -> Value | None:
    """Only a dividend so small that its product with the low term underflows needs the real division."""
    if divisor.literal is None or not 1 / _moderate(x) <= abs(divisor.literal) <= _moderate(x):
        return None
    if (reciprocal := proved_reciprocal(divisor.literal, mantissa_bits(x.dtype) + 1)) is None:
        return None
    fast = fma(x, reciprocal.high, x * reciprocal.low)
    tiny = 2 * smallest_normal(x.dtype) / min(abs(reciprocal.low), 1)
    if _least_size(x, ranges) >= tiny:
        return fast
    return speculate(fast, _wrapped(_size(x, ranges)) <= _above_zero(tiny, x), x / divisor)


def _corrected(x: Value, divisor: Value) -> Value:
    reciprocal = 1 / divisor
    estimate = x * reciprocal
    return fma(-fma(estimate, divisor, -x), reciprocal, estimate)


def _guarded(x: Value, divisor: Value, ranges: Ranges) -> Value:
    """A fast quotient, with a true division where that is in doubt.

    It leaves out the tests that the ranges of its operands decide.
    """
    if ranges[divisor].low >= 0:
        fast = _corrected(x, divisor)
    else:  # a zero keeps its sign only if the divisor is positive
        sign = bits(divisor) & bits(const(-0.0, x.dtype))
        fast = _corrected(bitcast(bits(x) ^ sign, x.dtype), fabs(divisor))
    size, (least, largest) = _size(x, ranges), dtypes.integer_range(bits(x).dtype)
    tiny, huge = _moderate(x) ** -2.5, bits(const(_moderate(x) ** 2, x.dtype))
    if _least_size(x, ranges) >= tiny:
        return speculate(fast, size >= select(_is_moderate(divisor), huge, least), x / divisor)
    doubt = _wrapped(size) <= select(_is_moderate(divisor), _above_zero(tiny, x), largest)
    may_overflow = magnitude(ranges[x]).high >= _moderate(x) ** 2
    return speculate(fast, doubt | (size >= huge) if may_overflow else doubt, x / divisor)


def _size(x: Value, ranges: Ranges) -> Value:
    """An integer in the order of the magnitudes. It may be negative for -0.0 and NaN, which need no care."""
    return bits(x if ranges[x].low >= 0 else fabs(x))


def _wrapped(size: Value) -> Value:
    """Adding the largest integer makes the least of a size just above 0, and the largest of 0 itself."""
    return size + dtypes.integer_range(size.dtype)[1]


def _above_zero(limit: float, like: Value) -> Value:
    """The bound on a wrapped size that is above 0, and at most `limit`."""
    dtype = bits(like).dtype
    return const(dtypes.integer_range(dtype)[0] + const(limit, like.dtype).immediate, dtype)


def _least_size(x: Value, ranges: Ranges) -> float:
    """A bound below every magnitude of `x` but 0."""
    if x.primitive == "assumed":
        return _least_size(x.args[0], ranges)
    if x.primitive == "sqrt":
        return math.sqrt(np.finfo(x.dtype).smallest_subnormal) / 2
    if x.primitive == "from_half":
        return float(np.finfo(np.float16).smallest_subnormal)
    is_whole = x.primitive == "convert" and not dtypes.is_float(x.args[0].dtype)
    return max(float(magnitude(ranges[x]).low), is_whole)
