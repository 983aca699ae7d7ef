"""Comparisons."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from eltc.base import dtypes
from eltc.ops.define import elementwise
from eltc.ops.rules import comparison
from eltc.scalar import values
from eltc.scalar.values import Value, bitcast, convert

FAMILY = "comparison"


def _compare(test: Callable[[Value, Value], Value], a: Value, b: Value) -> Value:
    if a.dtype == dtypes.BOOL:
        return test(convert(a, dtypes.U8), convert(b, dtypes.U8))
    if a.dtype == b.dtype:
        return test(a, b)
    # int64 against uint64: a negative operand decides by its sign, and otherwise the bits compare.
    a_sign, b_sign = (-convert(x < 0, dtypes.I8) for x in (a, b))
    by_bits = test(bitcast(a, dtypes.U64), bitcast(b, dtypes.U64))
    return values.select(values.equal(a_sign, b_sign), by_bits, test(a_sign, b_sign))


@elementwise(FAMILY, comparison(np.equal), reference=np.equal)
def equal(x1: Value, x2: Value) -> Value:
    """x1 == x2."""
    return _compare(values.equal, x1, x2)


@elementwise(FAMILY, comparison(np.not_equal), reference=np.not_equal)
def not_equal(x1: Value, x2: Value) -> Value:
    """x1 != x2."""
    return _compare(values.not_equal, x1, x2)


@elementwise(FAMILY, comparison(np.less), reference=np.less)
def less(x1: Value, x2: Value) -> Value:
    """x1 < x2."""
    return _compare(Value.__lt__, x1, x2)


@elementwise(FAMILY, comparison(np.less_equal), reference=np.less_equal)
def less_equal(x1: Value, x2: Value) -> Value:
    """x1 <= x2."""
    return _compare(Value.__le__, x1, x2)


@elementwise(FAMILY, comparison(np.greater), reference=np.greater)
def greater(x1: Value, x2: Value) -> Value:
    """x1 > x2."""
    return _compare(Value.__gt__, x1, x2)


@elementwise(FAMILY, comparison(np.greater_equal), reference=np.greater_equal)
def greater_equal(x1: Value, x2: Value) -> Value:
    """x1 >= x2."""
    return _compare(Value.__ge__, x1, x2)
