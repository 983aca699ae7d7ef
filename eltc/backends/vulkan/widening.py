"""Computes 8- and 16-bit values in 32 bits, so that a shader needs no narrower type."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, I32, U32, DType
from eltc.scalar.rewriting import all_values
from eltc.scalar.values import Value, bitcast, convert, from_bits

_LOADS = ("read", "read_at", "lookup")
_WRAP_ALIKE = ("add", "sub", "mul")  # the low bits of the result depend only on those of the operands
_BITWISE = ("and", "or", "xor", "select")


def is_narrow(dtype: DType) -> bool:
    return dtype != BOOL and dtype.itemsize < 4


def widened_type(dtype: DType) -> DType:
    if not is_narrow(dtype):
        return dtype
    return I32 if dtype in dtypes.INTEGERS and dtypes.is_signed(dtype) else U32


def widen(roots: Sequence[Value]) -> list[Value]:
    """A narrow value that is read or returned lies in the low bits of a word, whose other bits may be anything."""
    exact: dict[Value, Value] = {}  # extended by its sign or with zeros
    loose: dict[Value, Value] = {}  # with anything in the high bits, which is often cheaper
    for x in all_values(roots):
        exact[x], loose[x] = _widened(x, tuple(exact[y] for y in x.args), tuple(loose[y] for y in x.args))
    return [loose[root] for root in roots]


def _extended(word: Value, dtype: DType) -> Value:
    spare = 32 - 8 * dtype.itemsize
    return word << spare >> spare if word.dtype == I32 else word & 0xFFFFFFFF >> spare


def _widened(x: Value, exact: tuple[Value, ...], loose: tuple[Value, ...]) -> tuple[Value, Value]:
    dtype = widened_type(x.dtype)

    def applied(args: tuple[Value, ...]) -> Value:
        return Value(x.primitive, args, dtype, x.immediate, name=x.name, rounding=x.rounding, items=x.items)

    if not is_narrow(x.dtype):
        same = convert(exact[0], dtype) if x.primitive == "convert" else applied(exact)
        return same, same
    if x.primitive in _BITWISE:
        return applied(exact), applied(loose)
    if x.primitive == "const":
        word = from_bits(x.literal if dtype == I32 else x.immediate, dtype)
        return word, word
    if x.primitive in ("convert", "bitcast"):
        word = (bitcast if is_narrow(x.args[0].dtype) else convert)(loose[0], dtype)
        if x.args[0].dtype.itemsize < x.dtype.itemsize:
            word = convert(exact[0], dtype)
    elif x.primitive in _WRAP_ALIKE:
        word = applied(loose)
    elif x.primitive == "shl":
        word = applied((loose[0], exact[1]))
    else:
        word = applied(exact)
        if x.primitive not in (*_LOADS, "div"):
            return word, word
    return _extended(word, x.dtype), word
