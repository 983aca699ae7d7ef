"""The entries of the operator table for shapes, joins and indexing. A length is an int, or one from `.shape`."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.errors import ArgumentError, ShapeError
from eltc.base.inequalities import greatest
from eltc.base.symbolic import Size
from eltc.frontends.onnx.shape_arithmetic import Known, NoFormula, floor_quotient
from eltc.graph import tracing
from eltc.graph.lengths import NamedLength, as_size, length_of
from eltc.graph.tracing import FUNCTIONS, Tracer, as_tracer, shape_of
from eltc.ops import shapes
from eltc.ops.dynamic_lengths import require_at_most, require_zero
from eltc.ops.indexing import along
from eltc.ops.layout import normalize_axis

_TO_THE_END = 2**31 - 1  # as exporters write it, in 32 bits or 64
_FINEST_STEP = 1024  # the denominator up to which the length of a Range of floats is a formula of dynamic sizes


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
    if axes is None:
        return x.squeeze()
    key = _key(x.ndim, axes, [0] * len(axes))
    for axis in axes:
        length = shape_of(x)[axis]
        x = require_zero(x, length - 1, f"axis {axis} has length {length}, and not 1")
    return x[key]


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
    if any(isinstance(length, int) and length < -1 for length in lengths):
        raise ShapeError(f"{tracing.state.label}: the shape {lengths} has a negative length other than -1")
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


def tile(x: Tracer, repeats: Known) -> Any:
    if len(repeats) != x.ndim:
        raise ShapeError(f"{tracing.state.label}: repeats is {repeats}; accepted: one for each of {x.ndim} axes")
    return np.tile(x, repeats)


def range_(start: Known, limit: Known, delta: Known, *, stash_type: int = 1) -> Any:
    """`start + i * delta`, in the operands' own type, or in float32 for a half."""
    if not len(start) == len(limit) == len(delta) == 1:
        raise ShapeError(f"{tracing.state.label}: start, limit and delta must be one number each")
    wide = dtypes.F32 if start.dtype in dtypes.HALVES else start.dtype
    grid = shapes.broadcast(np.zeros((), bool), [_range_length(start[0], limit[0], delta[0])])
    first, step = (as_tracer(each[0]).astype(wide) for each in (start, delta))
    return (first + shapes.position(grid, [0], wide) * step).astype(start.dtype)


def _range_length(start: Any, limit: Any, delta: Any) -> Size:
    given = start, limit, delta
    floats = [n for n in given if isinstance(n, float)]
    if (not isinstance(delta, NamedLength) and delta == 0) or not all(map(math.isfinite, floats)):
        raise ArgumentError(f"{tracing.state.label}: it has no end: start, limit and delta are {given}")
    if floats and not any(isinstance(n, NamedLength) for n in given):
        return math.ceil(min(max((limit - start) / delta, 0), 2**62))
    if (scale := max((Fraction(n).denominator for n in floats), default=1)) > _FINEST_STEP:
        raise NoFormula.of(f"the number of steps of {delta} from {start} to {limit}")
    first, end, step = (int(n * scale) if isinstance(n, float) else as_size(n) * scale for n in given)
    return greatest(-floor_quotient(first - end, step), 0)


def split(x: Tracer, split: Known | None = None, *, axis: int, num_outputs: int = 0, output_count: int) -> Any:
    axis = _axis(axis, x.ndim)
    total = shape_of(x)[axis]
    if (parts := len(split or ()) or num_outputs or output_count) != output_count:
        raise ShapeError(f"{tracing.state.label}: it splits into {parts} parts, but has {output_count} outputs")
    lengths = [*map(as_size, split)] if split else [symbolic.ceildiv(total, parts)] * parts
    if split or not num_outputs:  # only `num_outputs` allows a shorter last part
        problem = f"an axis of length {total} does not split into {split or f'{parts} equal parts'}"
        x = require_zero(x, sum(lengths) - total, problem)
        for length in lengths:
            x = require_at_most(x, 0, length, problem)
    return tuple(np.split(x, [*map(length_of, itertools.accumulate(lengths[:-1]))], axis))


def _block_order(x: Tracer, blocksize: int, mode: str) -> tuple[int, ...]:
    """The transposition from a deep image, whose channels are cut into three axes, to N, C, H, row, W, column."""
    if x.ndim != 4:
        raise ShapeError(f"{tracing.state.label}: its input has rank {x.ndim}; accepted: 4")
    if blocksize < 1 or mode not in ("DCR", "CRD"):
        raise ArgumentError(
            f"{tracing.state.label}: blocksize is {blocksize} and mode is {mode!r}; accepted: 1 or more, DCR or CRD"
        )
    return (0, 3, 4, 1, 5, 2) if mode == "DCR" else (0, 1, 4, 2, 5, 3)


def depth_to_space(x: Tracer, *, blocksize: int, mode: str = "DCR") -> Any:
    order, b = _block_order(x, blocksize, mode), blocksize
    n, depth, h, w = x.shape
    x = require_zero(x, as_size(depth % (b * b)), f"{depth} channels do not fill blocks of {b} x {b}")
    c = depth // (b * b)
    return x.reshape(n, *((b, b, c) if mode == "DCR" else (c, b, b)), h, w).transpose(order).reshape(n, c, h * b, w * b)


def space_to_depth(x: Tracer, *, blocksize: int, mode: str = "DCR") -> Any:
    order, b = np.argsort(_block_order(x, blocksize, mode)).tolist(), blocksize
    n, c, h, w = x.shape
    x = require_zero(x, as_size(h % b + w % b), f"an image of {h} x {w} does not divide into blocks of {b} x {b}")
    return x.reshape(n, c, h // b, b, w // b, b).transpose(order).reshape(n, c * b * b, h // b, w // b)


def pad(x: Tracer, pads: Known, value: Any = None, axes: Known | None = None, *, mode: str) -> Any:
    """A negative width crops."""
    half, is_odd = divmod(len(pads), 2)
    if is_odd:
        raise ShapeError(f"{tracing.state.label}: pads is {pads}; accepted: two widths for each axis")
    widths = _key(x.ndim, axes or range(x.ndim), [*zip(pads[:half], pads[half:])])
    pairs = [(0, 0) if isinstance(pair, slice) else tuple(map(as_size, pair)) for pair in widths]
    added = [[length_of(max(n, 0) if isinstance(n, int) else n) for n in pair] for pair in pairs]
    crops = [[min(n, 0) if isinstance(n, int) else 0 for n in pair] for pair in pairs]
    kept = tuple(slice(-before, after or None) for before, after in crops)
    for axis, (length, pair, (before, after)) in enumerate(zip(shape_of(x), added, crops)):
        room = length + sum(map(as_size, pair)) if mode == "constant" else length
        x = require_at_most(x, -before - after, room, f"it crops {-before - after} elements of {room} in axis {axis}")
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
