"""Rewrites primitives into those that Vulkan computes exactly, and keeps drivers from changing them."""

from __future__ import annotations

import math
from collections.abc import Sequence

from eltc.backends.vulkan.target import Vulkan
from eltc.backends.vulkan.widening import widen
from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, I32, U32
from eltc.lowering.emit.legalize import OPAQUE_ZERO, expand_half, expand_without_fma, hidden
from eltc.scalar import emulation
from eltc.scalar.machine import portable
from eltc.scalar.ranges import Ranges, as_bound
from eltc.scalar.rewriting import RewriteRule, rewrite
from eltc.scalar.values import (
    Value,
    bitcast,
    bits,
    const,
    convert,
    copy_sign,
    floor,
    is_nan,
    mad,
    not_equal,
    select,
)

_FLOATS = (F32, F64)
_COMPARISONS = ("lt", "le", "eq", "ne")
_ROUNDING_STEPS = {"add": "FAdd", "sub": "FSub", "mul": "FMul", "mad": "GL.Fma"}
_REWRITTEN_BY_DRIVERS = ("const", "div", "sqrt", "convert", "spirv", *_ROUNDING_STEPS, *emulation.ROUNDINGS)


def legalize_shader(roots: Sequence[Value], gpu: Vulkan, target: str) -> list[Value]:
    """Rewrites a body for the shader template. Narrow values become words, as `widen` says."""
    subnormals, ranges = "subnormals" in gpu.features, Ranges()
    roots = rewrite(
        roots,
        lambda x: _quantized(x, subnormals),
        portable,
        lambda x: _as_min_or_max(x, ranges),
        lambda x: x if "float16" in gpu.features else expand_half(x),
        lambda x: _exact(x, gpu, target, subnormals),
        _declared,
    )
    if "special_values" in gpu.features:
        return widen(rewrite(roots, _hiding_zeros()))
    return widen(rewrite(roots, _sign_by_bits, _guard_float))


def legalize_generic(roots: Sequence[Value], gpu: Vulkan, target: str) -> list[Value]:
    """Rewrites a body for a `linalg.generic`, whose ops cannot be declared exact, so that each is guarded."""
    return rewrite(
        roots,
        lambda x: _exact(expand_half(x), gpu, target, subnormals=False),
        lambda x: expand_without_fma(x, target, has_float64=False),
        _sign_by_bits,
        _guard_float,
    )


def _spirv(opcode: str, *operands: Value) -> Value:
    """An instruction that the template writes in SPIR-V's own dialect, where IREE leaves it as it is."""
    return Value("spirv", operands, operands[0].dtype, name=opcode)


def _quantized(x: Value, subnormals: bool) -> Value:
    """Rounding a quotient to 8 bits needs far less than the exact quotient."""
    if x.primitive != "round" or (quotient := x.args[0]).primitive != "div" or quotient.rounding == "estimate":
        return x
    zero_point = convert(x.args[1], I32)
    low, high = (convert(end - zero_point, F32) for end in dtypes.integer_range(x.dtype))

    def limit(dividend: Value, divisor: Value) -> Value:
        number = select(is_nan(dividend), 0, dividend)
        return _spirv("GL.FMin", _spirv("GL.FMax", number, low * divisor), high * divisor)

    dividend, scale = quotient.args
    near = emulation.quotient_for_rounding(dividend, scale, limit, subnormals=subnormals)
    return convert(bits(near + 1.5 * 2.0**23) + zero_point, x.dtype)


def _as_min_or_max(x: Value, ranges: Ranges) -> Value:
    """One instruction for two, where there is no NaN, and no choice between two zeros."""
    if x.dtype not in _FLOATS or not (bound := as_bound(x)):
        return x
    a, b, is_lesser = bound
    if ranges[a].may_be_nan or ranges[b].may_be_nan or all(ranges[y].low <= 0 <= ranges[y].high for y in (a, b)):
        return x
    chosen = _spirv("GL.FMin" if is_lesser else "GL.FMax", a, b)
    ranges.assume(chosen, ranges[x])
    return chosen


