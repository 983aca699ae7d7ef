"""float16, float8 and float4 to and from float32, in integer arithmetic that no driver rounds in its own way."""

from __future__ import annotations

from typing import NamedTuple

import ml_dtypes

from eltc.base import dtypes
from eltc.base.dtypes import F32, I32, DType
from eltc.scalar.values import Value, bitcast, bits, const, convert, equal, lesser, select


class _Format(NamedTuple):
    width: int
    mantissa: int
    bias: int
    largest: int  # the code of the largest finite value; the next one is infinity or NaN

    @classmethod
    def of(cls, dtype: DType) -> _Format:
        info = ml_dtypes.finfo(dtype)
        return cls(int(info.bits), int(info.nmant), 1 - int(info.minexp), const(info.max, dtype).immediate)

    @property
    def nan(self) -> int:
        return (1 << self.width - 1) - 1


def decode(x: Value) -> Value:
    code = convert(bitcast(x, dtypes.unsigned_like(x.dtype)), I32)
    if x.dtype == dtypes.E8M0:
        return bitcast(code << 23 | select(equal(code, 0) | equal(code, 255), const(1 << 22, I32), 0), F32)
    form = _Format.of(x.dtype)
    code = code & 15 if x.dtype == dtypes.E2M1 else code
    magnitude = code & form.nan
    normal = (magnitude << 23 - form.mantissa) + (127 - form.bias << 23)
    subnormal = bits(convert(magnitude, F32) * 2.0 ** (1 - form.bias - form.mantissa))
    finite = select(magnitude < 1 << form.mantissa, subnormal, normal)
    unsigned = select(magnitude > form.largest, normal | 0x7F800000, finite)
    return bitcast(unsigned | (code ^ magnitude) << 32 - form.width, F32)


def encode(x: Value, dtype: DType, *, saturate: bool = False) -> Value:
    if dtype == dtypes.E8M0:
        return _power_of_two(x, saturate)
    form = _Format.of(dtype)
    magnitude = bits(x) & 0x7FFFFFFF
    dropped = 23 - form.mantissa
    half = (1 << dropped - 1) - 1 + (magnitude >> dropped & 1)
    normal = (magnitude - (127 - form.bias << 23) + half) >> dropped
    # Added to a float whose last place is the smallest subnormal, the value is rounded into the low bits.
    carrier = const(2.0 ** (24 - form.bias - form.mantissa), F32)
    subnormal = bits(bitcast(magnitude, F32) + carrier) - bits(carrier)
    code = select(magnitude < 128 - form.bias << 23, subnormal, normal)
    sign = bits(x) >> 32 - form.width & form.nan + 1
    if dtype == dtypes.E2M1:  # it has no infinity and no NaN, for which ml_dtypes gives a zero
        code = select(magnitude > 0x7F800000, 0, lesser(code, form.largest))
        sign = select(magnitude > 0x7F800000, form.nan + 1, sign)
    else:
        code = select(magnitude > 0x7F800000, form.nan, lesser(code, form.largest + (not saturate)))
    return bitcast(convert(code | sign, dtypes.unsigned_like(dtype)), dtype)


def _power_of_two(x: Value, saturate: bool) -> Value:
    """The nearest one, with halves going up. Zero and negative numbers give NaN."""
    code = lesser(select(bits(x) < 3 << 21, 0, (bits(x) + (1 << 22)) >> 23), 255 - saturate)  # 2⁻¹²⁷ is subnormal
    return bitcast(convert(select((bits(x) > 0) & (bits(x) <= 0x7F800000), code, 255), dtypes.U8), dtypes.E8M0)
