"""The range of values that each step of a scalar program can take."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, F32, F64, DType
from eltc.base.traversal import post_order
from eltc.scalar.values import Value, const

_ARITHMETIC = {"add": operator.add, "sub": operator.sub, "mul": operator.mul}
_ROUNDINGS = {"floor": np.floor, "ceil": np.ceil, "trunc": np.trunc, "rint": np.rint}


class Range(NamedTuple):
    """The values from `low` to `high`, both included, and perhaps NaN. A bool is 0 or 1."""

    low: Any
    high: Any
    may_be_nan: bool = False

    def within(self, other: Range) -> bool:
        return bool(other.low <= self.low and self.high <= other.high and self.may_be_nan <= other.may_be_nan)

    def joined(self, other: Range) -> Range:
        return Range(min(self.low, other.low), max(self.high, other.high), self.may_be_nan or other.may_be_nan)

    @property
    def is_finite(self) -> bool:
        return bool(-math.inf < self.low and self.high < math.inf)


@functools.cache
def whole_range(dtype: DType) -> Range:
    if dtype == BOOL:
        return Range(0, 1)
    return Range(*dtypes.integer_range(dtype)) if dtype in dtypes.INTEGERS else Range(-math.inf, math.inf, True)


def assumed(x: Value, low: float, high: float) -> Value:
    """The float `x`, which is known to be NaN or else from `low` to `high`."""
    return Value("assumed", (x, const(low, x.dtype), const(high, x.dtype)), x.dtype)


def without_assumption(x: Value) -> Value:
    """A rewrite rule for when nothing needs ranges any more."""
    return x.args[0] if x.primitive == "assumed" else x


def if_at_most(x: Value, limit: float, short: Value, general: Value) -> Value:
    """`general`. Where `x` is known to be NaN or at most `limit`, `short` is as good and takes its place."""
    return Value("if_at_most", (x, const(limit, x.dtype), short, general), general.dtype)


def as_bound(x: Value) -> tuple[Value, Value, bool] | None:
    """The operands of a `lesser` or a `greater`, and whether it is the first. It gives the second for a NaN."""
    if x.primitive == "select" and x.args[0].primitive == "lt":
        (left, right), (_, a, b) = x.args[0].args, x.args
        if left is a and right is b:
            return a, b, True
        if left is b and right is a:
            return a, b, False
    return None


class Ranges:
    def __init__(self) -> None:
        self._known: dict[Value, Range] = {}

    def __getitem__(self, value: Value) -> Range:
        known = self._known
        for x in () if value in known else post_order([value], lambda x: () if x in known else x.args):
            if x not in known:
                found, whole = self._infer(x, [known[arg] for arg in x.args]), whole_range(x.dtype)
                known[x] = found if found is not None and found.within(whole) else whole  # an integer may wrap
        return known[value]

    def assume(self, value: Value, known: Range) -> None:
        """Records the range of a value that stands in for another."""
        self._known[value] = known

    def _infer(self, x: Value, args: list[Range]) -> Range | None:
        is_float = x.dtype in (F32, F64)
        if not (is_float or x.dtype == BOOL or x.dtype in dtypes.INTEGERS):
            return None
        if x.primitive == "const":
            number = x.literal if is_float else int(x.literal)
            return None if number != number else Range(number, number)
        if x.primitive == "assumed":
            return Range(max(args[0].low, args[1].low), min(args[0].high, args[2].high), args[0].may_be_nan)
        if x.primitive == "select":
            return _selected(x, *args)
        if x.primitive in ("lt", "le", "eq", "ne"):
            return _compared(x, *args)
        if x.primitive == "convert":
            return _converted(x, args[0])
        return _of_floats(x, args) if is_float else _of_integers(x, args)


def _selected(x: Value, _: Range, a: Range, b: Range) -> Range:
    condition = x.args[0]
    if bound := as_bound(x):
        choose = min if bound[2] else max
        found = Range(choose(a.low, b.low), choose(a.high, b.high), b.may_be_nan)
        return found.joined(b) if a.may_be_nan else found
    if condition.primitive == "ne" and condition.args[0] is condition.args[1] is x.args[2]:
        return a.joined(b._replace(may_be_nan=False))
    return a.joined(b)


def _compared(x: Value, a: Range, b: Range) -> Range:
    ordered = not (a.may_be_nan or b.may_be_nan)
    if x.primitive == "lt":
        always, never = a.high < b.low, a.low >= b.high
    elif x.primitive == "le":
        always, never = a.high <= b.low, a.low > b.high
    else:
        always = x.args[0] is x.args[1] or a.low == a.high == b.low == b.high
        never = a.high < b.low or b.high < a.low
    low, high = int(always and ordered), int(not never)
    return Range(1 - high, 1 - low) if x.primitive == "ne" else Range(low, high)


def _rounded(number: Any, dtype: DType) -> float:
    with np.errstate(over="ignore"):
        return float(dtype.type(number))


def _converted(x: Value, source: Range) -> Range | None:
    if x.dtype in (F32, F64):
        if x.args[0].dtype in (dtypes.I64, dtypes.U64):  # NumPy may round these twice on the way
            source = Range(source.low - (abs(source.low) >> 22), source.high + (abs(source.high) >> 22))
        return Range(_rounded(source.low, x.dtype), _rounded(source.high, x.dtype), source.may_be_nan)
    return Range(int(source.low), int(source.high)) if source.is_finite and not source.may_be_nan else None


def _corners(function: Callable[[Any, Any], Any], a: Range, b: Range) -> Range:
    values = [*itertools.starmap(function, itertools.product(a[:2], b[:2]))]
    return Range(min(values), max(values))


def _of_floats(x: Value, args: list[Range]) -> Range | None:
    may_be_nan = any(arg.may_be_nan for arg in args)
    if x.primitive == "neg":
        return Range(-args[0].high, -args[0].low, may_be_nan)
    if x.primitive == "abs":
        return magnitude(args[0])
    if x.primitive in _ROUNDINGS:
        whole = _ROUNDINGS[x.primitive]
        return Range(float(whole(args[0].low)), float(whole(args[0].high)), may_be_nan)
    if x.primitive == "sqrt":
        return Range(0, math.inf, True)
    if x.rounding != "exact" or x.primitive not in (*_ARITHMETIC, "div"):
        return None
    if x.primitive == "mul" and x.args[0] is x.args[1]:
        args = [magnitude(args[0])] * 2
    return of_arithmetic(x.primitive, args[0], args[1], x.dtype)


def magnitude(x: Range) -> Range:
    return Range(max(x.low, -x.high, 0), max(-x.low, x.high), x.may_be_nan)


def of_arithmetic(primitive: str, a: Range, b: Range, dtype: DType) -> Range | None:
    """That of a float "add", "sub", "mul" or "div", if anything is known of it."""
    if primitive == "div" and b.low <= 0 <= b.high:
        return None
    function = _ARITHMETIC.get(primitive, operator.truediv)
    corners = [each for each in itertools.starmap(function, itertools.product(a[:2], b[:2])) if not math.isnan(each)]
    if not corners:
        return None
    # Rounding keeps the order of values, and a float32 result is the same if it is first rounded to float64.
    may_be_nan = a.may_be_nan or b.may_be_nan or not (a.is_finite and b.is_finite)
    return Range(_rounded(min(corners), dtype), _rounded(max(corners), dtype), may_be_nan)


def _of_integers(x: Value, args: list[Range]) -> Range | None:
    if x.primitive in _ARITHMETIC:
        return _corners(_ARITHMETIC[x.primitive], *args)
    if x.primitive in ("shl", "shr") and 0 <= args[1].low <= args[1].high < 8 * x.dtype.itemsize:
        return _corners(operator.lshift if x.primitive == "shl" else operator.rshift, *args)
    if x.primitive == "div" and args[0].low >= 0 and args[1].low > 0:
        return _corners(operator.floordiv, *args)
    if x.primitive == "bitcast" and x.args[0].dtype in dtypes.INTEGERS:
        return args[0]
    if x.primitive not in ("and", "or", "xor"):
        return None
    a, b = args
    if a.low == a.high and b.low == b.high:
        return _corners({"and": operator.and_, "or": operator.or_, "xor": operator.xor}[x.primitive], a, b)
    if x.primitive == "and" and max(a.low, b.low) >= 0:
        return Range(0, min(each.high for each in args if each.low >= 0))
    if min(a.low, b.low) >= 0:
        return Range(max(a.low, b.low) * (x.primitive == "or"), (1 << max(a.high, b.high).bit_length()) - 1)
    return None
