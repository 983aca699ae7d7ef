"""Binary arithmetic."""

from __future__ import annotations

from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, Array
from eltc.graph.op import Traits
from eltc.graph.tracing import apply, as_tracer
from eltc.ops import unary
from eltc.ops.define import bool_as_int, composite, elementwise, operation
from eltc.ops.rules import like
from eltc.scalar import elementary, integers
from eltc.scalar.casts import cast, widen
from eltc.scalar.values import Value, copy_sign, greater, is_nan, lesser, relaxable, select, trunc

FAMILY = "arithmetic"
_ARITHMETIC = Traits(on_python_bool=bool_as_int)
_ROUNDED = _ARITHMETIC._replace(rounds="result")
_EXTREME = _ARITHMETIC._replace(any_zero_sign=True)


@elementwise(FAMILY, like(np.add), reference=np.add, traits=_ROUNDED)
def add(x1: Value, x2: Value) -> Value:
    """x1 + x2."""
    return x1 | x2 if x1.dtype == BOOL else x1 + x2


@elementwise(FAMILY, like(np.subtract), reference=np.subtract, traits=_ROUNDED)
def subtract(x1: Value, x2: Value) -> Value:
    """x1 - x2."""
    return x1 - x2


@elementwise(FAMILY, like(np.multiply), reference=np.multiply, traits=_ROUNDED)
def multiply(x1: Value, x2: Value) -> Value:
    """x1 · x2."""
    return x1 & x2 if x1.dtype == BOOL else relaxable(x1 * x2)


@elementwise(FAMILY, like(np.divide), reference=np.divide, traits=_ROUNDED)
def divide(x1: Value, x2: Value) -> Value:
    """x1 / x2, as a float."""
    return relaxable(x1 / x2)


@elementwise(FAMILY, like(np.floor_divide), reference=np.floor_divide, traits=_ARITHMETIC)
def floor_divide(x1: Value, x2: Value) -> Value:
    """The quotient, rounded down. An integer divided by 0 gives 0."""
    return elementary.floor_divide(x1, x2) if dtypes.is_float(x1.dtype) else integers.floor_divmod(x1, x2)[0]


def _trunc_divide(a: Array, b: Array) -> Any:
    return np.trunc(a / b) if dtypes.is_float(a.dtype) else (a - np.fmod(a, b)) // b


@elementwise(FAMILY, like(np.floor_divide), reference=_trunc_divide, widened=False, traits=_ARITHMETIC)
def trunc_divide(x1: Value, x2: Value) -> Value:
    """The quotient, rounded towards zero: `trunc(x1 / x2)` on floats. An integer divided by 0 gives 0."""
    if dtypes.is_float(x1.dtype):
        return trunc(widen(cast(widen(x1) / widen(x2), x1.dtype)))
    return integers.trunc_divmod(x1, x2)[0]


def _euclidean_divide(a: Array, b: Array) -> Any:
    if dtypes.is_float(a.dtype):
        return np.where(b < 0, -(a // -b), a // b)
    return a // b + (a % b < 0)


@elementwise(FAMILY, like(np.floor_divide), reference=_euclidean_divide, traits=_ARITHMETIC)
def euclidean_divide(x1: Value, x2: Value) -> Value:
    """The quotient that leaves a remainder that is never negative. An integer divided by 0 gives 0."""
    if not dtypes.is_float(x1.dtype):
        return integers.euclidean_divide(x1, x2)
    quotient = elementary.floor_divide(x1, select(x2 < 0, -x2, x2))
    return select(x2 < 0, -quotient, quotient)


@elementwise(FAMILY, like(np.remainder), reference=np.remainder, traits=_ARITHMETIC)
def remainder(x1: Value, x2: Value) -> Value:
    """The remainder with the sign of x2, as Python's `%`. An integer divided by 0 leaves 0."""
    return elementary.remainder(x1, x2) if dtypes.is_float(x1.dtype) else integers.floor_divmod(x1, x2)[1]


@elementwise(FAMILY, like(np.fmod), reference=np.fmod, traits=_ARITHMETIC)
def fmod(x1: Value, x2: Value) -> Value:
    """The remainder with the sign of x1, as in C. An integer divided by 0 leaves 0."""
    return elementary.fmod(x1, x2) if dtypes.is_float(x1.dtype) else integers.trunc_divmod(x1, x2)[1]


def _lower_power(x1: Value, x2: Value, dtype: str | None = None) -> Value:
    return elementary.power(widen(x1), widen(x2)) if dtypes.is_float(x1.dtype) else integers.power(x1, x2)


def _power(a: Array, b: Array, dtype: str | None = None) -> Any:
    if dtypes.is_float(a.dtype):
        # As full arrays, since NumPy turns a scalar exponent of 0.5 into sqrt, whose special values differ.
        return np.power(*(np.array(x, np.float64) for x in np.broadcast_arrays(a[None], b[None])))[0]
    return np.where((b >= 0) | (a == 1) | (a == -1), np.power(a, np.where(b < 0, b & 1, b)), 0)


@operation(
    FAMILY, like(np.power), lower=_lower_power, reference=_power, ulp=2, traits=_ARITHMETIC._replace(int_exponent=1)
)
def power(x1: Any, x2: Any, *, dtype: Any = None) -> Any:
    """x1 to the power x2. An integer to a negative power gives 0, or ±1 for a base of ±1."""
    base, exponent = as_tracer(x1), as_tracer(x2)
    result = apply("power", base, exponent, dtype=dtype)
    if exponent.ndim == 0 and exponent.node.constant is not None and dtypes.is_float(result.dtype):
        for value, exact in ((2, unary.square), (0.5, unary.sqrt), (-1, unary.reciprocal)):
            if exponent.node.constant == value:
                return exact(base * 1.0) if result.node.weak else exact(base, dtype=result.dtype)
    return result


def larger(a: Value, b: Value) -> Value:
    """The maximum that keeps a NaN of either operand."""
    if a.dtype == BOOL:
        return a | b
    return select(is_nan(b), b, greater(b, a)) if dtypes.is_float(a.dtype) else greater(a, b)


def smaller(a: Value, b: Value) -> Value:
    """The minimum that keeps a NaN of either operand."""
    if a.dtype == BOOL:
        return a & b
    return select(is_nan(b), b, lesser(b, a)) if dtypes.is_float(a.dtype) else lesser(a, b)


@elementwise(FAMILY, like(np.maximum), reference=np.maximum, traits=_EXTREME)
def maximum(x1: Value, x2: Value) -> Value:
    """The larger operand, or NaN if either is NaN."""
    return larger(x1, x2)


@elementwise(FAMILY, like(np.minimum), reference=np.minimum, traits=_EXTREME)
def minimum(x1: Value, x2: Value) -> Value:
    """The smaller operand, or NaN if either is NaN."""
    return smaller(x1, x2)


@elementwise(FAMILY, like(np.copysign), reference=np.copysign, traits=_ARITHMETIC)
def copysign(x1: Value, x2: Value) -> Value:
    """The magnitude of x1 with the sign of x2."""
    return copy_sign(x1, x2)


@composite(FAMILY, like(np.subtract))
def squared_difference(x1: Any, x2: Any, *, dtype: Any = None) -> Any:
    """(x1 - x2)²."""
    return unary.square(subtract(x1, x2, dtype=dtype))
