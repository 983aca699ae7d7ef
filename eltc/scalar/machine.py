"""Machine primitives: steps that a vector unit does in a few instructions, which a compiler does not find by itself.

Each has a portable form here, in the plain primitives. A back end may put its own instructions in their place.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import F32, I16, I32, I64, U8, DType
from eltc.scalar.values import Value, bits, const, convert, copy_sign, greater, is_nan, lesser, select, speculate, trunc

WEIGHT_BITS = 24  # with the sign
PICK_ENTRIES = 32
ROUNDINGS = ("round", "round_away")
# These work on a whole register of bytes at once.
BYTE_PRIMITIVES = (*ROUNDINGS, "narrow", "weighted_sum", "centred_product", "high_product", "lookup")


class Abilities(NamedTuple):
    """What a target does cheaply, which decides the primitives that a program is written in."""

    has_byte_primitives: bool = False
    picks: bool = False
    branches: bool = False  # a rare branch costs next to nothing
    has_fma: bool = False
    integer_lanes: tuple[DType, ...] = ()  # types to compute in where the values fit, the narrowest first
    # The cost of one byte's look-up among 16 and among 256, in the units of `ScalarProgram.weight`.
    lookup_weights: tuple[int, int] | None = None
    calls: bool = False  # a body may call a function, which IREE does not take inside a linalg.generic
    has_high_product: bool = False
    has_float_maximum: bool = False  # in one instruction, which keeps a NaN and takes 0.0 to be above -0.0
    fast_sum_lanes: int = 0  # that keep its adders busy, where `fast=True` lets it have more than the exact order


def round_to_code(x: Value, zero_point: Value, *, away: bool = False) -> Value:
    """A float32 rounded, plus an 8-bit zero point, saturated to its type. NaN rounds to 0.

    Halves go to even, or else `away` from zero.
    """
    return Value("round_away" if away else "round", (x, zero_point), zero_point.dtype)


def below_a_half(dtype: DType) -> float:
    """Added to a float, it carries a half over to the next integer, and nothing less."""
    return float(np.nextafter(dtype.type(0.5), 0))


def rounded_away(x: Value) -> Value:
    """The nearest whole number, with halves away from zero."""
    return trunc(x + copy_sign(below_a_half(x.dtype), x))


def narrow(x: Value, dtype: DType) -> Value:
    """An int32 or int16, saturated to an 8-bit type."""
    return Value("narrow", (x,), dtype)


def weighted_sum(a: Value, b: Value, a_weight: Value, b_weight: Value, addend: Value) -> Value:
    """a·a_weight + b·b_weight + addend in int32, which wraps. `a` and `b` have 8 bits, and a weight `WEIGHT_BITS`."""
    return Value("weighted_sum", (a, b, a_weight, b_weight, addend), I32)


def centred_product(a: Value, b: Value, a_zero: Value, b_zero: Value) -> Value:
    """(a - a_zero)·(b - b_zero) in int32. `a` and `b` have 8 bits, and the zeros and the differences are int16."""
    return Value("centred_product", (a, b, a_zero, b_zero), I32)


def high_product(a: Value, b: Value) -> Value:
    """a·b >> 31, of two int32 values that are not both the least."""
    return Value("high_product", (a, b), I32)


def lookup(index: Value, read: int, entries: int, dtype: DType) -> Value:
    """The element that lies `index` places after the one of read number `read`. Its portable form is a gather."""
    assert index.dtype == U8
    return Value("lookup", (index,), dtype, read, items=(entries,))


def pick(index: Value, table: Sequence[float]) -> Value:
    """The float32 that the low bits of an int32 choose. It has no portable form, so it must stand inside `either`."""
    assert len(table) == PICK_ENTRIES
    return Value("pick", (index,), F32, items=tuple(const(entry, F32).immediate for entry in table))


def scalef(x: Value, n: Value) -> Value:
    """x·2ⁿ in float32, rounded once, for a whole n. It too must stand inside `either`."""
    return Value("scalef", (x, n), F32)


def either(with_picks: Value, without: Value) -> Value:
    """The first for a target that has `pick` and `scalef`, as AVX-512 does, and the second for all others."""
    return Value("either", (with_picks, without), without.dtype)


def rounds_alike(fast: Value, doubt: Value, careful: Value) -> Value:
    """An operand for `round_to_code`. Where `doubt` holds, `fast` is NaN; elsewhere it gives the code of `careful`."""
    return Value("rounds_alike", (fast, doubt, careful), fast.dtype)


def rounded_code(x: Value, zero_point: Value, code: DType) -> Value:
    """`round_to_code` for any float and a code of up to 16 bits, as a signed integer of the code's size."""
    zero_point = convert(zero_point, I32)
    low, high = (convert(limit - zero_point, x.dtype) for limit in dtypes.integer_range(code))
    # Adding 1.5 · 2^mantissa rounds to an integer, halves to even, and leaves it in the low bits.
    carrier = 1.5 * 2.0 ** (23 if x.dtype == F32 else 52)
    rounded = bits(lesser(greater(select(is_nan(x), 0, x), low), high) + carrier)
    # The zero point is added in the code's own width, where a vector holds more lanes.
    return convert(rounded, dtypes.signed_like(code)) + convert(zero_point, dtypes.signed_like(code))


def portable(x: Value) -> Value:
    """A rewrite rule from the machine primitives to the plain ones."""
    if x.primitive in ROUNDINGS:
        number = rounded_away(x.args[0]) if x.primitive == "round_away" else x.args[0]
        return convert(rounded_code(number, x.args[1], x.dtype), x.dtype)
    if x.primitive == "narrow":
        low, high = dtypes.integer_range(x.dtype)
        return convert(lesser(greater(x.args[0], low), high), x.dtype)
    if x.primitive == "weighted_sum":
        a, b, a_weight, b_weight, addend = x.args
        return convert(b, I32) * b_weight + (convert(a, I32) * a_weight + addend)
    if x.primitive == "centred_product":
        a, b = (convert(convert(code, I16) - zero, I32) for code, zero in zip(x.args, x.args[2:]))
        return a * b
    if x.primitive == "high_product":
        return convert(convert(x.args[0], I64) * convert(x.args[1], I64) >> 31, I32)
    if x.primitive == "rounds_alike":
        return speculate(*x.args)
    return x
