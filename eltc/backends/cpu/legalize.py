"""Rewrites primitives into those that a CPU has, and keeps the compiler from changing them."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.backends.cpu.target import Cpu
from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, I32
from eltc.lowering.emit.legalize import OPAQUE_ZERO, expand_half, expand_without_fma
from eltc.scalar import emulation
from eltc.scalar.rewriting import all_values, replace, rewrite
from eltc.scalar.values import Value, bitcast, bits, const, convert, fma


def legalize(roots: Sequence[Value], cpu: Cpu, target: str) -> list[Value]:
    roots = rewrite(roots, lambda x: _expand(x, cpu, target))
    if not cpu.has_fma:
        return roots
    users = (x for x in all_values(roots) if not _never_fuses(x))
    # A result may be added too: by a reduction, or by a later phase of the same dispatch.
    return rewrite(replace(roots, {*roots, *(arg for x in users for arg in x.args)}, _guard_product))


def _expand(x: Value, cpu: Cpu, target: str) -> Value:
    if x.primitive == "div" and x.dtype in dtypes.INTEGERS and x.dtype.itemsize < 8 and not _is_constant(x.args[1]):
        # No vector unit divides integers. A float that is twice as wide truncates to the exact quotient.
        a, b = (convert(operand, F32 if x.dtype.itemsize < 4 else F64) for operand in x.args)
        return convert(convert(a / b, x.dtype if x.dtype.itemsize == 4 else I32), x.dtype)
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


def _never_fuses(x: Value) -> bool:
    """Whether no product can reach a sum through `x`."""
    if x.primitive == "mul":  # which is guarded itself where it matters
        return x.rounding != "estimate"
    if x.primitive == "convert":
        return x.dtype not in (F32, F64)
    return x.primitive in ("lt", "le", "eq", "ne", "fma", "shuffle")


def _guard_product(x: Value) -> Value:
    """IREE fuses any product into a following sum. Adding a -0.0 that it cannot see rounds it first."""
    if x.primitive != "mul" or x.dtype not in (F32, F64) or x.rounding == "estimate":
        return x
    minus_zero = bits(const(-0.0, x.dtype))
    return fma(x.args[0], x.args[1], bitcast(minus_zero | convert(OPAQUE_ZERO, minus_zero.dtype), x.dtype))
