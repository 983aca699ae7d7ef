"""The float32 activations of `fast=True`. Each is within 10⁻⁶ plus 2 ULP, so its tails have no relative bound."""

from __future__ import annotations

import math

from eltc.base.dtypes import F32
from eltc.scalar.elementary.coefficients import GELU_FACTOR, GELU_OFFSET, MEDIUM_EXP2, SHORT_EXP2, SHORT_NORMAL_TAIL
from eltc.scalar.elementary.exponential import headroom_of, power_of_two, vanishing
from eltc.scalar.elementary.floats import clamp, exponent_bias, polynomial, rough_quotient, rounder
from eltc.scalar.values import Value, fabs, greater, lesser, mad

_EXP_LIMIT = 80  # exp of up to this, with either sign, is a normal number
_GELU_TANH_LIMIT = 9  # where its exponent is still within that
_TAIL_LIMIT, _TAIL_SQUARINGS = 5.5, 5  # as `SHORT_NORMAL_TAIL` was fitted


def _reduced(x: Value, factor: float, offset: int = 0) -> tuple[Value, Value]:
    """r and 2^(n + offset), where exp(factor·x) = 2^(n + r) for a whole n."""
    slope, shift = factor / math.log(2), rounder(F32) + exponent_bias(F32) + offset
    field = mad(x, slope, shift)
    return mad(x, slope, shift - field), power_of_two(field)


def _logistic_denominator(x: Value, factor: float = 1) -> Value:
    """1 + exp(-factor·x)."""
    r, power = _reduced(x, -factor)
    return mad(polynomial(r, (1, *SHORT_EXP2[F32])), power, 1)


def exp_of_negative(x: Value) -> Value:
    """exp(x) for x <= 0, as a softmax has it. It is 1 at 0, and 0 at -inf."""
    headroom = headroom_of(F32)
    r, power = _reduced(greater(vanishing(F32), x), 1, headroom)
    return polynomial(r, [coefficient * 2.0**-headroom for coefficient in (1, *MEDIUM_EXP2[F32])]) * power


def sigmoid(x: Value) -> Value:
    return rough_quotient(1, _logistic_denominator(clamp(x, -_EXP_LIMIT, _EXP_LIMIT)))


def swish(x: Value) -> Value:
    x = greater(-_EXP_LIMIT, x)
    return rough_quotient(x, _logistic_denominator(lesser(_EXP_LIMIT, x)))


def gelu(x: Value) -> Value:
    """max(x, 0) - |x|·Φ(-|x|). A high root of Φ is nearly straight, so a short polynomial fits it."""
    size = lesser(_TAIL_LIMIT, fabs(x))
    tail = polynomial(size, SHORT_NORMAL_TAIL[F32])
    for _ in range(_TAIL_SQUARINGS):
        tail = tail * tail
    return mad(-size, tail, greater(0, x))


def gelu_tanh(x: Value) -> Value:
    x = greater(-_GELU_TANH_LIMIT, x)
    bounded = lesser(_GELU_TANH_LIMIT, x)
    cubic = bounded * mad(bounded, bounded, sum(GELU_OFFSET[F32]))
    return rough_quotient(x, _logistic_denominator(cubic, GELU_FACTOR[F32][0]))
