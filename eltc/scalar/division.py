"""Exact division by a value that does not change in the loop, without a divide instruction.

With r the rounded 1/d, the product q = x·r is corrected by its exact remainder: q - (q·d - x)·r, in two fused
multiply-adds. That is the correctly rounded x/d wherever no step overflows or underflows (Brisebarre, Muller and
Raina, 2004). A vector that has any other value takes the real division.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import F32, F64
from eltc.scalar.machine import unless_nan
from eltc.scalar.program import ScalarProgram, always_run
from eltc.scalar.rewriting import Invariants, replace, rewrite
from eltc.scalar.values import Value, bitcast, bits, const, fabs, fma, select, speculate

# The divider works beside the other units, so it costs nothing in a body with more than this for each division.
_HIDDEN_BY = 14


def without_division(roots: Sequence[Value], invariants: Invariants) -> list[Value]:
    def is_replaceable(x: Value) -> bool:
        if x.primitive != "div" or x.dtype not in (F32, F64) or x.rounding != "exact" or x in invariants:
            return False
        return x.args[1] in invariants and not _is_power_of_two(x.args[1])

    def before_rounding(x: Value) -> Value:
        """A quotient that underflows rounds to 0 however it is computed, and one that overflows is NaN."""
        if x.primitive != "round" or not is_replaceable(quotient := x.args[0]):
            return x
        return x.with_args((unless_nan(_corrected(*quotient.args), quotient), x.args[1]))

    roots = rewrite(roots, before_rounding)
    program = ScalarProgram.of(roots, invariants)
    divisions = set(filter(is_replaceable, always_run(roots)))
    if program.cost > _HIDDEN_BY * len(divisions):
        return roots
    return replace(roots, divisions, lambda x: _guarded(*x.args))


def _is_power_of_two(x: Value) -> bool:
    """The compiler multiplies by the reciprocal of such a constant."""
    return x.primitive == "const" and abs(math.frexp(x.literal)[0]) == 0.5


def _moderate(x: Value) -> float:
    """A divisor must be within this factor of 1, and a dividend above its inverse squared, for an exact remainder."""
    return 2.0 ** (np.finfo(x.dtype).maxexp // 4)


def _corrected(x: Value, divisor: Value) -> Value:
    """It is NaN if the divisor is not moderate."""
    size = fabs(divisor)
    reciprocal = select((size >= 1 / _moderate(x)) & (size <= _moderate(x)), 1 / divisor, math.nan)
    estimate = x * reciprocal
    return fma(-fma(estimate, divisor, -x), reciprocal, estimate)


def _guarded(x: Value, divisor: Value) -> Value:
    unsigned, size = dtypes.unsigned_like(x.dtype), fabs(divisor)
    # A zero keeps its sign only if the divisor is positive.
    sign = bits(divisor) & bits(const(-0.0, x.dtype))
    fast = _corrected(bitcast(bits(x) ^ sign, x.dtype), size)
    tiny = bitcast(fabs(x), unsigned) - 1 < bitcast(const(_moderate(x) ** -2, x.dtype), unsigned)
    return speculate(fast, tiny | ~(fabs(fast) < math.inf), x / divisor)