def _exact(x: Value, gpu: Vulkan, target: str, subnormals: bool) -> Value:
    if x.dtype not in _FLOATS or x.rounding == "estimate" or x.primitive == "mad":
        return x
    if x.primitive == "div":
        a, b = x.args
        if b.literal is not None and abs(math.frexp(b.literal)[0]) == 0.5 and 2**-100 < abs(b.literal) < 2**100:
            return a * const(1 / b.literal, a.dtype)
        return emulation.divide(a, b, subnormals=subnormals)
    if x.primitive == "convert" and (x.args[0].dtype, x.dtype) == (U32, F32) and "round_to_nearest" not in gpu.features:
        high, low = (convert(bitcast(half, I32), F32) for half in (x.args[0] >> 16, x.args[0] & 0xFFFF))
        return mad(high, 2.0**16, low)  # SwiftShader's own conversion rounds twice
    if x.primitive == "sqrt":
        return emulation.square_root(*x.args, subnormals=subnormals)
    if x.primitive == "rint" and x.dtype == F64:  # lavapipe's RoundEven is wrong for it
        return emulation.rounded("rint", *x.args)
    if x.primitive in ("floor", "ceil", "rint"):  # drivers need not keep the sign of a zero
        return copy_sign(x, x.args[0])
    if x.primitive == "trunc":  # lavapipe's is wrong for float64 from 2**31 up
        return copy_sign(floor(copy_sign(x.args[0], const(0, x.dtype))), x.args[0])
    if x.primitive == "product_error":
        return emulation.product_error(x.args[0], x.args[1], x.args[2])
    return expand_without_fma(x, target, has_float64="float64" in gpu.features)


def _declared(x: Value) -> Value:
    """SPIR-V's NoContraction forbids a driver to fuse or reorder a step. IREE drops it from any other dialect's op."""
    if x.dtype not in _FLOATS or x.rounding == "estimate":
        return x
    if x.primitive == "rint":  # IREE would expand it into thirty instructions
        return _spirv("GL.RoundEven", *x.args)
    if x.primitive in ("add", "sub"):  # a product that is still undeclared is one that `fast=True` has relaxed
        (a, b), signed = x.args, (lambda y: y) if x.primitive == "add" else Value.__neg__
        if a.primitive == "mul":
            return _spirv("GL.Fma", *a.args, signed(b))
        if b.primitive == "mul":
            return _spirv("GL.Fma", signed(b.args[0]), b.args[1], a)
    return _spirv(_ROUNDING_STEPS[x.primitive], *x.args) if x.primitive in _ROUNDING_STEPS else x


def _hiding_zeros() -> RewriteRule:
    """lavapipe takes `x * 0`, `x + 0` and `x - x` as for real numbers, whatever is declared, if it can see them."""
    foldable: set[Value] = set()  # what a driver may find to be a constant

    def rule(x: Value) -> Value:
        if x.primitive == "spirv" and x.name in _ROUNDING_STEPS.values():
            first, *rest = (hidden(y) if y in foldable and not y.literal else y for y in x.args)
            is_twice = x.name == "FSub" and x.args[0] is x.args[1]
            step = x.with_args((first, hidden(first, 2)) if is_twice else (first, *rest))
            foldable.update([step] if foldable.issuperset(step.args) else [])
            return step
        is_decided = x.primitive == "select" and x.args[0] in foldable and not foldable.isdisjoint(x.args[1:])
        cancels = x.primitive in ("sub", "xor", *_COMPARISONS) and x.args[0] is x.args[1]
        is_known = is_decided or (cancels and x.args[0].dtype not in _FLOATS)
        if x.primitive == "const" or (x.args and foldable.issuperset(x.args)) or is_known:
            foldable.add(x)
        return x

    return rule


def _sign_by_bits(x: Value) -> Value:
    if x.primitive not in ("neg", "abs"):
        return x
    pattern, sign = bits(x.args[0]), bits(const(-0.0, x.dtype))
    return bitcast(pattern ^ sign if x.primitive == "neg" else pattern & ~sign, x.dtype)


def _guard_float(x: Value) -> Value:
    """Hides a float from the driver.

    Without float controls, drivers simplify floats as if they were real numbers, unless they cannot see them.
    """
    if len(x.args) == 2 and x.args[0] is x.args[1] and x.args[0].dtype in _FLOATS:
        x = x.with_args((x.args[0], hidden(x.args[1])))  # or `x - x` is 0 and `x != x` false
    if x.primitive in _COMPARISONS and x.args[0].dtype in _FLOATS:
        # Or a select becomes a min, and `not <` becomes `>=`. A test for 0 would give the zero away in a branch.
        return x & not_equal(OPAQUE_ZERO, 1)
    if x.dtype not in _FLOATS or x.primitive not in _REWRITTEN_BY_DRIVERS or x.rounding == "estimate":
        return x
    return hidden(x)
