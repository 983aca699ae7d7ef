"""The entries of the operator table for ONNX's and onnxruntime's quantized operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from eltc.api import ops
from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.base.errors import DTypeError, ShapeError
from eltc.frontends.onnx.reductions import largest, smallest
from eltc.frontends.onnx.tensors import element_type
from eltc.graph import tracing
from eltc.graph.tracing import Tracer


def _number(parameter: Tracer | None) -> Any:
    """A per-tensor scale or zero point, which models also store with shape (1,)."""
    if parameter is None:
        return 0
    if (stored := parameter.node.constant) is not None and stored.size != 1:
        raise ShapeError(f"{tracing.state.label}: a scale or zero point has shape {stored.shape}; accepted: one value")
    return parameter[(0,) * parameter.ndim] if parameter.ndim else parameter


def _scale(parameter: Tracer) -> Any:
    """ONNX allows a negative one. eltc's ops refuse that in a number, but not in what an op has computed."""
    scale = _number(parameter)
    stored = scale.node.constant
    return ops.identity(scale) if scale.node.number and (stored is None or stored < 0) else scale


def _parameters(
    x: Tracer, scale: Tracer, zero_point: Tracer | None, axis: int, block_size: int
) -> tuple[Any, Any, dict[str, Any]]:
    """The scale, the zero point, and the keywords that place them. In ONNX the scale's shape decides."""
    single = scale.node.constant is not None and scale.node.constant.size == 1
    if single or scale.ndim == 0 or x.ndim == 0:
        return _scale(scale), _number(zero_point), {}
    placement = {"axis": axis, "block_size": block_size} if block_size else {"axis": axis if x.ndim > 1 else 0}
    return scale, 0 if zero_point is None else zero_point, placement


def _type(code: int, attribute: str, default: DType) -> DType:
    return element_type(code, f"{tracing.state.label}, {attribute}") if code else default


def quantize_linear(
    x: Tracer,
    scale: Tracer,
    zero_point: Tracer | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
    precision: int = 0,
    saturate: int = 1,
) -> Any:
    code = _type(output_dtype, "output_dtype", dtypes.U8 if zero_point is None else zero_point.dtype)
    if zero_point is not None and zero_point.dtype != code:
        raise DTypeError(f"{tracing.state.label}: output_dtype is {code}, but the zero point is {zero_point.dtype}")
    division = _type(precision, "precision", scale.dtype if dtypes.is_float(scale.dtype) else dtypes.F64)
    scale, zero, placement = _parameters(x, scale, zero_point, axis, block_size)
    if saturate or code not in dtypes.FLOAT8:
        return ops.quantize(x, scale, zero, code, precision=division, **placement)
    # eltc.quantize always saturates, so this is a division and a cast. Dequantizing ones places a parameter.
    ones = (x.astype(dtypes.BOOL) | True).astype(dtypes.I8)
    scale, zero = (ops.dequantize(ones, ops.astype(each, dtypes.F32), **placement) for each in (scale, zero))
    return (x.astype(division) / scale.astype(division) + zero).astype(code)


def dequantize_linear(
    q: Tracer,
    scale: Tracer,
    zero_point: Tracer | None = None,
    *,
    axis: int = 1,
    block_size: int = 0,
    output_dtype: int = 0,
) -> Any:
    result = _type(output_dtype, "output_dtype", scale.dtype)
    scale, zero, placement = _parameters(q, scale, zero_point, axis, block_size)
    return ops.dequantize(q, scale, zero, result, **placement)


def dynamic_quantize_linear(x: Tracer) -> Any:
    """Quantizes as `eltc.dynamic_quantize` does. An empty array has a range too, since the range always includes 0."""
    low = ops.clip(smallest(x, range(x.ndim), keepdims=False), None, 0)
    scale = (ops.clip(largest(x, range(x.ndim), keepdims=False), 0, None) - low) / 255
    scale = ops.where(scale == 0, 1, scale)
    zero_point = ops.quantize(0 - low / scale, 1.0, 0, dtypes.U8)
    return ops.quantize(x, scale, zero_point, dtypes.U8), scale, zero_point


def _real(q: Tracer, scale: Tracer, zero_point: Tracer | None) -> Any:
    return ops.dequantize(q, _scale(scale), _number(zero_point))


def _coded(x: Tracer, scale: Tracer, zero_point: Tracer | None, like: Tracer) -> Any:
    return ops.quantize(x, _scale(scale), _number(zero_point), like.dtype)


def binary(op: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, a_scale, a_zero_point, b, b_scale, b_zero_point, scale, zero_point=None: _coded(
        op(_real(a, a_scale, a_zero_point), _real(b, b_scale, b_zero_point)), scale, zero_point, a
    )


def sigmoid(
    x: Tracer, x_scale: Tracer, x_zero_point: Tracer | None, scale: Tracer, zero_point: Tracer | None = None
) -> Any:
    return _coded(ops.sigmoid(_real(x, x_scale, x_zero_point)), scale, zero_point, x)


def leaky_relu(
    x: Tracer,
    x_scale: Tracer,
    x_zero_point: Tracer | None,
    scale: Tracer,
    zero_point: Tracer | None = None,
    *,
    alpha: float = 0.01,
) -> Any:
    return _coded(ops.leaky_relu(_real(x, x_scale, x_zero_point), alpha), scale, zero_point, x)
