"""Rewrites primitives into those that a target has, and keeps compilers and drivers from changing them."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Sequence

from eltc import dtypes
from eltc.dtypes import F16, F32, F64, I8, I16, I32
from eltc.errors import TargetError
from eltc.graph import post_order
from eltc.scalar import emulation, minifloat
from eltc.scalar.values import Value, bitcast, bits, const, convert, copy_sign, floor, fma, not_equal
from eltc.targets import Target

# Always 0, but only the host knows that.
OPAQUE_ZERO = Value("input", (), I32, "opaque_zero")


def rewrite(roots: Sequence[Value], rule: Callable[[Value], Value]) -> list[Value]:
    """Applies `rule` to each value, after its arguments. Values that are computed alike become one."""
    done: dict[Value, Value] = {}
    alike: dict[Hashable, Value] = {}
    for value in post_order(roots, lambda x: x.args):
        args = tuple(done[x] for x in value.args)
        parts = value.primitive, args, value.dtype, value.detail
        if parts not in alike:
            alike[parts] = rule(Value(*parts) if args else value)
        done[value] = alike[parts]
    return [done[root] for root in roots]


def legalize(roots: Sequence[Value], target: Target, fast: bool, uniform: Collection[Value]) -> list[Value]:
    """`uniform` are the leaves that do not change from one element to the next."""
    roots = rewrite(roots, _relax(target, set(uniform)) if fast else _strict)
    if target.cpu is not None:
        roots = rewrite(roots, lambda x: _expand_for_cpu(x, target))
        return rewrite(roots, _guard_product) if target.cpu.has_fma else roots
    roots = rewrite(rewrite(roots, lambda x: _expand_for_gpu(x, target)), _guard_float)
    return rewrite(roots, _select_by_mask({*uniform, OPAQUE_ZERO}))


def _strict(x: Value) -> Value:
    return Value(x.primitive, x.args, x.dtype) if x.detail == "relaxable" else x


def _relax(target: Target, uniform: set[Value]) -> Callable[[Value], Value]:
    def rule(x: Value) -> Value:
        if x.primitive == "const" or (x.args and uniform.issuperset(x.args)):
            uniform.add(x)
        elif x.detail == "relaxable" and x.dtype in (F32, F64):
            a, b = x.args
            if x.primitive == "mul" or b not in uniform:
                return Value(x.primitive, x.args, x.dtype, "estimate")
            return Value("mul", (a, Value("div", (const(1, x.dtype), b), x.dtype, "estimate")), x.dtype, "estimate")
        return x

    return rule


def _expand_without_fma(x: Value, target: Target, has_float64: bool) -> Value:
    if x.primitive == "mad":
        return Value("mul", x.args[:2], x.dtype, "estimate") + x.args[2]
    if x.primitive == "product_error":
        return emulation.product_error(*x.args)
    if x.primitive == "fma":
        if x.dtype == F64 or not has_float64:
            raise TargetError(
                f"fma: target {target.name} cannot round a {x.dtype} multiply-add only once; use multiply_add"
            )
        return emulation.fma_float32(*x.args)
    return x


def _expand_half(x: Value) -> Value:
    if x.primitive == "from_half":
        return minifloat.decode(x.args[0])
    return minifloat.encode(x.args[0], F16) if x.primitive == "to_half" else x


def _expand_for_cpu(x: Value, target: Target) -> Value:
    assert target.cpu is not None
    if x.primitive == "div" and x.dtype in dtypes.INTEGERS and x.dtype.itemsize < 8 and not _is_constant(x.args[1]):
        # No vector unit divides integers. A float that is twice as wide truncates to the exact quotient.
        a, b = (convert(operand, F32 if x.dtype.itemsize < 4 else F64) for operand in x.args)
        return convert(convert(a / b, x.dtype if x.dtype.itemsize == 4 else I32), x.dtype)
    if not target.cpu.converts_float16:
        x = _expand_half(x)
    if not target.cpu.has_fma:
        return _expand_without_fma(x, target, has_float64=True)
    if x.primitive == "product_error":
        return fma(x.args[0], x.args[1], -x.args[2])
    return fma(*x.args) if x.primitive == "mad" else x


def _is_constant(x: Value) -> bool:
    return all(leaf.primitive == "const" for leaf in post_order([x], lambda v: v.args) if not leaf.args)


def _guard_product(x: Value) -> Value:
    """IREE fuses any product into a following sum. Adding a -0.0 that it cannot see rounds it first."""
    if x.primitive != "mul" or x.dtype not in (F32, F64) or x.detail == "estimate":
        return x
    minus_zero = bits(const(-0.0, x.dtype))
    return fma(x.args[0], x.args[1], bitcast(minus_zero | convert(OPAQUE_ZERO, minus_zero.dtype), x.dtype))


def _expand_for_gpu(x: Value, target: Target) -> Value:
    assert target.vulkan is not None
    if x.dtype in (F32, F64) and x.detail != "estimate":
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
    return _expand_without_fma(_expand_half(x), target, "float64" in target.vulkan.features)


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
    if x.dtype not in (F32, F64) or x.primitive not in _REWRITTEN_BY_DRIVERS or x.detail == "estimate":
        return x
    return hidden(x)


def _select_by_mask(uniform: set[Value]) -> Callable[[Value], Value]:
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


def hidden(x: Value, salt: int = 1) -> Value:
    """`x`, by a step that no compiler sees through. Different salts give values that it takes to differ."""
    zero = convert(OPAQUE_ZERO, dtypes.signed_like(x.dtype))
    return bitcast(bits(x) + (zero if salt == 1 else zero * salt), x.dtype)
