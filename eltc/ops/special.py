"""The other inexact ufuncs of NumPy and of scipy.special. They too work only inside a kernel, under those names."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.base.dtypes import Array
from eltc.ops.define import Decorator, elementwise
from eltc.ops.elementary import in_float64
from eltc.ops.rules import FLOATING, like
from eltc.ops.ufuncs import FAMILY, HIDDEN
from eltc.scalar import elementary
from eltc.scalar.values import Value, equal, fabs, greater, is_finite, is_nan, mad, select, two_product

_ROOT_HALF, _ROOT_HALF_ERROR = math.sqrt(0.5), -4.833646656726457e-17  # the second is what float64 lacks of it


def _within(ulp: float, reference: Callable[..., Any]) -> Decorator:
    rule = like(reference) if isinstance(reference, np.ufunc) else FLOATING
    return elementwise(FAMILY, rule, reference=in_float64(reference), ulp=ulp, traits=HIDDEN)


@_within(1, np.cbrt)
def cbrt(x: Value) -> Value:
    return elementary.cbrt(x)


@_within(3, np.arcsinh)
def arcsinh(x: Value) -> Value:
    return elementary.arcsinh(x)


@_within(3, np.arccosh)
def arccosh(x: Value) -> Value:
    return elementary.arccosh(x)


@_within(3, np.arctanh)
def arctanh(x: Value) -> Value:
    return elementary.arctanh(x)


def _log_of_sum(x1: Value, x2: Value, power: Callable[[Value], Value], factor: float) -> Value:
    distance = select(equal(x1, x2), 0, fabs(x1 - x2))  # also between equal infinities
    return greater(x1, x2) + factor * elementary.log1p(power(-distance))


@_within(3, np.logaddexp)
def logaddexp(x1: Value, x2: Value) -> Value:
    """log(exp(x1) + exp(x2)). Its ULP are those of the largest of 1, the result and the operands, as in NumPy."""
    return _log_of_sum(x1, x2, elementary.exp, 1)


@_within(3, np.logaddexp2)
def logaddexp2(x1: Value, x2: Value) -> Value:
    """log2(2**x1 + 2**x2). Its ULP are those of the largest of 1, the result and the operands, as in NumPy."""
    return _log_of_sum(x1, x2, elementary.exp2, 1 / math.log(2))


def _ndtr(x: Array) -> Any:
    return np.vectorize(math.erfc, otypes=[np.float64])(x * -_ROOT_HALF) / 2


@_within(5, _ndtr)
def ndtr(x: Value) -> Value:
    """SciPy's own float64 has an error of about x² ULP in the lower tail, and so has the reference."""
    high = float(x.dtype.type(_ROOT_HALF))
    z, error = two_product(-x, high)
    error = mad(-x, _ROOT_HALF - high + _ROOT_HALF_ERROR, error)
    half = 0.5 * elementary.erfc(z)
    return select((z > 0) & (z < 30), mad(half, -2 * z * error, half), half)


def _logit(p: Array) -> Any:
    return np.where(p < 0.25, np.log(p / (1 - p)), np.where(p > 1, np.nan, np.log1p((2 * p - 1) / (1 - p))))


@_within(4, _logit)
def logit(p: Value) -> Value:
    near_half = select(is_finite(p), elementary.log1p((2 * p - 1) / (1 - p)), math.nan)
    return select(p < 0.25, elementary.log(p / (1 - p)), near_half)


@_within(4, lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log(y)))
def xlogy(x: Value, y: Value) -> Value:
    return select(equal(x, 0) & ~is_nan(y), 0, x * elementary.log(y))


@_within(4, lambda x, y: np.where((x == 0) & (y == y), 0, x * np.log1p(y)))
def xlog1py(x: Value, y: Value) -> Value:
    return select(equal(x, 0) & ~is_nan(y), 0, x * elementary.log1p(y))
