"""Activations that are built on the exponential or the error function."""

from __future__ import annotations

from typing import Any

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import ArgumentError
from eltc.graph.op import Traits
from eltc.graph.tracing import apply
from eltc.ops import activation_references as references
from eltc.ops.activations import FAMILY
from eltc.ops.define import elementwise, operation
from eltc.ops.elementary import in_float64
from eltc.ops.rules import FLOATING
from eltc.scalar import elementary
from eltc.scalar.casts import widen
from eltc.scalar.elementary import short_activations
from eltc.scalar.relaxing import shorter_if_fast
from eltc.scalar.values import Value


@elementwise(FAMILY, FLOATING, reference=in_float64(lambda x, a: np.where(x >= 0, x, a * np.expm1(x))), ulp=4)
def elu(x: Value, alpha: Any = 1) -> Value:
    """x where x >= 0, and alpha · (exp(x) - 1) elsewhere."""
    return elementary.elu(x, alpha)


@elementwise(FAMILY, FLOATING, reference=in_float64(references.sigmoid), ulp=4, traits=Traits(ufunc_names=("expit",)))
def sigmoid(x: Value) -> Value:
    """1 / (1 + exp(-x))."""
    return shorter_if_fast(x, short_activations.sigmoid, elementary.sigmoid(x))


@elementwise(FAMILY, FLOATING, reference=in_float64(references.swish), ulp=8)
def swish(x: Value, slope: Any = 1) -> Value:
    """x · sigmoid(slope · x)."""
    precise = elementary.swish(x, slope)
    return shorter_if_fast(x, short_activations.swish, precise) if slope.literal == 1 else precise


@elementwise(FAMILY, FLOATING, reference=in_float64(lambda x: np.logaddexp(0, x)), ulp=4)
def softplus(x: Value) -> Value:
    """log(1 + exp(x))."""
    return elementary.softplus(x)


@elementwise(FAMILY, FLOATING, reference=in_float64(references.mish), ulp=8)
def mish(x: Value, threshold: Any = 20) -> Value:
    """x · tanh(softplus(x)), or x above the threshold."""
    return elementary.mish(x, threshold)


def _lower_gelu(x: Value, approximate: str, dtype: str | None = None) -> Value:
    x = widen(x)
    if approximate == "tanh":
        return shorter_if_fast(x, short_activations.gelu_tanh, elementary.gelu_tanh(x))
    return shorter_if_fast(x, short_activations.gelu, elementary.gelu(x))


def _gelu(x: Array, approximate: str, dtype: str | None = None) -> Any:
    return in_float64(references.gelu_tanh if approximate == "tanh" else references.gelu)(x)


@operation(FAMILY, FLOATING, lower=_lower_gelu, reference=_gelu, ulp=8)
def gelu(x: Any, approximate: str = "none", *, dtype: Any = None) -> Any:
    """x · (1 + erf(x / √2)) / 2, or its tanh form with `approximate="tanh"`."""
    if not isinstance(approximate, str) or approximate not in ("none", "tanh"):
        raise ArgumentError(f'gelu: approximate is {approximate!r}; accepted: "none", "tanh"')
    return apply("gelu", x, approximate=approximate, dtype=dtype)
