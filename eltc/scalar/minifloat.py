"""float16 and float8 to and from float32, in integer arithmetic that no driver rounds in its own way."""

from __future__ import annotations

from typing import NamedTuple

import ml_dtypes

from eltc.base import dtypes
from eltc.base.dtypes import F32, I32, DType
from eltc.scalar.values import Value, bitcast, bits, const, convert, lesser, select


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
    form = _Format.of(x.dtype)
    code = convert(bitcast(x, dtypes.unsigned_like(x.dtype)), I32)
    magnitude = code & form.nan
    normal = (magnitude << 23 - form.mantissa) + (127 - form.bias << 23)
    subnormal = bits(convert(magnitude, F32) * 2.0 ** (1 - form.bias - form.mantissa))
    finite = select(magnitude < 1 << form.mantissa, subnormal, normal)
    unsigned = select(magnitude > form.largest, normal | 0x7F800000, finite)
    return bitcast(unsigned | (code ^ magnitude) << 32 - form.width, F32)


def encode(x: Value, dtype: DType, *, saturate: bool = False) -> Value:
    form = _Format.of(dtype)
    magnitude = bits(x) & 0x7FFFFFFF
    dropped = 23 - form.mantissa
    half = (1 << dropped - 1) - 1 + (magnitude >> dropped & 1)
    normal = (magnitude - (127 - form.bias << 23) + half) >> dropped
    # Added to a float whose last place is the smallest subnormal, the value is rounded into the low bits.
    carrier = const(2.0 ** (24 - form.bias - form.mantissa), F32)
    subnormal = bits(bitcast(magnitude, F32) + carrier) - bits(carrier)
    code = select(magnitude < 128 - form.bias << 23, subnormal, normal)
    code = select(magnitude > 0x7F800000, form.nan, lesser(code, form.largest + (not saturate)))
    sign = bits(x) >> 32 - form.width & form.nan + 1
    return bitcast(convert(code | sign, dtypes.unsigned_like(dtype)), dtype)
