"""The entries of the operator table for reductions, and for the layers that are built on one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.api import ops
from eltc.base import dtypes
from eltc.frontends.onnx.tensors import element_type
from eltc.graph import tracing
from eltc.graph.tracing import Tracer, shape_of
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


def extreme(reduce: _Reduce, side: int) -> _Reduce:
    """That of no elements is the type's least value for `side` 0, and its greatest for 1."""

    def of_any_length(x: Tracer, axes: Sequence[int], keepdims: bool) -> Any:
        if all(shape_of(x)[axis] != 0 for axis in axes):
            return reduce(x, axes, keepdims=keepdims)
        ends = dtypes.integer_range(x.dtype) if dtypes.is_integer(x.dtype) else (-np.inf, np.inf)
        return np.full_like(ops.any(x, axes, keepdims=keepdims), side if x.dtype == bool else ends[side], x.dtype)

    return of_any_length


def log_sum_exp(x: Tracer, axes: Sequence[int], keepdims: bool) -> Any:
    x = x if dtypes.is_float(x.dtype) else x.astype(dtypes.F64)
    largest = extreme(ops.max, 0)(x, axes, keepdims=True)
    shift = ops.where(ops.isfinite(largest), largest, 0)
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


def softmax(x: Tracer, *, axis: int, opset: int) -> Any:
    return ops.softmax(x, axis if opset >= _ONE_AXIS_FROM else _axes_from(axis, x))


def log_softmax(x: Tracer, *, axis: int, opset: int) -> Any:
    axes = axis if opset >= _ONE_AXIS_FROM else _axes_from(axis, x)
    shifted = widened(x) - ops.max(widened(x), axes, keepdims=True)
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
    heads = x.reshape(*x.shape[:2], num_heads, -1) if x.ndim == 3 else x
    half = (rotary_embedding_dim or heads.shape[-1]) // 2
    per_head = (slice(None), slice(None), None) if x.ndim == 3 else (slice(None), None)
    cos, sin = ((each if positions is None else each[positions])[per_head] for each in (cos, sin))
    cos, sin, rotated = cos[..., :half], sin[..., :half], heads[..., : 2 * half]
    a, b = (rotated[..., 0::2], rotated[..., 1::2]) if interleaved else (rotated[..., :half], rotated[..., half:])
    parts = [cos * a - sin * b, sin * a + cos * b]
    parts = [np.stack(parts, -1).reshape(rotated.shape)] if interleaved else parts
    return np.concatenate([*parts, heads[..., 2 * half :]] if rotary_embedding_dim else parts, -1).reshape(x.shape)
