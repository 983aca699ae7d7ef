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
    for x in all_values([root]):
        if x.primitive in ("fma", "sqrt") or (x.primitive == "convert" and _is_float(x) and not _is_float(x.args[0])):
            may[x] = False
        elif x.primitive in ("add", "sub", "mul", "div") and _is_float(x):
            may[x] = any(may[kept] and _may_be_neutral(other) for kept, other in (x.args, x.args[::-1]))
        else:
            may[x] = x.primitive in ("input", "gather") or any(map(may.get, x.args))
    return may[root]


def _is_float(x: Value) -> bool:
    return dtypes.is_float(x.dtype)


def _may_be_neutral(x: Value) -> bool:
    while x.primitive in ("from_half", "bitcast", "convert"):
        x = x.args[0]
    return x.literal in (0, 1, -1) or not _is_float(x) if x.primitive == "const" else x.primitive != "input"
