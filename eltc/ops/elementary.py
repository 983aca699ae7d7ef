"""Elementary functions, within 2 ULP of the true value."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.ops.define import Decorator, elementwise
from eltc.ops.rules import FLOATING, like
from eltc.scalar import elementary
from eltc.scalar.elementary import short_activations
from eltc.scalar.machine import either
from eltc.scalar.ranges import if_at_most
from eltc.scalar.relaxing import shorter_if_fast
from eltc.scalar.values import Value


def in_float64(function: Callable[..., Any]) -> Callable[..., Any]:
    """A reference that is computed in float64 and rounded once."""
    return lambda *operands: function(*(operand.astype(np.float64) for operand in operands))


def _like(ufunc: np.ufunc) -> Decorator:
    return elementwise("elementary", like(ufunc), reference=in_float64(ufunc), ulp=2)


def _from_math(function: Callable[[float], float]) -> Decorator:
    reference = in_float64(np.vectorize(function, otypes=[np.float64]))
    return elementwise("elementary", FLOATING, reference=reference, ulp=2)


@_like(np.exp)
def exp(x: Value) -> Value:
    """e to the power x."""
    precise = elementary.exp(x)

    def short(x: Value) -> Value:  # with scalef, the precise one is as short
        return if_at_most(x, 0, either(precise, short_activations.exp_of_negative(x)), precise)

    return shorter_if_fast(x, short, precise)


@_like(np.exp2)
def exp2(x: Value) -> Value:
    """2 to the power x."""
    return elementary.exp2(x)


@_like(np.expm1)
def expm1(x: Value) -> Value:
    """exp(x) - 1, accurate near 0."""
    return elementary.expm1(x)


@_like(np.log)
def log(x: Value) -> Value:
    """The natural logarithm."""
    return elementary.log(x)


@_like(np.log2)
def log2(x: Value) -> Value:
    """The logarithm to base 2."""
    return elementary.log2(x)


@_like(np.log10)
def log10(x: Value) -> Value:
    """The logarithm to base 10."""
    return elementary.log10(x)


@_like(np.log1p)
def log1p(x: Value) -> Value:
    """log(1 + x), accurate near 0."""
    return elementary.log1p(x)


@_like(np.sin)
def sin(x: Value) -> Value:
    """The sine."""
    return elementary.sin(x)


@_like(np.cos)
def cos(x: Value) -> Value:
    """The cosine."""
    return elementary.cos(x)


@_like(np.tan)
def tan(x: Value) -> Value:
    """The tangent."""
    return elementary.tan(x)


@_like(np.arcsin)
def arcsin(x: Value) -> Value:
    """The inverse sine."""
    return elementary.arcsin(x)


@_like(np.arccos)
def arccos(x: Value) -> Value:
    """The inverse cosine."""
    return elementary.arccos(x)


@_like(np.arctan)
def arctan(x: Value) -> Value:
    """The inverse tangent."""
    return elementary.arctan(x)


@_like(np.arctan2)
def arctan2(x1: Value, x2: Value) -> Value:
    """The angle of the point (x2, x1)."""
    return elementary.arctan2(x1, x2)


@_like(np.sinh)
def sinh(x: Value) -> Value:
    """The hyperbolic sine."""
    return elementary.sinh(x)


@_like(np.cosh)
def cosh(x: Value) -> Value:
    """The hyperbolic cosine."""
    return elementary.cosh(x)


@_like(np.tanh)
def tanh(x: Value) -> Value:
    """The hyperbolic tangent."""
    return elementary.tanh(x)


@_like(np.hypot)
def hypot(x1: Value, x2: Value) -> Value:
    """sqrt(x1² + x2²), without overflow in between."""
    return elementary.hypot(x1, x2)


@_from_math(math.erf)
def erf(x: Value) -> Value:
    """The error function."""
    return elementary.erf(x)


@_from_math(math.erfc)
def erfc(x: Value) -> Value:
    """1 - erf(x), accurate for large x."""
    return elementary.erfc(x)
