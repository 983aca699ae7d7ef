"""Building blocks: the layout of a float, polynomials, and sums that keep their rounding error."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.scalar.machine import PICK_ENTRIES, pick
from eltc.scalar.values import Operand, Value, bitcast, const, greater, lesser, mad, relaxable, select

# Longer polynomials run as two chains, since one chain leaves a CPU waiting for each step.
_LONGEST_CHAIN = 8


def mantissa_bits(dtype: DType) -> int:
    return int(np.finfo(dtype).nmant)


def exponent_bias(dtype: DType) -> int:
    return int(np.finfo(dtype).maxexp) - 1


def smallest_normal(dtype: DType) -> float:
    return float(np.finfo(dtype).smallest_normal)


def is_positive_normal(x: Value) -> Value:
    lowest, beyond = (const(limit, x.dtype).immediate for limit in (smallest_normal(x.dtype), np.inf))
    return raw(x) - lowest < beyond - lowest


def normalized(x: Value) -> tuple[Value, Value]:
    """A positive `x`, times 2^mantissa_bits if it is subnormal, and whether it is. It is 0 where those are flushed."""
    is_subnormal = x < smallest_normal(x.dtype)
    return x * select(is_subnormal, 2.0 ** mantissa_bits(x.dtype), const(1, x.dtype)), is_subnormal


def rounder(dtype: DType) -> float:
    """Adding this rounds a small number to an integer, which the low bits of the sum then hold."""
    return 1.5 * 2.0 ** mantissa_bits(dtype)


def raw(x: Value) -> Value:
    """The bits of `x` as an unsigned integer."""
    return bitcast(x, dtypes.unsigned_like(x.dtype))


def sign_of(x: Value) -> Value:
    """The bits of `x` with all but the sign cleared."""
    return raw(x) & raw(const(-0.0, x.dtype))


def flip_sign(x: Value, sign: Value) -> Value:
    """-x where `sign`, a result of `sign_of`, is set."""
    return bitcast(raw(x) ^ sign, x.dtype)


def negative_abs(x: Value) -> Value:
    return bitcast(raw(x) | raw(const(-0.0, x.dtype)), x.dtype)


def clamp(x: Value, low: float, high: float) -> Value:
    """Keeps a NaN."""
    return lesser(high, greater(low, x))


def rough_quotient(a: Operand, b: Value) -> Value:
    """a / b for a moderate b, where the bound has room for the 2.5 ULP of a GPU's own float32 division."""
    return (a / b).with_rounding("estimate") if b.dtype == dtypes.F32 else relaxable(a / b)


def _horner(x: Value, coefficients: Sequence[Operand]) -> Value:
    *lower, last = coefficients
    total = last if isinstance(last, Value) else const(last, x.dtype)
    for coefficient in reversed(lower):
        total = mad(total, x, coefficient)
    return total


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients start at the constant term."""
    if len(coefficients) <= _LONGEST_CHAIN + 1:
        return _horner(x, coefficients)
    # The first terms decide the rounding error, which is smallest in a single chain.
    square = x * x
    rest = mad(_horner(square, coefficients[3::2]), x, _horner(square, coefficients[2::2]))
    return _horner(x, [*coefficients[:2], rest])


def picked_polynomial(x: Value, piece: Value, tables: Sequence[float]) -> Value:
    """`tables` holds the constant terms of all pieces, then their next coefficients, and so on."""
    starts = range(0, len(tables), PICK_ENTRIES)
    return _horner(x, [pick(piece, tables[start : start + PICK_ENTRIES]) for start in starts])


def odd_series(x: Value, coefficients: Sequence[float]) -> Value:
    """x + x³·P(x²)."""
    square = x * x
    return mad(x * square, polynomial(square, coefficients), x)


def ordered_sum(large: Operand, small: Value) -> tuple[Value, Value]:
    """`two_sum` in half the steps, where `large` is zero or has no lower exponent than `small`."""
    total = large + small
    return total, (large - total) + small
