"""quantize and dequantize, per tensor, per axis and per block, as ONNX defines them."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, Array, DType, OperandType
from eltc.base.errors import ArgumentError, DTypeError
from eltc.base.symbolic import Shape, Size, ceildiv
from eltc.base.weak import Fit
from eltc.graph.geometry import Attrs, Geometry, Index, ShapeChecker, Sources, broadcast_index, replaced
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import Tracer, apply, as_tracer
from eltc.ops.define import operation
from eltc.ops.layout import normalize_axes
from eltc.ops.rules import strong
from eltc.ops.ternary import clip
from eltc.ops.unary import convert_array
from eltc.scalar import quantization

FAMILY = "quantization"
CODES = (dtypes.I8, dtypes.U8, dtypes.I16, dtypes.U16, dtypes.I32, *dtypes.SUB_BYTE, *dtypes.MINIFLOATS)
_SCALES = (*dtypes.NUMBERS, dtypes.E8M0)
_FITS = (Fit.EXACT, Fit.SCALE, Fit.EXACT)


def as_tuple(option: Any) -> tuple[int, ...]:
    return option if isinstance(option, tuple) else (option,)


def _per_group(sizes: Shape, axis: Any, block_size: Any, divide: Callable[[Size, Size], Size]) -> Shape:
    """The scale's shape or index, from a shape of x or an index into it."""
    if block_size is None:
        return tuple(sizes[each] for each in as_tuple(axis))
    for each, size in zip(as_tuple(axis), as_tuple(block_size)):
        sizes = replaced(sizes, each, divide(sizes[each], size))
    return sizes


class _Parameters(Geometry):
    """How the scale and the zero point line up with x. One that is a single number always broadcasts."""

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] if "axis" in attrs else max(ndims)

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        if "axis" not in attrs:
            return super().shape(shapes, attrs, check)
        x, axis = shapes[0], attrs["axis"]
        expected = _per_group(x, attrs["axis"], attrs.get("block_size"), ceildiv)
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
        where = _per_group(index, attrs["axis"], attrs.get("block_size"), operator.floordiv)
        return Sources([(0, index), *((i, broadcast_index(where, shapes[i])) for i in (1, 2))])


