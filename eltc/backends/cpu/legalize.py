"""Rewrites primitives into those that a CPU has, and keeps the compiler from changing them."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence

from eltc.backends.cpu.target import Cpu
from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, I32
from eltc.lowering.emit.legalize import OPAQUE_ZERO, expand_half, expand_without_fma
from eltc.scalar import emulation
from eltc.scalar.elementary.floats import rounder, smallest_normal
from eltc.scalar.fusing import exposed_products
from eltc.scalar.ranges import Range, Ranges, as_bound
from eltc.scalar.rewriting import Invariants, RewriteRule, all_values, replace, rewrite
from eltc.scalar.values import Value, bitcast, bits, const, convert, fma


def legalize(
    roots: Sequence[Value], uniform: Collection[Value], cpu: Cpu, target: str, *, on_vectors: bool
) -> list[Value]:
    """`on_vectors` is for the vector template, where a reduction or a later phase may add a result."""
    roots = rewrite(roots, lambda x: _expand(x, cpu, target))
    if cpu.architecture == "aarch64":
        roots = rewrite(roots, _as_one_instruction, _converting_by_a_sum(Invariants(uniform.__contains__)))
    if not cpu.has_fma:
        return roots
    # LLVM itself computes a sum, product, quotient or root of float16 values in float16, where it sees all of it.
    products = exposed_products(roots, roots_are_added=on_vectors, native_halves="fullfp16" in cpu.features)
    return rewrite(replace(roots, products, _fenced if on_vectors else _guarded))


def _expand(x: Value, cpu: Cpu, target: str) -> Value:
    if x.primitive == "div" and x.dtype in dtypes.INTEGERS and x.dtype.itemsize < 8 and not _is_constant(x.args[1]):
        # No vector unit divides integers. A float that is twice as wide truncates to the exact quotient.
        a, b = (convert(operand, F32 if x.dtype.itemsize < 4 else F64) for operand in x.args)
        return convert(convert(a / b, x.dtype if x.dtype.itemsize == 4 else I32), x.dtype)
    if x.primitive == "div" and (reciprocal := _exact_reciprocal(x.args[1])):
        return (x.args[0] * reciprocal).with_rounding(x.rounding)  # as LLVM would, where nothing keeps it from fusing
    if x.primitive in emulation.ROUNDINGS and cpu.architecture == "x86_64" and "sse4.2" not in cpu.features:
        return emulation.rounded(x.primitive, *x.args)  # LLVM would call libm, which a C library does without
    if not cpu.converts_float16:
        x = expand_half(x)
    elif x.primitive == "to_half":
        # LLVM would narrow an unguarded product to float16, and then widen its operands again to compute it.
        x = x.with_args((x.args[0].with_rounding("exact"),)) if x.args[0].primitive == "mul" else x
    if not cpu.has_fma:
        return expand_without_fma(x, target, has_float64=True)
    if x.primitive == "product_error":
        return fma(x.args[0], x.args[1], -x.args[2])
    return fma(*x.args) if x.primitive == "mad" else x


def _is_constant(x: Value) -> bool:
    return all(leaf.primitive == "const" for leaf in all_values([x]) if not leaf.args)


def _exact_reciprocal(x: Value) -> float | None:
    """That of a constant power of two, if it is a normal number."""
    if x.primitive != "const" or x.dtype not in (F32, F64) or abs(math.frexp(x.literal)[0]) != 0.5:
        return None
    smallest = smallest_normal(x.dtype)
    return 1 / x.literal if smallest <= abs(x.literal) <= 1 / smallest else None


def _as_one_instruction(x: Value) -> Value:
    """A float's clamp to a constant. Arm's maximum keeps a NaN too, and differs only in the order of zeros."""
    if x.dtype in (F32, F64) and (bound := as_bound(x)) and bound[0].literal and not math.isnan(bound[0].literal):
        return Value("minimum" if bound[2] else "maximum", bound[:2], x.dtype)
    return x


def _converting_by_a_sum(invariants: Invariants) -> RewriteRule:
    """Arm's large cores convert at a quarter of the rate at which they add, and widen and add in one instruction."""
    ranges, carrier = Ranges(), const(rounder(F32), F32)

    def rule(x: Value) -> Value:
        if x.primitive != "convert" or x.dtype != F32 or x in invariants:
            return x
        whole, offset = x.args[0], bits(carrier)
        if whole.dtype not in dtypes.INTEGERS or not ranges[whole].within(Range(-(2**22), 2**22)):
            return x
        if whole.primitive == "sub" and whole.dtype == I32 and whole.args[1] in invariants:
            whole, offset = whole.args[0], offset - whole.args[1]
        is_widened = (whole.args[0] if whole.primitive == "convert" else whole).dtype.itemsize < 4
        return bitcast(convert(whole, I32) + offset, F32) - carrier if is_widened else x

    return rule


def _fenced(product: Value) -> Value:
    """IREE lets LLVM fuse any product into a following sum. It does not look behind this, which is no instruction."""
    return Value("fence_half" if product.primitive == "to_half" else "fence", (product,), product.dtype)


def _guarded(product: Value) -> Value:
    """Rounds a product by adding a -0.0 that LLVM cannot see, since a linalg.generic cannot hold a fence."""
    if product.primitive == "to_half":
        return product.with_args((_guarded(product.args[0]),))
    minus_zero = bits(const(-0.0, product.dtype))
    opaque = bitcast(minus_zero | convert(OPAQUE_ZERO, minus_zero.dtype), product.dtype)
    return fma(product.args[0], product.args[1], opaque) if product.primitive == "mul" else product
