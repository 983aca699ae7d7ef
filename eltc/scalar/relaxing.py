"""What `fast=True` changes in a scalar program."""

from __future__ import annotations

from collections.abc import Callable

from eltc.base.dtypes import F32, F64
from eltc.scalar.rewriting import Invariants, RewriteRule
from eltc.scalar.values import Value, const


def if_fast(short: Value, precise: Value) -> Value:
    """The first with `fast=True`, and the second without."""
    return Value("if_fast", (short, precise), precise.dtype)


def shorter_if_fast(x: Value, short: Callable[[Value], Value], precise: Value) -> Value:
    """Only float32 has short forms."""
    return if_fast(short(x), precise) if x.dtype == F32 else precise


def strict(x: Value) -> Value:
    """The default: nothing is relaxed."""
    if x.primitive == "if_fast":
        return x.args[1]
    return x.with_rounding("exact") if x.rounding == "relaxable" else x


def relaxed(invariants: Invariants) -> RewriteRule:
    """Products may be fused, a divisor that does not change becomes a reciprocal, and a GPU divides in its own way."""

    def rule(x: Value) -> Value:
        if x.primitive == "if_fast":
            return x.args[0]
        if x.rounding != "relaxable" or x.dtype not in (F32, F64):
            return strict(x)
        if x in invariants:
            return x.with_rounding("estimate" if x.primitive == "div" else "exact")
        a, b = x.args
        if x.primitive == "div" and b in invariants:
            x = a * (const(1, x.dtype) / b).with_rounding("estimate")
        return x.with_rounding("estimate")

    return rule
