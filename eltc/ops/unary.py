"""Unary ops that are exact, and `astype`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import BOOL, Array, OperandType
from eltc.graph.geometry import Attrs
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import apply
from eltc.ops.define import bool_as_int, elementwise, operation
from eltc.ops.rules import like, strong
from eltc.scalar import integers, values
from eltc.scalar.casts import cast, widen
from eltc.scalar.values import Value, const, convert, select

FAMILY = "unary"


@elementwise(FAMILY, like(np.negative), reference=np.negative, traits=Traits(on_python_bool=bool_as_int))
def negative(x: Value) -> Value:
    """-x."""
    return -x


@elementwise(
    FAMILY, like(np.absolute), reference=np.absolute, traits=Traits(ufunc_names=("absolute",), clears_sign=True)
)
def abs(x: Value) -> Value:
    """|x|. The most negative integer stays as it is."""
    if dtypes.is_float(x.dtype):
        return values.fabs(x)
    return select(x < 0, -x, x) if dtypes.is_signed(x.dtype) else x


@elementwise(FAMILY, like(np.sign), reference=np.sign, widened=False)
def sign(x: Value) -> Value:
    """-1, 0 or 1, or NaN for NaN."""
    wide = widen(x)
    if not dtypes.is_float(x.dtype):
        return convert(x > 0, x.dtype) - convert(x < 0, x.dtype)
    zero = wide if x.dtype == dtypes.BF16 else values.fabs(wide)  # ml_dtypes keeps -0.0, NumPy does not
    return select(wide > 0, 1, select(wide < 0, -1, zero))


@elementwise(FAMILY, like(np.square), reference=np.square, traits=Traits(rounds="result"))
def square(x: Value) -> Value:
    """x · x."""
    return values.relaxable(x * x)


def _reciprocal(x: Array) -> Any:
    return np.reciprocal(x) if dtypes.is_float(x.dtype) else np.where((x == 1) | (x == -1), x, 0)


@elementwise(FAMILY, like(np.reciprocal), reference=_reciprocal, traits=Traits(rounds="result"))
def reciprocal(x: Value) -> Value:
    """1 / x, in the type of x: on integers, 0 for all but ±1."""
    return values.relaxable(1 / x) if dtypes.is_float(x.dtype) else integers.trunc_divmod(const(1, x.dtype), x)[0]


@elementwise(FAMILY, like(np.sqrt), reference=np.sqrt, traits=Traits(rounds="result"))
def sqrt(x: Value) -> Value:
    """The square root, correctly rounded."""
    return values.sqrt(x)


@elementwise(FAMILY, like(np.floor), reference=np.floor)
def floor(x: Value) -> Value:
    """Rounds down."""
    return values.floor(x) if dtypes.is_float(x.dtype) else x


@elementwise(FAMILY, like(np.ceil), reference=np.ceil)
def ceil(x: Value) -> Value:
    """Rounds up."""
    return values.ceil(x) if dtypes.is_float(x.dtype) else x


@elementwise(FAMILY, like(np.trunc), reference=np.trunc)
def trunc(x: Value) -> Value:
    """Rounds towards zero."""
    return values.trunc(x) if dtypes.is_float(x.dtype) else x


@elementwise(FAMILY, like(np.rint), reference=np.rint)
def rint(x: Value) -> Value:
    """Rounds to the nearest integer, halves to even."""
    return values.rint(x) if dtypes.is_float(x.dtype) else x


@elementwise(FAMILY, like(np.isnan), reference=np.isnan)
def isnan(x: Value) -> Value:
    """Whether x is NaN."""
    return values.is_nan(x)


@elementwise(FAMILY, like(np.isinf), reference=np.isinf)
def isinf(x: Value) -> Value:
    """Whether x is +inf or -inf."""
    return values.equal(values.fabs(x), np.inf) if dtypes.is_float(x.dtype) else const(False, BOOL)


@elementwise(FAMILY, like(np.isfinite), reference=np.isfinite)
def isfinite(x: Value) -> Value:
    """Whether x is neither infinite nor NaN."""
    return values.is_finite(x) if dtypes.is_float(x.dtype) else const(True, BOOL)


@elementwise(FAMILY, like(np.signbit), reference=np.signbit, widened=False)
def signbit(x: Value) -> Value:
    """Whether the sign bit is set, as it is in -0.0."""
    return values.sign_bit(x)


# NumPy rounds pi to the type before it divides, which decides the last bit of these factors.
@elementwise(FAMILY, like(np.radians), reference=np.radians, traits=Traits(ufunc_names=("deg2rad",)))
def radians(x: Value) -> Value:
    """Degrees to radians."""
    return x * float(x.dtype.type(np.pi) / 180)


@elementwise(FAMILY, like(np.degrees), reference=np.degrees, traits=Traits(ufunc_names=("rad2deg",)))
def degrees(x: Value) -> Value:
    """Radians to degrees."""
    return x * float(180 / x.dtype.type(np.pi))


def _astype_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    result = dtypes.canonical(attrs.get("dtype"), "astype, dtype")
    # A Python number goes straight to a float type, so that the target needs no 64-bit types for it.
    direct = isinstance(types[0], type) and result in dtypes.FLOATS
    return Typing((result if direct else strong(types[0]),), result)


def convert_array(x: Array, dtype: Any, saturate: bool = False) -> Array:
    """The reference of `astype`."""
    dtype = dtypes.canonical(dtype)
    if x.dtype in dtypes.NARROW:
        x = x.astype(np.float32 if dtypes.is_float(x.dtype) else np.int8)
    if dtype in dtypes.NARROW and dtypes.is_float(dtype) and saturate:
        largest = float(ml_dtypes.finfo(dtype).max)
        x = np.clip(x.astype(np.float64), -largest, largest)
    if dtype == dtypes.E2M1 and dtypes.is_float(x.dtype):
        x = np.where(np.isnan(x), x.dtype.type(-0.0), x)  # ml_dtypes goes by the sign of a NaN, which is unspecified
    if dtype not in dtypes.INTEGERS or not dtypes.is_float(x.dtype):
        return np.asarray(x).astype(dtype)
    low, high = dtypes.integer_range(dtype)
    wide = x.astype(np.float64)
    inside = np.where((wide > low) & (wide < high), wide, 0).astype(dtype)
    return np.where(wide >= high, dtype.type(high), np.where(wide <= low, dtype.type(low), inside))


@operation(
    FAMILY,
    Rule(dtypes.ALL, _astype_rule),
    lower=lambda x, dtype, saturate=False: cast(x, dtypes.canonical(dtype), saturate=saturate),
    reference=convert_array,
)
def astype(x: Any, dtype: Any, *, saturate: bool = False) -> Any:
    """Converts. A float becomes an integer by truncating and saturating, and NaN becomes 0.

    With `saturate=True`, values beyond a float8 type become its largest, as in ONNX's Cast.
    """
    return apply("astype", x, dtype=dtype, saturate=True if saturate else None)


@operation(
    FAMILY,
    Rule((), lambda types, attrs: Typing((dtypes.F64,), dtypes.F64)),
    lower=lambda x: x,
    reference=lambda x: x,
    traits=Traits(public=False, is_python_float=True),
)
def python_float(x: Any) -> Any:
    """`float(x)`, for an x without axes. It takes the type of the arrays that it meets, as Python's own does."""
    return apply("python_float", x)
