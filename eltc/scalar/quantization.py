"""The arithmetic of quantize and dequantize."""

from __future__ import annotations

from eltc.base import dtypes
from eltc.base.dtypes import F32, I8, I32, U8, U32, DType
from eltc.scalar.casts import cast, clamp_integer, widen
from eltc.scalar.machine import round_to_code, rounded_away, rounded_code
from eltc.scalar.values import (
    Value,
    bitcast,
    convert,
    greater,
    is_nan,
    lesser,
    relaxable,
    rint,
    select,
    trunc,
)


def quantize(x: Value, scale: Value, zero_point: Value, code: DType, *, reciprocal: bool, away: bool) -> Value:
    """`x` and `scale` have the type that the division rounds to. With `away`, halves round away from zero."""
    precision = x.dtype
    x, scale = widen(x), widen(scale)
    ratio = x * widen(cast(relaxable(1 / scale), precision)) if reciprocal else relaxable(x / scale)
    ratio = widen(cast(ratio, precision))
    if code in dtypes.MINIFLOATS:
        return cast(ratio + cast(zero_point, ratio.dtype), code, saturate=True)
    ratio = rounded_away(ratio) if away else ratio
    zero_point = convert(clamp_integer(zero_point, code), I32)
    if code == I32:
        # The rounded ratio can need 33 bits. Its two halves have one sign, so they can saturate in turn.
        whole = lesser(greater(rint(select(is_nan(ratio), 0, ratio)), -(2.0**33)), 2.0**33)
        half = trunc(whole * 0.5)
        total = zero_point
        for part in (half, whole - half):
            total = _saturating_add(total, cast(part, I32))
        return select(whole >= 2.0**32 - 1, 2**31 - 1, total)
    if code.itemsize > 1 or ratio.dtype != F32:
        return cast(rounded_code(ratio, zero_point, code), code)
    byte = I8 if dtypes.is_signed(code) else U8
    return cast(clamp_integer(round_to_code(ratio, convert(zero_point, byte)), code), code)


def _saturating_add(a: Value, b: Value) -> Value:
    total = a + b
    return select(((a ^ total) & (b ^ total)) < 0, (a >> 31) ^ (2**31 - 1), total)


def dequantize(q: Value, scale: Value, zero_point: Value) -> Value:
    """The float32 value of a code."""
    if q.dtype in dtypes.MINIFLOATS:
        return relaxable((widen(q) - cast(zero_point, F32)) * scale)
    return relaxable(_difference(convert(widen(q), I32), q.dtype, widen(zero_point)) * scale)


def _difference(code: Value, code_type: DType, zero: Value) -> Value:
    """code - zero, rounded once to float32. It is so for any zero point of up to 40 bits."""
    if zero.dtype.itemsize < 4 and code_type != I32:
        return convert(code - convert(zero, I32), F32)
    if code_type == I32 and (zero.dtype.itemsize < 4 or zero.dtype == I32):
        zero = convert(zero, I32)  # the difference can need 33 bits, but its magnitude fits 32
        magnitude = convert(bitcast(greater(code, zero) - lesser(code, zero), U32), F32)
        return select(code < zero, -magnitude, magnitude)
    # The low 16 bits and the others are each exact in float32.
    low, high = convert(zero & 0xFFFF, I32), convert(zero >> 16, F32)
    if code_type == I32:
        code, high = code & 0xFFFF, high - convert(code >> 16, F32)
    return convert(code - low, F32) - high * 65536.0
