"""The arithmetic of quantize and dequantize."""

from __future__ import annotations

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import F32, I32, U32, DType
from eltc.scalar.casts import cast, clamp_integer, widen
from eltc.scalar.values import (
    Value,
    bitcast,
    bits,
    const,
    convert,
    greater,
    is_nan,
    lesser,
    relaxable,
    rint,
    select,
    trunc,
)


def quantize(x: Value, scale: Value, zero_point: Value, code: DType, *, reciprocal: bool) -> Value:
    """`x` and `scale` have the type that the division rounds to."""
    precision = x.dtype
    x, scale = widen(x), widen(scale)
    ratio = x * widen(cast(1 / scale, precision)) if reciprocal else relaxable(x / scale)
    ratio = widen(cast(ratio, precision))
    if code in dtypes.FLOAT8:
        return cast(ratio + cast(zero_point, ratio.dtype), code, saturate=True)
    zero_point = convert(clamp_integer(zero_point, code), I32)
    ratio = select(is_nan(ratio), 0, ratio)
    if code == I32:
        # The rounded ratio can need 33 bits. Its two halves have one sign, so they can saturate in turn.
        whole = lesser(greater(rint(ratio), -(2.0**33)), 2.0**33)
        half = trunc(whole * 0.5)
        total = zero_point
        for part in (half, whole - half):
            total = _saturating_add(total, cast(part, I32))
        return select(whole >= 2.0**32 - 1, 2**31 - 1, total)
    low, high = (convert(limit - zero_point, ratio.dtype) for limit in dtypes.integer_range(code))
    # Adding 1.5 · 2^mantissa rounds to an integer, halves to even, and leaves it in the low bits.
    carrier = const(1.5 * 2.0 ** np.finfo(ratio.dtype).nmant, ratio.dtype)
    # The zero point is added in the code's own width, where a vector holds more lanes.
    narrow = dtypes.signed_like(code)
    return cast(convert(bits(lesser(greater(ratio, low), high) + carrier), narrow) + convert(zero_point, narrow), code)


def _saturating_add(a: Value, b: Value) -> Value:
    total = a + b
    return select(((a ^ total) & (b ^ total)) < 0, (a >> 31) ^ (2**31 - 1), total)


def dequantize(q: Value, scale: Value, zero_point: Value) -> Value:
    """The float32 value of a code."""
    if q.dtype in dtypes.FLOAT8:
        difference = widen(q) - cast(zero_point, F32)
    else:
        code, zero = convert(widen(q), I32), convert(clamp_integer(zero_point, q.dtype), I32)
        if q.dtype == I32:  # the difference can need 33 bits, but its magnitude fits 32
            magnitude = convert(bitcast(greater(code, zero) - lesser(code, zero), U32), F32)
            difference = select(code < zero, -magnitude, magnitude)
        else:
            difference = convert(code - zero, F32)
    return relaxable(difference * scale)
