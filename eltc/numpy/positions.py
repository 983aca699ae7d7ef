"""Positions that come at run time, as in `table[at : at + 2]`, `cache[at] = row` and `y[:n] = 0`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eltc.base import dtypes
from eltc.base.errors import DTypeError, TraceError
from eltc.base.inequalities import greatest
from eltc.graph.call_context import Part, Patch, is_of_numbers
from eltc.graph.lengths import length_of, quotient
from eltc.graph.tracing import Tracer, as_tracer, state
from eltc.numpy import keys
from eltc.numpy.creation import counting
from eltc.numpy.keys import WHOLE
from eltc.numpy.linear import distance
from eltc.numpy.memory import view_of
from eltc.numpy.registry import check
from eltc.numpy.scattering import is_at
from eltc.numpy.selections import Selection
from eltc.ops import gathering, shapes
from eltc.ops.indexing import along, index
from eltc.ops.ternary import clip, where


def read(x: Tracer, items: Sequence[Any]) -> Any:
    """The view for a key in which an int or a slice's bound is traced. It takes one such axis at a time."""
    items = keys.expanded(items, x.ndim)
    late = [i for i, item in enumerate(items) if isinstance(item, Tracer) or keys.is_run_time_slice(item)]
    plain = [WHOLE if i in late else item for i, item in enumerate(items)]
    part = x if all(item == WHOLE for item in plain) else x[tuple(plain)]
    for i in reversed(late):
        if isinstance(part, Selection):
            raise TraceError("the length of a slice depends on a call's values; name its bound in jit(static=...)")
        axis = sum(item is None or isinstance(item, slice) for item in plain[:i])
        part = _one(part, axis, items[i]) if isinstance(items[i], Tracer) else _several(part, axis, items[i])
    return part


def _integer(bound: Any) -> Tracer:
    if not dtypes.is_integer((x := as_tracer(bound)).dtype) or x.ndim:
        raise DTypeError(f"an index or a slice's bound must be one integer, but it is {x!r}")
    return Tracer(x.node) if x.dtype == dtypes.I64 else x.astype(dtypes.I64)


def _recorded(result: Tracer, base: Tracer, axis: int, item: Any, new: Tracer | None = None) -> Tracer:
    """Notes a read or an assignment whose place Python knows in each call, so that a call in place can use a view."""
    bounds = [item.start, item.stop] if isinstance(item, slice) else [item]
    if state.call is not None and all(map(is_of_numbers, bounds)):
        part = Part(base.node, (*along(axis, item), *[WHOLE] * (base.ndim - 1 - axis)))
        state.call.accesses[result.node] = part if new is None else Patch(part, new.node)
    return result


def _one(x: Tracer, axis: int, at: Tracer) -> Tracer:
    at = _integer(at)

    def take(base: Tracer) -> Tracer:
        return _recorded(gathering.take(base, at, axis), base, axis, at.node)

    def put(base: Tracer, new: Tracer) -> Tracer:
        length = base.shape[axis]
        message = f"an index is out of bounds for axis {axis} with size {length}"
        check((at >= -length) & (at < length), IndexError, message)
        return _recorded(where(is_at(base, {axis: at}), index(new, along(axis, None)), base), base, axis, at.node, new)

    return view_of(x, "part at a run-time index", take, put, lambda array: array[*along(axis, 0), ...])


def _several(x: Tracer, axis: int, item: slice) -> Any:
    step, length = 1 if item.step is None else item.step.__index__(), x.shape[axis]
    span = None if item.start is None or item.stop is None else distance(item.start, item.stop)
    if step < 1:
        raise TraceError("a slice whose bounds come at run time needs a positive step; reverse the slice afterwards")
    if span is None:
        return _up_to(x, axis, item, step)
    start, stop = _integer(item.start), _integer(item.stop)
    bounds = slice(start.node, stop.node, step)
    count = length_of(greatest(-quotient(-span, step), 0))
    # Both bounds must count from the same end, or the slice has another length than their distance.
    fits = ((start < 0) == (stop < 0)) & (start >= -length) & (stop <= length)
    if as_tracer(item.stop).dtype != dtypes.I64:  # a narrow type may have wrapped around
        fits &= stop - start == length_of(span)
    message = f"a slice of {count} at a run-time position reaches past an end of axis {axis}, which is {length} long"
    check(fits, TraceError, f"{message}; a kernel cannot shorten it, unless jit(static=...) names the position")
    first = where(start < 0, start + length, start).astype(dtypes.I32)

    def take(base: Tracer) -> Tracer:
        taken = gathering.take(base, counting(count, dtypes.I32) * step + first, axis, "clip")
        return _recorded(taken, base, axis, bounds)

    def put(base: Tracer, new: Tracer) -> Tracer:
        offset = shapes.position(base, [axis], dtypes.I32) - first
        is_inside = (offset >= 0) & (offset < length_of(span)) & (offset % step == 0)
        spread = gathering.take(new, (counting(length, dtypes.I32) - first) // step, axis, "clip")
        return _recorded(where(is_inside, spread, base), base, axis, bounds, new)

    if isinstance(count, int) and not count:
        return x[along(axis, slice(0))]
    like = along(axis, slice(0, span, step))
    return view_of(x, "slice at a run-time position", take, put, lambda array: array[like])


def _up_to(x: Tracer, axis: int, item: slice, step: int) -> Selection:
    """A slice whose length depends on the values, as the mask of its elements."""
    length = x.shape[axis]

    def resolved(bound: Any, default: Any) -> Any:
        bound = as_tracer(default) if bound is None else _integer(bound)
        return clip(where(bound < 0, bound + length, bound), 0, length).astype(dtypes.I32)

    places = counting(length, dtypes.I32)
    offset = places - resolved(item.start, 0)
    mask = (offset >= 0) & (places < resolved(item.stop, length)) & (offset % step == 0)
    return Selection(x, mask, x.ndim - 1 - axis, is_view=True)
