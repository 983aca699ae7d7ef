"""Rewrites primitives into those that Vulkan computes exactly, and keeps drivers from changing them."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from eltc.backends.vulkan.target import Vulkan
from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, I8, I16
from eltc.lowering.emit.legalize import OPAQUE_ZERO, expand_half, expand_without_fma, hidden
from eltc.scalar import emulation
from eltc.scalar.rewriting import RewriteRule, rewrite
from eltc.scalar.values import Value, bitcast, bits, const, convert, copy_sign, floor, not_equal


def legalize(roots: Sequence[Value], uniform: Collection[Value], gpu: Vulkan, target: str) -> list[Value]:
    return rewrite(roots, lambda x: _expand(x, gpu, target), _guard_float, _select_by_mask({*uniform, OPAQUE_ZERO}))


def _expand(x: Value, gpu: Vulkan, target: str) -> Value:
    if x.dtype in (F32, F64) and x.rounding != "estimate":
        if x.primitive == "div":
            return emulation.divide(*x.args)
        if x.primitive == "sqrt":
            return emulation.square_root(*x.args)
        if x.primitive in ("floor", "ceil", "rint"):  # drivers need not keep the sign of a zero
            return copy_sign(x, x.args[0])
        if x.primitive == "trunc":  # lavapipe's is wrong for float64 from 2**31 up
            return copy_sign(floor(copy_sign(x.args[0], const(0, x.dtype))), x.args[0])
        if x.primitive in ("neg", "abs"):
            pattern, sign = bits(x.args[0]), bits(const(-0.0, x.dtype))
            return bitcast(pattern ^ sign if x.primitive == "neg" else pattern & ~sign, x.dtype)
    widens = x.primitive == "convert" and x.dtype in dtypes.INTEGERS and x.dtype.itemsize > x.args[0].dtype.itemsize
    if widens and (source := x.args[0]).dtype in (I8, I16):  # IREE would extend a loaded vector with zeros
        top = 1 << 8 * source.dtype.itemsize - 1
        return (convert(bitcast(source, dtypes.unsigned_like(source.dtype)), x.dtype) ^ top) - top
    return expand_without_fma(expand_half(x), target, has_float64="float64" in gpu.features)


_REWRITTEN_BY_DRIVERS = (
    "const",
    "add",
    "sub",
    "mul",
    "div",
    "sqrt",
    "convert",
    "floor",
    "ceil",
    "trunc",
    "rint",
)


def _guard_float(x: Value) -> Value:
    """Vulkan drivers simplify float expressions as if they were real numbers, unless they cannot see them."""
    if x.primitive in ("sub", "lt", "le", "eq", "ne") and x.args[0] is x.args[1] and x.args[0].dtype in (F32, F64):
        x = Value(x.primitive, (x.args[0], hidden(x.args[1])), x.dtype)  # or `x - x` is 0 and `x != x` false
    if x.primitive in ("lt", "le", "eq", "ne") and x.args[0].dtype in (F32, F64):
        # Or a select becomes a min, and `not <` becomes `>=`. A test for 0 would give the zero away in a branch.
        return x & not_equal(OPAQUE_ZERO, 1)
    if x.dtype not in (F32, F64) or x.primitive not in _REWRITTEN_BY_DRIVERS or x.rounding == "estimate":
        return x
    return hidden(x)


def _select_by_mask(uniform: set[Value]) -> RewriteRule:
    """SPIR-V 1.3 has no select of vectors by one condition, and for later versions IREE writes invalid modules."""

    def rule(x: Value) -> Value:
        if x.primitive == "const" or (x.args and uniform.issuperset(x.args)):
            uniform.add(x)
        elif x.primitive == "select" and x.args[0] in uniform:
            condition, a, b = x.args
            if x.dtype == dtypes.BOOL:
                return (condition & a) | (~condition & b)
            mask = hidden(-convert(condition, dtypes.signed_like(x.dtype)))
            return bitcast(bits(b) ^ ((bits(a) ^ bits(b)) & mask), x.dtype)
        return x

    return rule
