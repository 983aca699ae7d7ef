"""The element types that eltc knows, and how they promote."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from eltc.base.errors import DTypeError, as_refusal

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
# `int` and `float` stand for weakly typed Python numbers, as they do in `ufunc.resolve_dtypes`.
OperandType: TypeAlias = DType | type[int] | type[float]

BOOL: DType = np.dtype("bool")
I8, I16, I32, I64 = SIGNED = tuple(np.dtype(f"int{width}") for width in (8, 16, 32, 64))
U8, U16, U32, U64 = UNSIGNED = tuple(np.dtype(f"uint{width}") for width in (8, 16, 32, 64))
F16, F32, F64 = (np.dtype(f"float{width}") for width in (16, 32, 64))
BF16: DType = np.dtype(ml_dtypes.bfloat16)
I4, U4, I2, U2 = SUB_BYTE = tuple(np.dtype(getattr(ml_dtypes, n)) for n in ("int4", "uint4", "int2", "uint2"))
E4M3, E5M2 = FLOAT8 = (np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2))
E2M1, E8M0 = np.dtype(ml_dtypes.float4_e2m1fn), np.dtype(ml_dtypes.float8_e8m0fnu)

INTEGERS = (*SIGNED, *UNSIGNED)
HALVES = (F16, BF16)
FLOATS = (*HALVES, F32, F64)
NUMBERS = (*INTEGERS, *FLOATS)
ARITHMETIC = (BOOL, *NUMBERS)
MINIFLOATS = (*FLOAT8, E2M1)  # those with a sign, which serve as codes; E8M0 is only a power of two, for scales
# Held one per byte, and only for storage: no arithmetic is defined on them.
NARROW = (*SUB_BYTE, *MINIFLOATS, E8M0)
ALL = (*ARITHMETIC, *NARROW)

_CANONICAL = {dtype: dtype for dtype in ALL}


def canonical(spec: Any, what: str = "dtype") -> DType:
    """The native-endian eltc type that `spec` names. `what` says in an error whose type it is."""
    dtype = BOOL
    try:
        dtype = np.dtype(object if spec is None else spec)  # NumPy takes None for float64
        return _CANONICAL[dtype if dtype.isnative else dtype.newbyteorder("=")]
    except (TypeError, ValueError, KeyError, SyntaxError):
        problem = f"{spec} is not a supported type; accepted: {names(ALL)}"
        if dtype.kind == "c":
            problem = f"it is {dtype}, but eltc has no complex numbers; use .real and .imag"
        raise as_refusal(DTypeError(f"{what}: {problem}")) from None


def names(types: Iterable[OperandType]) -> str:
    return ", ".join(f"Python {t.__name__}" if isinstance(t, type) else t.name for t in types)


def is_float(dtype: DType) -> bool:
    return dtype in (*FLOATS, *MINIFLOATS, E8M0)


def is_integer(dtype: DType) -> bool:
    return dtype in INTEGERS or dtype in SUB_BYTE


def is_signed(dtype: DType) -> bool:
    """Whether `dtype` is a signed integer type."""
    return dtype in SIGNED or dtype in (I4, I2)


def integer_range(dtype: DType) -> tuple[int, int]:
    info = ml_dtypes.iinfo(dtype)
    return int(info.min), int(info.max)


def bit_width(dtype: DType) -> int:
    """The bits that carry the value: 4 for int4, although it is stored in a byte."""
    return 4 if dtype in (I4, U4, E2M1) else 2 if dtype in (I2, U2) else 8 * dtype.itemsize


def signed_like(dtype: DType) -> DType:
    """The signed integer type that is stored in as many bytes as `dtype`."""
    return SIGNED[dtype.itemsize.bit_length() - 1]


def unsigned_like(dtype: DType) -> DType:
    """The unsigned integer type that is stored in as many bytes as `dtype`."""
    return UNSIGNED[dtype.itemsize.bit_length() - 1]


def storage_type(dtype: DType) -> DType:
    """The type that a buffer of `dtype` is accessed as."""
    return dtype if dtype in (*INTEGERS, F32, F64) else unsigned_like(dtype)
