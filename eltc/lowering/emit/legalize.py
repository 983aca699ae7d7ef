"""Rewrites of primitives that more than one back end needs."""

from __future__ import annotations

from collections.abc import Collection

from eltc.base import dtypes
from eltc.base.dtypes import F16, F32, F64, I32
from eltc.base.errors import TargetError
from eltc.scalar import emulation, minifloat
from eltc.scalar.rewriting import RewriteRule
from eltc.scalar.values import Value, bitcast, bits, const, convert, named_input

# Always 0, but only the host knows that.
OPAQUE_ZERO = named_input("opaque_zero", I32)


def strict(x: Value) -> Value:
    """The default: nothing is relaxed."""
    return x.with_rounding("exact") if x.rounding == "relaxable" else x


def relaxed(uniform_leaves: Collection[Value]) -> RewriteRule:
    """`fast=True`: products may be fused, and a divisor that does not change becomes a reciprocal."""
    uniform = set(uniform_leaves)

    def rule(x: Value) -> Value:
        if x.primitive == "const" or (x.args and uniform.issuperset(x.args)):
            uniform.add(x)
        elif x.rounding == "relaxable" and x.dtype in (F32, F64):
            a, b = x.args
            if x.primitive == "mul" or b not in uniform:
                return x.with_rounding("estimate")
            return Value(
                "mul",
                (a, Value("div", (const(1, x.dtype), b), x.dtype, rounding="estimate")),
                x.dtype,
                rounding="estimate",
            )
        return x

    return rule


def expand_without_fma(x: Value, target: str, *, has_float64: bool) -> Value:
    if x.primitive == "mad":
        return Value("mul", x.args[:2], x.dtype, rounding="estimate") + x.args[2]
    if x.primitive == "product_error":
        return emulation.product_error(*x.args)
    if x.primitive == "fma":
        if x.dtype == F64 or not has_float64:
            raise TargetError(f"fma: target {target} cannot round a {x.dtype} multiply-add only once; use multiply_add")
        return emulation.fma_float32(*x.args)
    return x


def expand_half(x: Value) -> Value:
    if x.primitive == "from_half":
        return minifloat.decode(x.args[0])
    return minifloat.encode(x.args[0], F16) if x.primitive == "to_half" else x


def hidden(x: Value, salt: int = 1) -> Value:
    """`x`, by a step that no compiler sees through. Different salts give values that it takes to differ."""
    zero = convert(OPAQUE_ZERO, dtypes.signed_like(x.dtype))
    return bitcast(bits(x) + (zero if salt == 1 else zero * salt), x.dtype)
