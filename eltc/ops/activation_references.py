"""The references of the smooth activations, on float64 arrays.

A tail multiplies the rounding error of its exponent by hundreds. So exponents are held as a sum of two floats, since
np.longdouble is no wider than float64 on Windows and Apple silicon.
"""

from __future__ import annotations

import math
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np

from eltc.base.dtypes import Array

Pair: TypeAlias = tuple[Any, Any]  # a float, and the small rest of a value

_ROOT_OF_HALF = Fraction("0.70710678118654752440084436210484904")
_ROOT_OF_8_OVER_PI = Fraction("1.59576912160573071175978423973752747")
_UNDERFLOWS = -700  # below it, an exponential may be subnormal while its product with x is not
_ASYMPTOTIC = -36  # below it, gelu's erfc may be subnormal, and seven terms of its series are exact enough


def _pair(number: Fraction) -> Pair:
    return float(number), float(number - Fraction(float(number)))


def _halves(x: Any) -> Pair:
    high = (np.asarray(x).view(np.int64) + (1 << 26) & -(1 << 27)).view(np.float64)
    return high, x - high


def _product(a: Pair, b: Pair) -> Pair:
    (a_high, a_low), (b_high, b_low), product = _halves(a[0]), _halves(b[0]), a[0] * b[0]
    rest = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low + (a[0] * b[1] + a[1] * b[0])
    return product, np.where(np.abs(rest) < 1e-6, rest, 0)  # a larger one belongs to a gate that is shut or open


def _sum(a: Pair, b: Pair) -> Pair:
    total = a[0] + b[0]
    return total, (a[0] - (total - (total - a[0]))) + (b[0] - (total - a[0])) + a[1] + b[1]


def _times_exp(x: Array, exponent: Array) -> Any:
    """x · exp(exponent), for a negative exponent. It has the limit 0 where an infinite x meets an exponential of 0."""
    half = np.exp(exponent / 2)
    product = np.where(exponent < _UNDERFLOWS, x * half * half, x * np.exp(exponent))
    return np.where(half == 0, np.copysign(0, x), product)


def sigmoid(x: Array) -> Any:
    return np.where(x < 0, np.exp(x), 1) / (1 + np.exp(-np.abs(x)))


def _times_sigmoid(x: Array, argument: Pair) -> Any:
    high, low = argument
    corrected = np.where(np.isinf(x), x, x + np.where(x == 0, x, x * low * sigmoid(-high)))
    return np.where(high < 0, _times_exp(corrected, high), corrected) / (1 + np.exp(-np.abs(high)))


def swish(x: Array, slope: Array) -> Any:
    high, low = _product((x, 0), (slope, 0))
    zero_times_infinity = np.isinf(x) & (slope == 0) | np.isinf(slope) & (x == 0)
    return _times_sigmoid(x, (np.where(zero_times_infinity, 0, high), low))


def mish(x: Array, threshold: Array) -> Any:
    gated = np.where(x < _UNDERFLOWS, _times_exp(x, x), x * np.tanh(np.logaddexp(0, x)))
    return np.where(x > threshold, x, gated)


def gelu_tanh(x: Array) -> Any:
    cubic = _product(_product((x, 0), (x, 0)), _pair(_ROOT_OF_8_OVER_PI * Fraction("0.044715")))
    return _times_sigmoid(x, _product(_sum(cubic, _pair(_ROOT_OF_8_OVER_PI)), (x, 0)))


def gelu(x: Array) -> Any:
    high, low = _product((-x, 0), _pair(_ROOT_OF_HALF))
    erfc = np.vectorize(math.erfc, otypes=[np.float64])(high) - low * 2 / math.sqrt(math.pi) * np.exp(-high * high)
    square, rest = _product((x, 0), (x, 0))
    series = np.polyval([10395, -945, 105, -15, 3, -1, 1], 1 / square)
    tail = _times_exp((series * rest / 2 - series) / math.sqrt(2 * math.pi), -square / 2)
    return np.where(x < _ASYMPTOTIC, tail, x * (erfc / 2))
