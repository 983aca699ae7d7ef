"""Conversions between all element types, defined for every value."""

from __future__ import annotations

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import BF16, BOOL, F16, F32, F64, I8, U16, U32, DType
from eltc.scalar import minifloat
from eltc.scalar.values import Value, bitcast, bits, const, convert, fabs, greater, is_nan, lesser, not_equal, select


def widen(x: Value) -> Value:
    """`x`, exactly, in a type that has arithmetic."""
    if x.dtype in dtypes.SUB_BYTE:
        spare = 8 - dtypes.bit_width(x.dtype)
        return bitcast(x, I8 if dtypes.is_signed(x.dtype) else dtypes.U8) << spare >> spare
    if x.dtype not in (*dtypes.HALVES, *dtypes.MINIFLOATS, dtypes.E8M0):
        return x
    if x.literal is not None:
        return const(x.literal, F32)
    if x.dtype == F16:
        return Value("from_half", (x,), F32)
    if x.dtype == BF16:
        return bitcast(convert(bitcast(x, U16), U32) << 16, F32)
    return minifloat.decode(x)


def cast(x: Value, dtype: DType, *, saturate: bool = False) -> Value:
    """`astype`. With `saturate`, a value beyond a float8 type becomes its largest."""
    if x.dtype == dtype and not saturate:
        return x
    x = widen(x)
    from_float = dtypes.is_float(x.dtype)
    if dtype == BOOL:
        return x if x.dtype == BOOL else not_equal(x, 0)
    if dtype in dtypes.SUB_BYTE:
        if from_float:  # ml_dtypes gives 0 for all that is out of range
            low, high = dtypes.integer_range(dtype)
            x = convert(select((x > low - 1) & (x < high + 1), x, 0), dtypes.I32)
        return bitcast(convert(x, I8) & (1 << dtypes.bit_width(dtype)) - 1, dtype)
    if dtype in dtypes.INTEGERS:
        return _truncate(x, dtype) if from_float else convert(x, dtype)
    if dtype in (F32, F64):
        return convert(x, dtype)
    x = _float32_for_rounding(x, dtype)
    if dtype == F16:
        return Value("to_half", (x,), F16)
    return _to_bfloat16(x) if dtype == BF16 else minifloat.encode(x, dtype, saturate=saturate)


def clamp_integer(x: Value, dtype: DType) -> Value:
    """The integer of `dtype` that is nearest to the integer `x`, in the type of `widen(x)`."""
    (low, high), (own_low, own_high) = dtypes.integer_range(dtype), dtypes.integer_range(x.dtype)
    x = widen(x)
    x = greater(x, low) if low > own_low else x
    return lesser(x, high) if high < own_high else x


def _truncate(x: Value, dtype: DType) -> Value:
    """Float to integer: towards zero, saturating, and 0 for NaN."""
    low, high = dtypes.integer_range(dtype)
    ceiling = x.dtype.type(high)
    exact = int(ceiling) == high
    if not exact:
        ceiling = np.nextafter(ceiling, 0)
    safe = lesser(greater(select(is_nan(x), 0, x), low), ceiling)
    if dtype.itemsize < 4:
        return convert(convert(safe, dtypes.I32), dtype)
    result = convert(safe, dtype)
    return result if exact else select(x > ceiling, high, result)


def _float32_for_rounding(x: Value, dtype: DType) -> Value:
    """A float32 that rounds to `dtype` as `x` does, which a plain conversion would round twice."""
    if x.dtype == F64:
        nearest = convert(x, F32)
        back = convert(nearest, F64)
        toward_zero = bits(nearest) - convert(fabs(back) > fabs(x), dtypes.I32)
        return bitcast(toward_zero | convert((back < x) | (back > x), dtypes.I32), F32)
    if dtype not in (BF16, dtypes.E8M0) or x.dtype == F32 or x.dtype.itemsize < 4:
        return convert(x, F32)  # exact, or so large that `dtype` overflows anyway
    negative = x < 0
    magnitude = bitcast(select(negative, -x, x), dtypes.unsigned_like(x.dtype))
    dropped = const(0, magnitude.dtype)
    for width in range(24, 8 * x.dtype.itemsize, 12):
        dropped = select(magnitude >= 1 << width, (1 << width - 12) - 1, dropped)
    sticky = convert((magnitude | ((magnitude & dropped) + dropped)) & ~dropped, F32)
    return select(negative, -sticky, sticky)


def _to_bfloat16(x: Value) -> Value:
    # By hand, because IREE drops a rounding to bf16 that stands between two ops.
    pattern = bitcast(x, U32)
    rounded = (pattern + 0x7FFF + (pattern >> 16 & 1)) >> 16
    return bitcast(convert(select(is_nan(x), 0x7FC0, rounded), U16), BF16)
