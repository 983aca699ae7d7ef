"""Rewrites of primitives that more than one back end needs."""

from __future__ import annotations

from eltc.base import dtypes
from eltc.base.dtypes import F16, F64, I32
from eltc.base.errors import TargetError
from eltc.scalar import emulation, minifloat
from eltc.scalar.rewriting import all_values
from eltc.scalar.values import Value, bitcast, bits, convert, named_input

# Always 0, but only the host knows that.
OPAQUE_ZERO = named_input("opaque_zero", I32)


def expand_without_fma(x: Value, target: str, *, has_float64: bool) -> Value:
    if x.primitive == "mad":
        return Value("mul", x.args[:2], x.dtype, rounding="estimate") + x.args[2]
    if x.primitive == "product_error":
        return emulation.product_error(x.args[0], x.args[1], x.args[2], lambda a, b, c: a * b + c)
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


def may_fold_to_an_input(root: Value) -> bool:
    """Whether MLIR may find `root` to be one of the inputs, as it does `x * 1.0`. Where in doubt, it may."""
    may: dict[Value, bool] = {}
    varying: set[Value] = set()  # values that it cannot find to be constant
    for x in all_values([root]):
        args = x.args[1:] if x.primitive == "select" else x.args
        is_leaf, may_vary = x.primitive in ("input", "gather"), [arg for arg in args if arg.primitive != "const"]
        if x.primitive == "select":
            keeps_varying = sum(arg in varying for arg in x.args) >= 2
        else:  # integers may cancel each other
            keeps_varying = not varying.isdisjoint(args) and (dtypes.is_float(x.dtype) or len(may_vary) == 1)
        varying.update([x] * (is_leaf or keeps_varying))
        if x.primitive in ("fma", "sqrt") or (x.primitive == "convert" and not dtypes.is_float(args[0].dtype)):
            may[x] = not dtypes.is_float(x.dtype) and may[args[0]]
        elif x.primitive in ("add", "sub", "mul", "div") and dtypes.is_float(x.dtype):
            may[x] = any(may[a] and b not in varying and b.literal in (None, 0, 1, -1) for a, b in (args, args[::-1]))
        else:
            may[x] = is_leaf or any(map(may.get, args))
    return may[root]
