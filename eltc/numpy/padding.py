"""np.pad. Its ends are written so that they are the same ops for every length of the array."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eltc.base import dtypes, symbolic
from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.graph.lengths import NamedLength, as_size
from eltc.graph.tracing import Tracer, as_tracer, shape_of, state
from eltc.numpy.creation import counting
from eltc.numpy.registry import is_sequence, numpy_function
from eltc.ops import joins, reductions, shapes, unary
from eltc.ops.gathering import take
from eltc.ops.indexing import along, index
from eltc.ops.layout import normalize_axis
from eltc.ops.ternary import where

_STATISTICS = {"maximum": reductions.max, "minimum": reductions.min, "mean": reductions.mean}
_MODES = ("constant", "empty", "edge", "reflect", "symmetric", "wrap", *_STATISTICS)


def _pairs(given: Any, ndim: int) -> Any:
    """A value before and one after each axis."""

    def spread(some: Any, count: int) -> list[Any]:
        items = list(some) if is_sequence(some) else [some]
        if len(items) not in (1, count):
            raise ShapeError(f"pad: {given} does not give a pair of values for each of {ndim} axes")
        return items * (count // len(items))

    if isinstance(given, dict):
        by_axis = {normalize_axis("pad", axis, ndim): pair for axis, pair in given.items()}
        return [spread(by_axis.get(axis, 0), 2) for axis in range(ndim)]
    is_nested = is_sequence(given) and any(map(is_sequence, given))
    return [spread(pair, 2) for pair in spread(given if is_nested else [given], ndim)]


@numpy_function
def pad(
    array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0, reflect_type: str = "even"
) -> Any:
    if mode not in _MODES or reflect_type != "even":
        given = f"mode is {mode!r}" if mode not in _MODES else f"reflect_type is {reflect_type!r}"
        raise TraceError(f"np.pad: {given}; inside a kernel the modes are {', '.join(_MODES)}, with even reflections")
    x = as_tracer(array)
    for axis, (widths, values) in enumerate(zip(*(_pairs(each, x.ndim) for each in (pad_width, constant_values)))):
        widths = [width if isinstance(width, NamedLength) else as_size(width) for width in widths]
        if any(isinstance(width, int) and width < 0 for width in widths):
            raise ArgumentError("pad: index can't contain negative values")
        if any(map(_may_be_positive, widths)):
            first, last = _ends(x, axis, widths, mode, values)
            parts = [first] * _may_be_positive(widths[0]) + [x] + [last] * _may_be_positive(widths[1])
            x = joins.concatenate(*parts, axis=axis)
    return Tracer(x.node)


def _may_be_positive(width: Any) -> bool:
    return isinstance(width, NamedLength) or width > 0


def _ends(x: Tracer, axis: int, widths: Sequence[Any], mode: str, values: Sequence[Any]) -> list[Any]:
    if mode in ("constant", "empty"):
        across = _one_wide(x, axis)
        ends = [shapes.broadcast_like(as_tracer(value).astype(x.dtype), across) for value in values]
    elif mode == "edge":
        ends = [index(x, along(axis, place))[along(axis, None)] for place in (0, -1)]
    elif mode in _STATISTICS:
        found = _STATISTICS[mode](x, axis, keepdims=True)
        ends = [found if found.dtype == x.dtype else unary.rint(found).astype(x.dtype)] * 2
    else:
        return _repeating_ends(x, axis, *widths, mode=mode)
    return [
        shapes.broadcast(end, [as_size(width) if each == axis else None for each in range(x.ndim)])
        for end, width in zip(ends, widths)
    ]


def _one_wide(x: Tracer, axis: int) -> Any:
    """An array with the shape of x, but for this axis. A lazy array's names the lengths, so that it can be cut."""
    if state.call is None:
        return shapes.broadcast(False, [1 if each == axis else n for each, n in enumerate(shape_of(x))])
    return shapes.position(x, [each for each in range(x.ndim) if each != axis], dtypes.I32)


def _repeating_ends(x: Tracer, axis: int, before: Any, after: Any, *, mode: str) -> list[Any]:
    length, skipped = x.shape[axis], int(mode == "reflect")
    shortest = symbolic.bounds(length.size)[0] if isinstance(length, NamedLength) else length  # of a range of lengths
    if all(isinstance(n, int) for n in (shortest, before, after)) and max(before, after) + skipped <= shortest:
        if mode == "wrap":
            parts = slice(-before, None), slice(after)
        else:
            first = slice(before - 1 + skipped, 0 if skipped else None, -1)
            parts = first, slice(-1 - skipped, -1 - skipped - after, -1)
        return [index(x, along(axis, part)) for part in parts]
    # The array repeats more than once, or may in a call of an export.
    n = shapes.count(x, [axis], dtypes.I32)
    period = n if mode == "wrap" else where(n > skipped, 2 * (n - skipped), 1)
    ends = []
    for places in (counting(before, dtypes.I32) - before, counting(after, dtypes.I32) + n):
        places = places % period
        ends.append(take(x, where(places < n, places, period - places - 1 + skipped), axis, "clip"))
    return ends