def _spread(parameter: Array, x: Array, axis: Any, block_size: Any) -> Array:
    """For the references: `parameter`, shaped to broadcast against `x`."""
    if axis is None or parameter.shape in ((), (1,)):
        return parameter
    if block_size is None:
        return np.moveaxis(parameter[..., *[None] * (x.ndim - parameter.ndim)], range(parameter.ndim), as_tuple(axis))
    for each, size in zip(as_tuple(axis), as_tuple(block_size)):
        parameter = np.take(parameter, np.arange(x.shape[each]) // size, each)
    return parameter


def placement(op: str, x: Any, axis: Any, block_size: Any) -> dict[str, Any]:
    """The attributes `axis` and `block_size`: None, one int each, or a tuple each for several axes."""
    if axis is None:
        if block_size is not None:
            raise ArgumentError(f"{op}: block_size needs axis=, the axis that is cut into blocks")
        return {"axis": None, "block_size": None}
    axes = normalize_axes(op, axis, as_tracer(x).ndim)
    sizes = tuple(block_size) if isinstance(block_size, tuple | list) else (block_size,) * len(axes)
    are_sizes = len(sizes) == len(axes) and all(isinstance(n, int | np.integer) and 0 < n < 2**31 for n in sizes)
    if block_size is not None and not are_sizes:
        raise ArgumentError(f"{op}: block_size is {block_size!r}; accepted: a positive int, or one for each axis")
    found = {"axis": axes, "block_size": None if block_size is None else tuple(map(int, sizes))}
    return {name: value[0] if value and len(value) == 1 else value or None for name, value in found.items()}


def checked_type(op: str, what: str, given: OperandType, accepted: Sequence[DType]) -> DType:
    if strong(given) not in accepted:
        raise DTypeError(f"{op}: {what} is {dtypes.names([given])}; accepted: {dtypes.names(accepted)}")
    return strong(given)


def _typing(op: str, first: tuple[DType, DType], zero_point: OperandType, code: DType, result: DType) -> Typing:
    """A zero point that is a number must fit the code. An array of them keeps its type."""
    if code in dtypes.MINIFLOATS:
        checked_type(op, "zero_point", zero_point, (*dtypes.NUMBERS, code))
        return Typing((*first, F32), result, _FITS)
    own = checked_type(op, "zero_point", zero_point, (*dtypes.INTEGERS, *dtypes.SUB_BYTE))
    return Typing((*first, own), result, _FITS, (*first, code))


def _quantize_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    x, scale, zero_point = types
    default = dtypes.I8 if isinstance(zero_point, type) else zero_point
    what = "dtype" if "dtype" in attrs else "dtype, which defaults to the zero point's type,"
    code = checked_type("quantize", what, dtypes.canonical(attrs.get("dtype", default)), CODES)
    checked_type("quantize", "scale", scale, _SCALES)
    precision = F64 if checked_type("quantize", "x", x, dtypes.NUMBERS) == F64 else F32
    precision = checked_type(
        "quantize", "precision", dtypes.canonical(attrs.get("precision", precision)), dtypes.FLOATS
    )
    return _typing("quantize", (precision, precision), zero_point, code, code)


def _exact_zero_point(zero_point: Array, code: DType) -> Array:
    zero = zero_point.astype(F64)
    return zero if code in dtypes.MINIFLOATS else np.clip(zero, *dtypes.integer_range(code))


def _quantize(
    x: Array,
    scale: Array,
    zero_point: Array,
    dtype: str,
    axis: Any = None,
    block_size: Any = None,
    reciprocal: bool = False,
    precision: str | None = None,
    rounding: str = "even",
) -> Any:
    code = dtypes.canonical(dtype)
    scale, zero = (_spread(p, x, axis, block_size) for p in (scale, _exact_zero_point(zero_point, code)))
    ratio = x * np.reciprocal(scale) if reciprocal else x / scale
    if code in dtypes.MINIFLOATS:
        wide = F64 if x.dtype == F64 else F32
        return convert_array(np.asarray(ratio.astype(wide) + zero.astype(wide)), code, saturate=True)
    fraction, whole = np.modf(ratio.astype(F64))
    nearest = whole + np.sign(fraction) * (np.abs(fraction) >= 0.5) if rounding == "away" else np.rint(whole + fraction)
    rounded = np.where(np.isnan(ratio), 0, nearest)
    return np.clip(rounded + zero, *dtypes.integer_range(code)).astype(dtypes.I32)


@operation(
    FAMILY,
    Rule(dtypes.NUMBERS, _quantize_rule),
    lower=lambda x, scale, zero_point, dtype, reciprocal=False, rounding="even", **_: quantization.quantize(
        x, scale, zero_point, dtypes.canonical(dtype), reciprocal=reciprocal, away=rounding == "away"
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
    axis: Any = None,
    block_size: Any = None,
    reciprocal: bool = False,
    precision: Any = None,
    rounding: str = "even",
    qmin: Any = None,
    qmax: Any = None,
) -> Any:
    """saturate(round_half_even(x / scale) + zero_point). NaN gives the zero point.

    `dtype` defaults to the zero point's type, or int8 for a Python int. The division is in float32, in
    float64 for float64 input, or in `precision`. `reciprocal=True` multiplies by 1 / scale instead.
    `rounding="away"` rounds halves away from zero. `qmin` and `qmax` narrow the range of the codes.
    """
    operands = [as_tracer(value, "quantize") for value in (x, scale, zero_point)]
    given = {"dtype": dtype, "precision": precision}
    attrs = {k: dtypes.canonical(v, f"quantize, {k}").name for k, v in given.items() if v is not None}
    code = _quantize_rule([operand.node.operand_type for operand in operands], attrs).result
    if rounding not in ("even", "away") or (rounding == "away" and dtypes.is_float(code)):
        raise ArgumentError(f'quantize: rounding is {rounding!r}; accepted: "even", or for integer codes "away"')
    codes = apply(
        "quantize",
        operands[0],
        operands[1],
        operands[2],
        **{**attrs, "dtype": code},
        **placement("quantize", operands[0], axis, block_size),
        reciprocal=True if reciprocal else None,
        rounding=None if rounding == "even" else rounding,
    )
    return codes if qmin is None and qmax is None else _narrowed(codes, qmin, qmax)


def code_range(code: DType) -> tuple[float, float]:
    largest = dtypes.is_float(code) and float(ml_dtypes.finfo(code).max)
    return (-largest, largest) if largest else dtypes.integer_range(code)


def _narrowed(codes: Tracer, qmin: Any, qmax: Any) -> Any:
    code, (low, high) = codes.dtype, code_range(codes.dtype)
    qmin, qmax = low if qmin is None else qmin, high if qmax is None else qmax
    kind = int | np.integer if dtypes.is_integer(code) else int | float | np.number
    if not (isinstance(qmin, kind) and isinstance(qmax, kind) and low <= qmin <= qmax <= high):
        raise ArgumentError(f"quantize: qmin and qmax are {qmin} and {qmax}; accepted: codes from {low} to {high}")
    wide = F32 if dtypes.is_float(code) else dtypes.I8 if code in dtypes.SUB_BYTE else code
    return clip(codes.astype(wide), wide.type(qmin), wide.type(qmax)).astype(code)


def _dequantize_rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    q, scale, zero_point = types
    code = checked_type("dequantize", "q", q, CODES)
    checked_type("dequantize", "scale", scale, _SCALES)
    result = checked_type("dequantize", "dtype", dtypes.canonical(attrs.get("dtype", F32)), dtypes.FLOATS)
    return _typing("dequantize", (code, F32), zero_point, code, result)


def _dequantize(
    q: Array,
    scale: Array,
    zero_point: Array,
    dtype: str = "",
    axis: Any = None,
    block_size: Any = None,
) -> Any:
    scale, zero = (_spread(p, q, axis, block_size) for p in (scale, zero_point.astype(F64)))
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
    axis: Any = None,
    block_size: Any = None,
) -> Any:
    """(q - zero_point) · scale: an exact subtraction and a float32 product, converted to `dtype`."""
    return apply("dequantize", q, scale, zero_point, dtype=dtype, **placement("dequantize", q, axis, block_size))
