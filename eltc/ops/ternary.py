"""Ternary ops."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, Array, OperandType
from eltc.base.weak import Fit
from eltc.graph.geometry import Attrs
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import apply, as_tracer
from eltc.ops import arithmetic
from eltc.ops.define import composite, elementwise, operation
from eltc.ops.rules import common, like, promote, strong
from eltc.scalar import emulation, values
from eltc.scalar.casts import cast, widen
from eltc.scalar.values import Value

FAMILY = "ternary"


def _where_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    promote(types[:1], {})
    dtype = promote(types[1:], attrs)
    if dtype == dtypes.BF16 and "dtype" not in attrs and types[1] is float:
        dtype = dtypes.F32  # as in np.where, which does this only for a number in the first place
    return Typing((BOOL, dtype, dtype), dtype)


@elementwise(FAMILY, Rule(dtypes.ARITHMETIC, _where_rule), reference=np.where, widened=False)
def where(condition: Value, x: Value, y: Value) -> Value:
    """x where the condition is non-zero, and y elsewhere."""
    return values.select(condition, x, y)


def _clip_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    dtype = promote([strong(types[0]) if len(set(types)) == 1 else types[0], *types[1:]], attrs)
    if dtype == dtypes.BF16 and "dtype" not in attrs:
        dtype = dtypes.F32  # np.clip has no bfloat16 loop
    return Typing((dtype,) * 3, dtype, (Fit.EXACT, Fit.LOWER, Fit.UPPER))


@operation(
    FAMILY,
    Rule(dtypes.ARITHMETIC, _clip_rule),
    lower=lambda x, low, high, dtype=None: arithmetic.smaller(arithmetic.larger(widen(x), widen(low)), widen(high)),
    reference=lambda x, low, high, dtype=None: np.clip(x, low, high),
    traits=Traits(any_zero_sign=True),
)
def clip(x: Any, min: Any = None, max: Any = None, *, dtype: Any = None) -> Any:
    """x, restricted to the range from `min` to `max`. Either may be None. A NaN bound gives NaN."""
    if min is not None and max is not None:
        return apply("clip", x, min, max, dtype=dtype)
    # A missing bound becomes the end of the result's range, which no value passes.
    x, *bounds = (as_tracer(value) for value in (x, min, max) if value is not None)
    types = [value.node.operand_type for value in (x, *bounds)]
    result = apply("clip", x, *(bounds or [x]) * 2, dtype=dtype).dtype
    if result != BOOL:
        low, high = (-np.inf, np.inf) if dtypes.is_float(result) else dtypes.integer_range(result)
    else:
        low, high = False, True
    if dtype is None and promote(types, {}) == dtypes.BF16:
        dtype = dtypes.BF16  # with one bound, np.clip is np.maximum or np.minimum
    return apply("clip", x, low if min is None else min, high if max is None else max, dtype=dtype)


@composite(FAMILY, like(np.add))
def multiply_add(a: Any, b: Any, c: Any, *, dtype: Any = None) -> Any:
    """a · b + c, with two roundings."""
    return arithmetic.add(arithmetic.multiply(a, b, dtype=dtype), c, dtype=dtype)


@composite(FAMILY, like(np.subtract))
def subtract_multiply(a: Any, b: Any, c: Any, *, dtype: Any = None) -> Any:
    """a - b · c, with two roundings."""
    return arithmetic.subtract(a, arithmetic.multiply(b, c, dtype=dtype), dtype=dtype)


def _fma(a: Array, b: Array, c: Array) -> Any:
    if not dtypes.is_float(a.dtype):
        return a * b + c

    def one(x: float, y: float, z: float) -> float:
        if not (np.isfinite(x) and np.isfinite(y) and x and y):
            return x * y + z
        if not np.isfinite(z):
            return z
        exact = Fraction(x) * Fraction(y) + Fraction(z)
        try:
            nearest = float(exact)
        except OverflowError:
            return np.inf if exact > 0 else -np.inf
        if a.dtype == dtypes.F64 or nearest == exact or np.float64(nearest).view(np.int64) & 1:
            return nearest
        # The odd neighbour rounds to the narrower type as the exact value does.
        return float(np.nextafter(nearest, np.inf if exact > nearest else -np.inf))

    return np.vectorize(one, otypes=[np.float64])(*(x.astype(np.float64) for x in (a, b, c)))


@elementwise(FAMILY, common(dtypes.NUMBERS), reference=_fma, widened=False, traits=Traits(rounds="result"))
def fma(a: Value, b: Value, c: Value) -> Value:
    """a · b + c, with one rounding. Raises TargetError where a target cannot give that."""
    if a.dtype in dtypes.HALVES:
        # A product is exact in the wider type; that of two bfloat16 needs float64's range.
        a, b, c = (cast(x, dtypes.F32 if a.dtype == dtypes.F16 else dtypes.F64) for x in (a, b, c))
        return emulation.sum_rounded_to_odd(a * b, c)
    return values.fma(a, b, c) if dtypes.is_float(a.dtype) else a * b + c
