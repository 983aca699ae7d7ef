"""quantize and dequantize, per tensor, per axis and per block, as ONNX defines them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, Array, DType, OperandType
from eltc.base.errors import ArgumentError, DTypeError
from eltc.base.symbolic import Shape, ceildiv
from eltc.base.weak import Fit
from eltc.graph.geometry import Attrs, Geometry, Index, ShapeChecker, Sources, broadcast_index, replaced
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import apply, as_tracer
from eltc.ops.define import operation
from eltc.ops.layout import normalize_axis
from eltc.ops.rules import strong
from eltc.ops.unary import convert_array
from eltc.scalar import quantization

FAMILY = "quantization"
CODES = (dtypes.I8, dtypes.U8, dtypes.I16, dtypes.U16, dtypes.I32, *dtypes.NARROW)
_FITS = (Fit.EXACT, Fit.SCALE, Fit.EXACT)


class _Parameters(Geometry):
    """How the scale and the zero point line up with x. One that is a single number always broadcasts."""

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] if "axis" in attrs else max(ndims)

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        if "axis" not in attrs:
            return super().shape(shapes, attrs, check)
        x, axis = shapes[0], attrs["axis"]
        expected: Shape = (x[axis],)
        if "block_size" in attrs:
            expected = replaced(x, axis, ceildiv(x[axis], attrs["block_size"]))
        problem = f"along axis {axis}, the scale and the zero point need shape {expected}"
        for shape in shapes[1:]:
            if shape not in ((), (1,)):
                check.zero(len(shape) - len(expected), problem)
                for size, wanted in zip(shape, expected):
                    check.same(size, wanted, problem)
        return x

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        if "axis" not in attrs:
            return super().sources(index, shapes, attrs)
        axis = attrs["axis"]
        where = replaced(index, axis, index[axis] // attrs["block_size"]) if "block_size" in attrs else (index[axis],)
        return Sources([(0, index), *((i, broadcast_index(where, shapes[i])) for i in (1, 2))])


def _spread(parameter: Array, x: Array, axis: int | None, block_size: int | None) -> Array:
    """For the references: `parameter`, shaped to broadcast against `x`."""
    if axis is None or parameter.shape in ((), (1,)):
        return parameter
    if block_size is None:
        return parameter.reshape(-1, *[1] * (x.ndim - 1 - axis))
    return np.take(parameter, np.arange(x.shape[axis]) // block_size, axis)


def _placement(op: str, x: Any, axis: Any, block_size: Any) -> dict[str, int | None]:
    if block_size is not None and (not isinstance(block_size, int | np.integer) or not 0 < block_size < 2**31):
        raise ArgumentError(f"{op}: block_size is {block_size!r}; accepted: a positive int")
    if axis is None and block_size is not None:
        raise ArgumentError(f"{op}: block_size needs axis=, the axis that is cut into blocks")
    return {
        "axis": None if axis is None else normalize_axis(op, axis, as_tracer(x).ndim),
        "block_size": None if block_size is None else int(block_size),
    }


def checked_type(op: str, what: str, given: OperandType, accepted: Sequence[DType]) -> DType:
    if strong(given) not in accepted:
        raise DTypeError(f"{op}: {what} is {dtypes.names([given])}; accepted: {dtypes.names(accepted)}")
    return strong(given)


def _typing(op: str, first: tuple[DType, DType], zero_point: OperandType, code: DType, result: DType) -> Typing:
    """A zero point that is a number must fit the code. An array of them keeps its type, and is clamped."""
    if code in dtypes.FLOAT8:
        checked_type(op, "zero_point", zero_point, (*dtypes.NUMBERS, code))
        return Typing((*first, F32), result, _FITS)
    own = checked_type(op, "zero_point", zero_point, (*dtypes.INTEGERS, *dtypes.SUB_BYTE))
    return Typing((*first, own), result, _FITS, (*first, code))


def _quantize_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    x, scale, zero_point = types
    default = dtypes.I8 if isinstance(zero_point, type) else zero_point
    what = "dtype" if "dtype" in attrs else "dtype, which defaults to the zero point's type,"
    code = checked_type("quantize", what, dtypes.canonical(attrs.get("dtype", default)), CODES)
    checked_type("quantize", "scale", scale, dtypes.NUMBERS)
    precision = F64 if checked_type("quantize", "x", x, dtypes.NUMBERS) == F64 else F32
    precision = checked_type(
        "quantize", "precision", dtypes.canonical(attrs.get("precision", precision)), dtypes.FLOATS
    )
    return _typing("quantize", (precision, precision), zero_point, code, code)


def _exact_zero_point(zero_point: Array, code: DType) -> Array:
    zero = zero_point.astype(F64)
    return zero if code in dtypes.FLOAT8 else np.clip(zero, *dtypes.integer_range(code))


def _quantize(
    x: Array,
    scale: Array,
    zero_point: Array,
    dtype: str,
    axis: int | None = None,
    block_size: int | None = None,
    reciprocal: bool = False,
    precision: str | None = None,
) -> Any:
    code = dtypes.canonical(dtype)
    scale, zero = (_spread(p, x, axis, block_size) for p in (scale, _exact_zero_point(zero_point, code)))
    ratio = x * np.reciprocal(scale) if reciprocal else x / scale
    if code in dtypes.FLOAT8:
        wide = F64 if x.dtype == F64 else F32
        return convert_array(np.asarray(ratio.astype(wide) + zero.astype(wide)), code, saturate=True)
    rounded = np.where(np.isnan(ratio), 0, np.rint(ratio.astype(F64)))
    return np.clip(rounded + zero, *dtypes.integer_range(code)).astype(dtypes.I32)


@operation(
    FAMILY,
    Rule(dtypes.NUMBERS, _quantize_rule),
    lower=lambda x, scale, zero_point, dtype, reciprocal=False, **_: quantization.quantize(
        x, scale, zero_point, dtypes.canonical(dtype), reciprocal=reciprocal
    ),
    reference=_quantize,
    geometry=_Parameters(),
    traits=Traits(rounds="operand"),
)
def quantize(
    x: Any,
    scale: Any,
    zero_point: Any = 0,
    dtype: Any = None,
    *,
    axis: int | None = None,
    block_size: int | None = None,
    reciprocal: bool = False,
    precision: Any = None,
) -> Any:
    """saturate(round_half_even(x / scale) + zero_point). NaN gives the zero point.

    `dtype` defaults to the zero point's type, or int8 for a Python int. The division is in float32, in
    float64 for float64 input, or in `precision`. `reciprocal=True` multiplies by 1 / scale instead.
    """
    operands = [as_tracer(value, "quantize") for value in (x, scale, zero_point)]
    given = {"dtype": dtype, "precision": precision}
    attrs = {k: dtypes.canonical(v, f"quantize, {k}").name for k, v in given.items() if v is not None}
    code = _quantize_rule([operand.node.operand_type for operand in operands], attrs).result
    return apply(
        "quantize",
        operands[0],
        operands[1],
        operands[2],
        **{**attrs, "dtype": code},
        **_placement("quantize", operands[0], axis, block_size),
        reciprocal=True if reciprocal else None,
    )


def _dequantize_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    q, scale, zero_point = types
    code = checked_type("dequantize", "q", q, CODES)
    checked_type("dequantize", "scale", scale, dtypes.NUMBERS)
    result = checked_type("dequantize", "dtype", dtypes.canonical(attrs.get("dtype", F32)), dtypes.FLOATS)
    return _typing("dequantize", (code, F32), zero_point, code, result)


def _dequantize(
    q: Array,
    scale: Array,
    zero_point: Array,
    dtype: str = "",
    axis: int | None = None,
    block_size: int | None = None,
) -> Any:
    zero_point = _exact_zero_point(zero_point, quantization.zero_point_type(q.dtype))
    scale, zero = (_spread(p, q, axis, block_size) for p in (scale, zero_point))
    return (q.astype(F64) - zero).astype(F32) * scale


@operation(
    FAMILY,
    Rule(CODES, _dequantize_rule),
    lower=lambda q, scale, zero_point, **_: quantization.dequantize(q, scale, zero_point),
    reference=_dequantize,
    geometry=_Parameters(),
    traits=Traits(rounds="result"),
)
def dequantize(
    q: Any,
    scale: Any,
    zero_point: Any = 0,
    dtype: Any = "float32",
    *,
    axis: int | None = None,
    block_size: int | None = None,
) -> Any:
    """(q - zero_point) · scale: an exact subtraction and a float32 product, converted to `dtype`."""
    return apply("dequantize", q, scale, zero_point, dtype=dtype, **_placement("dequantize", q, axis, block_size))
