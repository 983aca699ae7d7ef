"""Those ufuncs of scipy.special that are several ops. Each computes in float64, and rounds once."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from eltc.base.dtypes import F64
from eltc.graph.tracing import as_tracer
from eltc.ops.arithmetic import copysign, power
from eltc.ops.elementary import erf, erfc, exp, expm1, log, log1p, sin
from eltc.ops.rules import FLOATING
from eltc.ops.ternary import clip, where
from eltc.ops.unary import floor, isinf, rint, sqrt

UFUNCS: dict[str, Callable[..., Any]] = {}
_BERNOULLI = [*map(Fraction, ("1/6", "-1/30", "1/42", "-1/30", "5/66", "-691/2730", "7/6"))]  # B2, B4, ...
_STIRLING_FROM = 12
_HALF_ROOT_PI = math.sqrt(math.pi) / 2
_LARGEST_EXPONENT = 709.78


def _ufunc(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*operands: Any, dtype: Any = None) -> Any:
        arrays = [as_tracer(x) for x in operands]
        result = FLOATING.resolve([x.node.operand_type for x in arrays], {"dtype": dtype} if dtype else {}).result
        return function(*(x.astype(result).astype(F64) for x in arrays)).astype(result)

    UFUNCS[function.__name__] = call
    return function


def _polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """The first is the constant."""
    return functools.reduce(lambda y, coefficient: y * x + coefficient, coefficients[::-1])


@functools.cache
def _series_at_two() -> list[float]:
    """The series of log Γ(2 + t) / t: 1 - Euler's constant, then ±(ζ(k) - 1) / k, by Euler and Maclaurin's formula."""

    def zeta_less_one(k: int, n: int = 20) -> Fraction:
        total = sum(Fraction(1, i**k) for i in range(2, n)) + Fraction(n, (k - 1) * n**k) + Fraction(1, 2 * n**k)
        rising = (math.perm(k + 2 * j - 2, 2 * j - 1) for j in range(1, len(_BERNOULLI) + 1))
        terms = enumerate(zip(_BERNOULLI, rising), 1)
        return total + sum(b * r / (math.factorial(2 * j) * n ** (k + 2 * j - 1)) for j, (b, r) in terms)

    return [1 - np.euler_gamma, *(float((-1) ** k * zeta_less_one(k) / k) for k in range(2, 27))]


def _near_two(x: Any) -> tuple[Any, Any, Any]:
    """For 0 < x < 12: s, p and q such that Γ(x) = exp(s) · p / q."""
    t = x - (nearest := rint(x))
    product = functools.reduce(lambda p, k: p * where(nearest > k, t + k, 1.0), range(2, _STIRLING_FROM), 1.0)
    return t * _polynomial(t, _series_at_two()), product, where(nearest == 0, x * (x + 1), where(nearest == 1, x, 1.0))


def _stirling_rest(x: Any) -> Any:
    inverse = 1 / x
    terms = [float(b / (2 * j * (2 * j - 1))) for j, b in enumerate(_BERNOULLI, 1)]
    return inverse * _polynomial(inverse * inverse, terms)


def _reflection(size: Any) -> Any:
    """Γ(-size) · Γ(size)"""
    sine = sin(math.pi * (size - (nearest := rint(size))))
    return -math.pi / (size * where(floor(nearest / 2) * 2 == nearest, sine, -sine))


@_ufunc
def gamma(x: Any) -> Any:
    size = clip(abs(x), None, 200.0)  # past it, all overflows or underflows
    series, product, divisor = _near_two(size)
    is_small = size < _STIRLING_FROM
    root = where(is_small, 1.0, power(size, size / 2 - 0.25))  # whose square would overflow too soon
    scale = where(is_small, product / divisor, math.sqrt(2 * math.pi) * root * exp(-size))
    rest = exp(where(is_small, series, _stirling_rest(size))) * scale
    found = where(x > -1e-17, copysign(rest * root, x), _reflection(abs(x)) / rest / root)
    return where((x < 0) & (x == floor(x)), math.nan, found)


@_ufunc
def gammaln(x: Any) -> Any:
    size = abs(x)
    series, product, divisor = _near_two(size)
    is_small, is_below = size < _STIRLING_FROM, divisor != 1
    logarithm = log(where(is_small, where(is_below, divisor, product), size))
    large = (size - 0.5) * (logarithm - 1) + (math.log(2 * math.pi) / 2 - 0.5 + _stirling_rest(size))
    found = where(is_small, where(is_below, series - logarithm, series + logarithm), large)
    found = where(x > -1e-17, found, log(abs(_reflection(size))) - found)
    return where(isinf(x), x, where((x <= 0) & (x == floor(x)), math.inf, found))


def _error_inverse(y: Any, tail: Any) -> Any:
    """The z for which erf(z) = y, where y >= 0. `tail` is 1 - y, and is exact where it is the smaller."""
    is_central = y < 0.5
    t = sqrt(-2 * log(tail) + 2 * math.log(2))
    # Abramowitz and Stegun's 26.2.23, and the Taylor series, are within 0.001. Each of Halley's steps cubes that.
    outer = t - _polynomial(t, (2.515517, 0.802853, 0.010328)) / _polynomial(t, (1, 1.432788, 0.189269, 0.001308))
    inner = y * _HALF_ROOT_PI * _polynomial(y * y, (1, math.pi / 12, 7 * math.pi**2 / 480))
    z = where(is_central, inner, outer * math.sqrt(0.5))
    for _ in range(2):
        slope = clip(exp(-z * z), 5e-324, None)
        step = where(is_central, y - erf(z), erfc(z) - tail) / slope * _HALF_ROOT_PI
        z = z + step / (1 - z * step)
    return where(tail == 0, math.inf, z)


@_ufunc
def erfinv(y: Any) -> Any:
    return copysign(_error_inverse(abs(y), 1 - abs(y)), y)


@_ufunc
def erfcinv(y: Any) -> Any:
    return copysign(_error_inverse(abs(1 - y), where(y > 1, 2 - y, y)), 1 - y)


@_ufunc
def ndtri(p: Any) -> Any:
    return 0 - math.sqrt(2) * erfcinv(2 * p)


@_ufunc
def entr(x: Any) -> Any:
    return where(x < 0, -math.inf, where(x == 0, 0.0, -x * log(x)))


@_ufunc
def rel_entr(x: Any, y: Any) -> Any:
    ratio = x / y
    is_near_one, is_normal = (ratio > 0.5) & (ratio < 2), (ratio > 2.0**-1022) & (ratio < math.inf)
    logarithm = where(is_near_one, log1p((x - y) / y), where(is_normal, log(ratio), log(x) - log(y)))
    found = where((x > 0) & (y > 0), x * logarithm, where((x == 0) & (y >= 0), 0.0, math.inf))
    return where((x != x) | (y != y), math.nan, found)


def _box_cox(logarithm: Any, lmbda: Any, is_flat: Any) -> Any:
    exponent = lmbda * logarithm
    is_large = exponent >= _LARGEST_EXPONENT  # the quotient may still fit
    grown = expm1(where(is_large, exponent - log(abs(lmbda)), exponent))
    return where(is_flat, logarithm, where(is_large, copysign(grown, lmbda), grown / lmbda))


@_ufunc
def boxcox(x: Any, lmbda: Any) -> Any:
    return _box_cox(log(x), lmbda, abs(lmbda) < 1e-19)


@_ufunc
def boxcox1p(x: Any, lmbda: Any) -> Any:
    logarithm = log1p(x)
    return _box_cox(logarithm, lmbda, (abs(lmbda) < 1e-19) | ((abs(logarithm) < 1e-289) & (abs(lmbda) < 1e273)))


@_ufunc
def log_expit(x: Any) -> Any:
    return where(x < 0, x, -0.0) - log1p(exp(-abs(x)))
