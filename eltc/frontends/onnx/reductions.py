"""The entries of the operator table for reductions, and for the layers that are built on one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.api import ops
from eltc.base import dtypes
from eltc.base.errors import ShapeError
from eltc.frontends.onnx.tensors import element_type
from eltc.graph import tracing
from eltc.graph.tracing import Tracer
from eltc.ops.dynamic_lengths import extreme, may_be_empty
from eltc.ops.layout import normalize_axes, normalize_axis

_Reduce = Callable[..., Any]  # takes x, axes and keepdims=
_ONE_AXIS_FROM = 13  # the opset before which a softmax took all axes from its own on


def widened(x: Tracer) -> Tracer:
    return x.astype(dtypes.F32) if x.dtype in (*dtypes.HALVES, *dtypes.FLOAT8) else x


def reduction(reduce: _Reduce) -> Callable[..., Any]:
    def entry(x: Tracer, axes: Sequence[int] | None = None, *, keepdims: int, noop_with_empty_axes: int = 0) -> Any:
        chosen = normalize_axes(str(tracing.state.label), axes or (() if noop_with_empty_axes else None), x.ndim)
        return reduce(widened(x), chosen, keepdims=bool(keepdims)).astype(x.dtype)

    return entry


def largest(x: Tracer, axes: Sequence[int], keepdims: bool) -> Any:
    return extreme(x, "maximum", axes, keepdims)


def smallest(x: Tracer, axes: Sequence[int], keepdims: bool) -> Any:
    return extreme(x, "minimum", axes, keepdims)


def log_sum_exp(x: Tracer, axes: Sequence[int], keepdims: bool) -> Any:
    x = x if dtypes.is_float(x.dtype) else x.astype(dtypes.F64)
    peak = largest(x, axes, keepdims=True)
    shift = ops.where(ops.isfinite(peak), peak, 0)
    result = ops.log(ops.sum(ops.exp(x - shift), axes, keepdims=True)) + shift
    return result if keepdims else result[*(0 if axis in axes else slice(None) for axis in range(x.ndim)), ...]


def position_of(find: _Reduce) -> Callable[..., Any]:
    def entry(x: Tracer, *, axis: int, keepdims: int, select_last_index: int = 0) -> Any:
        if not select_last_index:
            return find(x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - find(np.flip(x, axis), axis, keepdims=bool(keepdims))

    return entry


def _axes_from(axis: int, x: Tracer) -> tuple[int, ...]:
    return tuple(range(normalize_axis(str(tracing.state.label), axis, x.ndim), x.ndim))


def _softmax_axes(axis: int, x: Tracer, opset: int) -> tuple[int, ...]:
    return _axes_from(axis, x)[: 1 if opset >= _ONE_AXIS_FROM else None]


def _below_the_peak(x: Tracer, axes: Sequence[int]) -> Any:
    wide = widened(x)
    return wide - largest(wide, axes, keepdims=True)


def softmax(x: Tracer, *, axis: int, opset: int) -> Any:
    axes = _softmax_axes(axis, x, opset)
    if not may_be_empty(x, axes):
        return ops.softmax(x, axes)
    powers = ops.exp(_below_the_peak(x, axes))
    return (powers / ops.sum(powers, axes, keepdims=True)).astype(x.dtype, copy=False)


def log_softmax(x: Tracer, *, axis: int, opset: int) -> Any:
    axes = _softmax_axes(axis, x, opset)
    shifted = _below_the_peak(x, axes)
    is_largest = (shifted == 0).astype(shifted.dtype)  # their ones are summed apart, or they would swallow the rest
    rest = ops.sum(ops.exp(shifted) - is_largest, axes, keepdims=True) + (ops.sum(is_largest, axes, keepdims=True) - 1)
    return (shifted - ops.log1p(rest)).astype(x.dtype)


def _stashed(x: Tracer, stash_type: int) -> Tracer:
    """A float64 stays one."""
    return x if x.dtype == dtypes.F64 else x.astype(element_type(stash_type, f"{tracing.state.label}, stash_type"))


def layer_normalization(
    x: Tracer, scale: Tracer, bias: Tracer | None = None, *, axis: int, epsilon: float, stash_type: int
) -> Any:
    wide, axes = _stashed(x, stash_type), _axes_from(axis, x)
    deviation = wide - (mean := ops.mean(wide, axes, keepdims=True))
    inverse = 1 / ops.sqrt(ops.mean(deviation * deviation, axes, keepdims=True) + epsilon)
    y, stash = (deviation * inverse).astype(x.dtype) * scale, element_type(stash_type, "stash_type")
    return y if bias is None else y + bias, mean.astype(stash), inverse.astype(stash)


def rms_normalization(x: Tracer, scale: Tracer, *, axis: int, epsilon: float, stash_type: int) -> Any:
    wide = _stashed(x, stash_type)
    normalized = wide / ops.sqrt(ops.mean(wide * wide, _axes_from(axis, x), keepdims=True) + epsilon)
    return normalized.astype(scale.dtype) * scale


def instance_normalization(x: Tracer, scale: Tracer, bias: Tracer, *, epsilon: float) -> Any:
    axes, along_channels = _axes_from(2, x), (..., *[None] * (x.ndim - 2))
    deviation = widened(x) - ops.mean(widened(x), axes, keepdims=True)
    normalized = deviation / ops.sqrt(ops.mean(deviation * deviation, axes, keepdims=True) + epsilon)
    return (normalized * scale[along_channels] + bias[along_channels]).astype(x.dtype)


def rotary_embedding(
    x: Tracer,
    cos: Tracer,
    sin: Tracer,
    positions: Tracer | None = None,
    *,
    interleaved: int,
    num_heads: int = 0,
    rotary_embedding_dim: int,
) -> Any:
    if x.ndim != 4 and (x.ndim != 3 or num_heads < 1):
        raise ShapeError(f"{tracing.state.label}: its input has rank {x.ndim}; accepted: 4, or 3 with num_heads")
    heads = x.reshape(*x.shape[:2], num_heads, x.shape[2] // num_heads) if x.ndim == 3 else x
    half = (rotary_embedding_dim or heads.shape[-1]) // 2
    per_head = (slice(None), slice(None), None) if x.ndim == 3 else (slice(None), None)
    cos, sin = ((each if positions is None else each[positions])[per_head] for each in (cos, sin))
    cos, sin, rotated = cos[..., :half], sin[..., :half], heads[..., : 2 * half]
    a, b = (rotated[..., 0::2], rotated[..., 1::2]) if interleaved else (rotated[..., :half], rotated[..., half:])
    parts = [cos * a - sin * b, sin * a + cos * b]
    parts = [np.stack(parts, -1).reshape(rotated.shape)] if interleaved else parts
    return np.concatenate([*parts, heads[..., 2 * half :]] if rotary_embedding_dim else parts, -1).reshape(x.shape)
