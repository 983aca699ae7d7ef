"""Drops the steps that the ranges of values make needless, and picks the narrowest lanes. No result changes."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, F32, I8, I16, I32, U8, DType
from eltc.scalar import machine
from eltc.scalar.machine import Abilities
from eltc.scalar.ranges import Range, Ranges, as_bound, whole_range
from eltc.scalar.rewriting import rewrite
from eltc.scalar.values import Value, bitcast, const, convert, trunc

_EXACT_IN_FLOAT16 = Range(-2048, 2048)  # of integers
_NEUTRAL = {"add": 0, "sub": 0, "or": 0, "xor": 0, "shl": 0, "shr": 0, "mul": 1}
_KEEP_THEIR_VALUE_IN_ANY_WIDTH = ("add", "sub", "mul", "and", "or", "xor", "shl", "shr", "select")


def simplify(roots: Sequence[Value], abilities: Abilities) -> list[Value]:
    ranges = Ranges()

    def drop_needless(x: Value) -> Value:
        for rule in (_known_value, _decided_select, _neutral_operand, _double_conversion):
            x = rule(x, ranges)
        return x

    # The first pass only merges equal values, so that patterns can compare them by identity.
    roots = rewrite(roots, lambda x: x, drop_needless)
    for dtype in reversed(abilities.integer_lanes):
        roots = rewrite(roots, _NarrowLanes(dtype, ranges))
    return rewrite(roots, lambda x: _halves_away(_saturating(x, ranges))) if abilities.has_byte_primitives else roots


def _is_integer(x: Value) -> bool:
    return x.dtype in dtypes.INTEGERS


def _known_value(x: Value, ranges: Ranges) -> Value:
    """Makes a constant of a value whose range is one point. This drops a NaN test, or a comparison that is decided."""
    if x.args and (x.dtype == BOOL or _is_integer(x)) and ranges[x].low == ranges[x].high:
        return const(ranges[x].low, x.dtype)
    return x


def _decided_select(x: Value, ranges: Ranges) -> Value:
    if x.primitive == "select":
        condition, a, b = x.args
        if condition.primitive == "const" or a is b:
            return a if condition.literal else b
    if x.primitive == "if_at_most":
        number, limit, short, general = x.args
        return short if ranges[number].high <= limit.literal else general
    if bound := as_bound(x):  # a clamp that a value reaches but never passes
        a, b, is_lesser = bound
        touch, other = (ranges[a].high, ranges[b].low) if is_lesser else (ranges[a].low, ranges[b].high)
        is_exact = _is_integer(x) or not (touch == 0 or ranges[a].may_be_nan or ranges[b].may_be_nan)
        if touch == other and is_exact:
            return a
    if x.primitive == "result" and (branch := x.args[0]).primitive == "branch" and branch.args[0].primitive == "const":
        return branch.args[1 + branch.immediate * branch.args[0].immediate + x.immediate]
    return x


def _neutral_operand(x: Value, ranges: Ranges) -> Value:
    if len(x.args) != 2 or not (x.dtype == BOOL or _is_integer(x)):
        return x
    neutral = 1 if x.primitive == "and" and x.dtype == BOOL else _NEUTRAL.get(x.primitive)
    for kept, other in (x.args, x.args[::-1])[: 1 if x.primitive in ("sub", "shl", "shr") else 2]:
        if other.primitive == "const" and other.literal == neutral:
            return kept
    return x


def _keeps_value(x: Value, ranges: Ranges) -> bool:
    """Whether `x` is an integer in another integer type."""
    if x.primitive not in ("convert", "bitcast") or not (_is_integer(x) and _is_integer(x.args[0])):
        return False
    return ranges[x.args[0]].within(whole_range(x.dtype))


def _double_conversion(x: Value, ranges: Ranges) -> Value:
    if x.primitive == "convert" and _is_integer(x) and _keeps_value(x.args[0], ranges):
        return convert(x.args[0].args[0], x.dtype)
    if x.primitive == "from_half" and x.args[0].primitive == "to_half":
        (number,) = x.args[0].args
        is_whole = number.primitive == "convert" and _is_integer(number.args[0])
        return number if is_whole and ranges[number].within(_EXACT_IN_FLOAT16) else x
    if x.primitive == "bitcast":
        return bitcast(x.args[0], x.dtype)
    return x


class _NarrowLanes:
    """Computes integers in `dtype` where all of them fit, from the narrow values that they start at to a conversion."""

    def __init__(self, dtype: DType, ranges: Ranges):
        self._dtype, self._ranges = dtype, ranges
        self._twins: dict[Value, Value] = {}  # each wider value that fits, in `dtype`

    def __call__(self, x: Value) -> Value:
        dtype, twins = self._dtype, [self._twins.get(arg, arg) for arg in x.args]
        fit = all(twin.dtype in (dtype, BOOL) for twin in twins) and any(arg in self._twins for arg in x.args)
        if fit and x.primitive in ("lt", "le", "eq", "ne"):
            return x.with_args(tuple(twins))
        if _is_integer(x) and x.dtype.itemsize > dtype.itemsize and self._ranges[x].within(whole_range(dtype)):
            self._add_twin(x, twins if fit else None)
        elif fit and x.primitive == "convert" and (x.dtype.itemsize <= dtype.itemsize or dtype == I32):
            return convert(twins[0], x.dtype)  # a float comes from 32 bits, so 16 would have to widen again
        return x

    def _add_twin(self, x: Value, twins: list[Value] | None) -> None:
        dtype = self._dtype
        if x.primitive == "const":
            self._twins[x] = const(x.literal, dtype)
        elif twins and _keeps_value(x, self._ranges):
            self._twins[x] = twins[0]
        elif x.primitive == "convert" and x.args[0].dtype.itemsize <= dtype.itemsize:
            if x.args[0].dtype == BOOL or _keeps_value(x, self._ranges):
                self._twins[x] = convert(x.args[0], dtype)
        elif twins and x.primitive in _KEEP_THEIR_VALUE_IN_ANY_WIDTH:
            shifts = x.primitive in ("shl", "shr")
            if not shifts or self._ranges[x.args[1]].within(Range(0, 8 * dtype.itemsize - 1)):
                self._twins[x] = Value(x.primitive, tuple(twins), dtype)


def _saturating(x: Value, ranges: Ranges) -> Value:
    """A conversion to 8 bits of a value that fits them is `narrow`, which makes a clamp to those bits needless."""
    if x.primitive != "convert" or x.dtype not in (I8, U8) or x.args[0].dtype not in (I16, I32):
        return x
    source, whole = x.args[0], whole_range(x.dtype)
    if not ranges[source].within(whole) or not (as_bound(source) or source.dtype == I32):
        return x
    if source.primitive == "convert" and (safe := source.args[0]).dtype == F32:  # as in `astype`
        number = _without_nan_test(_unclamped(safe, whole))
        if number is not safe and (number is not _unclamped(safe, whole) or not ranges[number].may_be_nan):
            return machine.round_to_code(
                number.args[0] if number.primitive == "rint" else trunc(number), const(0, x.dtype)
            )
    return machine.narrow(_unclamped(source, whole), x.dtype)


def _halves_away(x: Value) -> Value:
    """Finds `machine.rounded_away` before a rounding to a code. NumPy has no such function, so users write it out."""
    if x.primitive != "round" or x.args[0].primitive != "trunc" or (total := x.args[0].args[0]).primitive != "add":
        return x
    for number, nudge in (total.args, total.args[::-1]):
        if _with_the_sign_of(number, nudge) == const(machine.below_a_half(F32), F32).immediate:
            return machine.round_to_code(number, x.args[1], away=True)
    return x


def _with_the_sign_of(sign: Value, x: Value) -> int | None:
    """If `x` is `copy_sign` of a constant and `sign`, the bits of that constant."""
    if x.primitive != "bitcast" or x.args[0].primitive != "or" or x.args[0].args[1].primitive != "and":
        return None
    size, (source, mask) = x.args[0].args[0], x.args[0].args[1].args
    is_sign = source.primitive == "bitcast" and source.args[0] is sign and mask.literal == -(2**31)
    return size.immediate if is_sign and size.primitive == "const" else None


def _unclamped(x: Value, limits: Range) -> Value:
    while bound := as_bound(x):
        a, b, is_lesser = bound
        limit = limits.high if is_lesser else limits.low
        if limit not in (a.literal, b.literal):
            break
        x = b if a.literal == limit else a
    return x


def _without_nan_test(x: Value) -> Value:
    """The value in which `x` replaces NaN by 0, or else `x`."""
    if x.primitive == "select" and x.args[0].primitive == "ne" and x.args[1].literal == 0:
        return x.args[2] if x.args[0].args == (x.args[2], x.args[2]) else x
    return x
