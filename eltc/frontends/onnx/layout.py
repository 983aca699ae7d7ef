"""The entries of the operator table for shapes, joins and indexing. A length is an int, or one from `.shape`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, ShapeError
from eltc.base.inequalities import greatest
from eltc.frontends.onnx.shape_arithmetic import Known
from eltc.graph import tracing
from eltc.graph.lengths import as_size, length_of
from eltc.graph.tracing import FUNCTIONS, Tracer, as_tracer, shape_of
from eltc.ops import shapes
from eltc.ops.indexing import along
from eltc.ops.layout import normalize_axis

_TO_THE_END = 2**31 - 1  # as exporters write it, in 32 bits or 64


def _axis(axis: int, ndim: int) -> int:
    return normalize_axis(str(tracing.state.label), axis, ndim)


def _key(ndim: int, axes: Sequence[int], items: Sequence[Any]) -> tuple[Any, ...]:
    """An index that has `items` at `axes`, and takes the other axes whole."""
    by_axis = {_axis(axis, ndim): item for axis, item in zip(axes, items)}
    if not len(by_axis) == len(axes) == len(items):
        raise ArgumentError(f"{tracing.state.label}: axes is {list(axes)}; accepted: {len(items)} different axes")
    return tuple(by_axis.get(axis, slice(None)) for axis in range(ndim))


def unsqueeze(x: Tracer, axes: Sequence[int]) -> Any:
    return x[_key(x.ndim + len(axes), axes, [None] * len(axes))]


def squeeze(x: Tracer, axes: Sequence[int] | None = None) -> Any:
    return x.squeeze() if axes is None else x[_key(x.ndim, axes, [0] * len(axes))]


def slice_(
    x: Tracer, starts: Known, ends: Known, axes: Sequence[int] | None = None, steps: Sequence[int] | None = None
) -> Any:
    axes, steps = axes or range(len(starts)), steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(steps):
        raise ArgumentError(f"{tracing.state.label}: starts, ends and steps differ in length")
    items = []
    for axis, start, end, step in zip(axes, starts, ends, steps):
        if isinstance(start, int) and start < -1 and step < 0:  # it stops at the first element, where Python goes on
            start = length_of(greatest(shape_of(x)[_axis(axis, x.ndim)] + start, 0))
        is_open = isinstance(end, int) and end * (1 if step > 0 else -1) >= _TO_THE_END
        items.append(slice(start, None if is_open else end, step))
    return x[_key(x.ndim, axes, items)]


def _as_tensor(length: Any) -> Any:
    return as_tracer(length).astype(dtypes.I64)


def shape(x: Tracer, *, start: int = 0, end: int | None = None) -> Any:
    lengths = [_as_tensor(length)[None] for length in x.shape[start:end]]
    return np.concatenate(lengths) if lengths else as_tracer(np.zeros(0, dtypes.I64))


def size(x: Tracer) -> Any:
    return _as_tensor(x.size)


def reshape(x: Tracer, lengths: Known, *, allowzero: int = 0) -> Any:
    is_copied = [not allowzero and as_size(length) == 0 for length in lengths]
    if any(is_copied[x.ndim :]):
        raise ShapeError(f"{tracing.state.label}: the shape {lengths} copies an axis that x lacks")
    return x.reshape([x.shape[axis] if is_copied[axis] else length for axis, length in enumerate(lengths)])


def flatten(x: Tracer, *, axis: int) -> Any:
    axis = axis if axis == x.ndim else _axis(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


def expand(x: Tracer, lengths: Known) -> Any:
    pairs = itertools.zip_longest(x.shape[::-1], lengths[::-1], fillvalue=1)
    return np.broadcast_to(x, [own if as_size(length) == 1 else length for own, length in pairs][::-1])


def constant_of_shape(lengths: Known, *, value: Any = None) -> Any:
    return shapes.broadcast_to(as_tracer(np.float32(0) if value is None else value.reshape(())), lengths)


def range_(start: Known, limit: Known, delta: Known, *, stash_type: int = 1) -> Any:
    given = [int(n) if isinstance(n, float) and n.is_integer() else n for n in (*start, *limit, *delta)]
    if not any(isinstance(n, float) for n in given):
        return FUNCTIONS["arange"](*given, dtype=start.dtype if dtypes.is_integer(start.dtype) else "i4").astype(
            start.dtype
        )
    wide = dtypes.F32 if start.dtype in dtypes.HALVES else start.dtype
    steps = FUNCTIONS["arange"](max(math.ceil((limit[0] - start[0]) / delta[0]), 0), dtype=wide)
    return (start[0] + steps * delta[0]).astype(start.dtype)


def split(x: Tracer, split: Known | None = None, *, axis: int, num_outputs: int = 0, output_count: int) -> Any:
    axis = _axis(axis, x.ndim)
    lengths = split or [(x.shape[axis] + output_count - 1) // output_count] * output_count
    return tuple(np.split(x, list(itertools.accumulate(lengths[:-1])), axis))


def pad(x: Tracer, pads: Known, value: Any = None, axes: Known | None = None, *, mode: str) -> Any:
    """A negative width crops."""
    half = len(pads) // 2
    widths = _key(x.ndim, axes or range(x.ndim), [*zip(pads[:half], pads[half:])])
    pairs = [(0, 0) if isinstance(pair, slice) else tuple(map(as_size, pair)) for pair in widths]
    added = [[length_of(max(n, 0) if isinstance(n, int) else n) for n in pair] for pair in pairs]
    crops = [[min(n, 0) if isinstance(n, int) else 0 for n in pair] for pair in pairs]
    kept = tuple(slice(-before, after or None) for before, after in crops)
    if mode != "constant":
        return np.pad(x[kept], added, mode)  # type: ignore[call-overload]
    return np.pad(x, added, constant_values=0 if value is None else as_tracer(value).reshape(()))[kept]


def gather(x: Tracer, indices: Tracer, *, axis: int) -> Any:
    """Constant indexes that form a slice are one, which needs no look-up."""
    axis, places = _axis(axis, x.ndim), indices.node.constant
    if places is not None and places.size == 1:
        return x[*along(axis, int(places.item())), ...][*[slice(None)] * axis, *[None] * places.ndim, ...]
    return np.take(x, indices, axis)


def gather_elements(x: Tracer, indices: Tracer, *, axis: int) -> Any:
    axis = _axis(axis, x.ndim)
    cropped = x[*(slice(None if each == axis else length) for each, length in enumerate(indices.shape))]
    return FUNCTIONS["take_along_axis"](cropped, indices, axis)


def gather_nd(x: Tracer, indices: Tracer, *, batch_dims: int = 0) -> Any:
    batches = [
        FUNCTIONS["arange"](x.shape[i], dtype="i4")[:, *[None] * (indices.ndim - 2 - i)] for i in range(batch_dims)
    ]
    return x[*batches, *(indices[..., i] for i in range(indices.shape[-1]))]
