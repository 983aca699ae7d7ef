"""Activations that are built on the exponential or the error function."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import ArgumentError
from eltc.graph.op import Traits
from eltc.graph.tracing import apply
from eltc.ops.activations import FAMILY
from eltc.ops.define import elementwise, operation
from eltc.ops.elementary import in_float64
from eltc.ops.rules import FLOATING
from eltc.scalar import elementary
from eltc.scalar.casts import widen
from eltc.scalar.values import Value


def _sigmoid(x: Array) -> Any:
    return np.where(x < 0, np.exp(x), 1) / (1 + np.exp(-np.abs(x)))


def _gated(x: Array, gate: Array) -> Any:
    """x · gate, with the limit 0 where the gate closes on an infinite x."""
    return np.where(gate == 0, np.copysign(0, x), x * gate).astype(np.float64)


def _extended(function: Callable[..., Any]) -> Callable[..., Any]:
    """A reference in long double, since a tail multiplies the rounding error of its argument by hundreds."""
    return in_float64(lambda *operands: function(*(x.astype(np.longdouble) for x in operands)))


def _swish(x: Array, slope: Array) -> Any:
    zero_times_infinity = np.isinf(x) & (slope == 0) | np.isinf(slope) & (x == 0)
    return _gated(x, _sigmoid(np.where(zero_times_infinity, 0, slope * x)))


@elementwise(FAMILY, FLOATING, reference=in_float64(lambda x, a: np.where(x >= 0, x, a * np.expm1(x))), ulp=4)
def elu(x: Value, alpha: Any = 1) -> Value:
    """x where x >= 0, and alpha · (exp(x) - 1) elsewhere."""
    return elementary.elu(x, alpha)


@elementwise(FAMILY, FLOATING, reference=in_float64(_sigmoid), ulp=4, traits=Traits(ufunc_names=("expit",)))
def sigmoid(x: Value) -> Value:
    """1 / (1 + exp(-x))."""
    return elementary.sigmoid(x)


@elementwise(FAMILY, FLOATING, reference=_extended(_swish), ulp=8)
def swish(x: Value, slope: Any = 1) -> Value:
    """x · sigmoid(slope · x)."""
    return elementary.swish(x, slope)


@elementwise(FAMILY, FLOATING, reference=in_float64(lambda x: np.logaddexp(0, x)), ulp=4)
def softplus(x: Value) -> Value:
    """log(1 + exp(x))."""
    return elementary.softplus(x)


def _mish(x: Array, threshold: Array) -> Any:
    return np.where(x > threshold, x, _gated(x, np.tanh(np.logaddexp(0, x))))


@elementwise(FAMILY, FLOATING, reference=_extended(_mish), ulp=8)
def mish(x: Value, threshold: Any = 20) -> Value:
    """x · tanh(softplus(x)), or x above the threshold."""
    return elementary.mish(x, threshold)


def _lower_gelu(x: Value, approximate: str, dtype: str | None = None) -> Value:
    return (elementary.gelu_tanh if approximate == "tanh" else elementary.gelu)(widen(x))


def _erfc(x: Array) -> Any:
    """erfc of long doubles, which `math.erfc` would round first."""
    root_of_pi = 2 * np.sqrt(np.arctan(np.longdouble(1)))
    near = np.clip(x, -8, 8).astype(np.float64)
    corrected = np.vectorize(math.erfc, otypes=[np.float64])(near) - (
        (np.clip(x, -8, 8) - near) * 2 / root_of_pi * np.exp(-x * x)
    )
    fraction = x
    for k in range(20, 0, -1):  # Laplace's continued fraction, which has converged by then from 8 on
        fraction = x + k / 2 / fraction
    return np.where(x > 8, np.exp(-x * x) / (root_of_pi * fraction), corrected)


def _gelu_erf(x: Array) -> Any:
    return _gated(x, _erfc(-x / np.sqrt(np.longdouble(2))) / 2)


def _gelu_tanh(x: Array) -> Any:
    factor = np.sqrt(2 / np.arctan(np.longdouble(1)))  # √(8/π)
    return _gated(x, _sigmoid(factor * (x + np.longdouble("0.044715") * x**3)))


def _gelu(x: Array, approximate: str, dtype: str | None = None) -> Any:
    return _extended(_gelu_tanh if approximate == "tanh" else _gelu_erf)(x)


@operation(FAMILY, FLOATING, lower=_lower_gelu, reference=_gelu, ulp=8)
def gelu(x: Any, approximate: str = "none", *, dtype: Any = None) -> Any:
    """x · (1 + erf(x / √2)) / 2, or its tanh form with `approximate="tanh"`."""
    if not isinstance(approximate, str) or approximate not in ("none", "tanh"):
        raise ArgumentError(f'gelu: approximate is {approximate!r}; accepted: "none", "tanh"')
    return apply("gelu", x, approximate=approximate, dtype=dtype)
