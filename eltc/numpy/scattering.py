"""`x[key] = value` where the key has index arrays. A kernel cannot scatter, so each element finds its own value."""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ShapeError, TraceError
from eltc.graph.op import OPS
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.numpy import keys
from eltc.numpy.creation import as_element
from eltc.numpy.keys import WHOLE
from eltc.numpy.known import known_value
from eltc.numpy.registry import numpy_function, writable
from eltc.ops import gathering, shapes
from eltc.ops.indexing import assign, index
from eltc.ops.layout import normalize_axis, transpose
from eltc.ops.ternary import where

_MAX_LISTED = 32  # places that are written one after the other


def write(x: Tracer, items: Sequence[Any], value: Any) -> None:
    value = shapes.broadcast_to(
        _without_extra_axes(as_element(value, x.dtype), x, items), keys.gathered(x, items).shape
    )
    is_apart, items = keys.are_apart(items), keys.expanded(items, x.ndim)
    axes = [axis for axis, item in enumerate(items) if keys.is_advanced(item)]
    part = x[tuple(WHOLE if axis in axes else item for axis, item in enumerate(items))]
    indexes = [as_tracer(items[axis]) for axis in axes]
    # With the indexed axes first in the array, and those of the index arrays first in the value.
    rank, first = max(each.ndim for each in indexes), 0 if is_apart else axes[0]
    target = np.moveaxis(part, axes, range(len(axes))) if axes != list(range(len(axes))) else part
    value = np.moveaxis(value, range(first, first + rank), range(rank)) if first else value
    target.cell.write(_scattered(Tracer(target.node), indexes, value, rank).node)


def _without_extra_axes(value: Tracer, x: Tracer, items: Sequence[Any]) -> Any:
    extra = value.ndim - keys.gathered(x, items).ndim
    return index(value, (0,) * extra) if extra > 0 and all(n == 1 for n in value.shape[:extra]) else value


def _scattered(x: Tracer, indexes: Sequence[Tracer], value: Tracer, rank: int) -> Any:
    if (found := _along_ranges(x, indexes, value, rank)) is not None:
        return found
    shape: Any = shape_of(value)[:rank]
    known: Any = [known_value(each) for each in indexes]
    are_known = all(each is not None for each in known)
    if all(isinstance(n, int) for n in shape) and math.prod(shape) <= _MAX_LISTED:
        for place in np.ndindex(*shape):
            if are_known:
                x = assign(x, index(value, place), tuple(np.broadcast_to(each, shape)[place] for each in known))
            else:
                at = [index(shapes.broadcast_to(each, shape), place) for each in indexes]
                x = where(is_at(x, dict(enumerate(at))), index(value, place), x)
        return x
    if not are_known:
        raise TraceError(
            f"a kernel assigns at up to {_MAX_LISTED} run-time indexes, or at one in each row, as in "
            "y[np.arange(n), labels] = v; for more, return the values, and assign outside the kernel"
        )
    count, rest = math.prod(map(operator.index, value.shape[:rank])), value.shape[rank:]
    sources = np.full([*map(operator.index, x.shape[: len(indexes)])], -1, np.int32)
    sources[tuple(known)] = np.arange(count).reshape(shape)
    taken = gathering.take(shapes.reshaped(value, (count, *rest)), np.maximum(sources, 0), 0, "clip")
    return where((sources >= 0)[..., *[None] * len(rest)], taken, x)


def is_at(x: Tracer, places: dict[int, Any]) -> Any:
    """A mask that is true where the position along each of these axes is the one given."""
    tests = (shapes.position(x, [axis], dtypes.I32) == gathering.in_range(at, x, axis) for axis, at in places.items())
    return functools.reduce(operator.and_, tests)


def _counted_axis(indexes: Tracer, length: Any, rank: int) -> int | None:
    """The axis, of `rank`, along which the indexes are np.arange(length), if they are."""
    shape = (*[1] * (rank - indexes.ndim), *shape_of(indexes))
    long = [axis for axis, n in enumerate(shape) if n != 1]
    if len(long) != 1 or shape[long[0]] != length:
        return None
    node = indexes.node
    while node.op is OPS["index"] and all(item in (None, (None, None, 1)) for item in node.attrs["key"]):
        node = node.inputs[0]
    if node.op is OPS["position"]:
        return long[0]
    known = known_value(indexes)
    return long[0] if known is not None and np.array_equal(known.ravel(), np.arange(known.size)) else None


def _along_ranges(x: Tracer, indexes: Sequence[Tracer], value: Tracer, rank: int) -> Any:
    """Assigns as in `y[np.arange(n), labels] = v`, where a range runs along each axis of the indexes.

    Otherwise None.
    """
    counted = {_counted_axis(each, shape_of(x)[axis], rank): axis for axis, each in enumerate(indexes)}
    counted.pop(None, None)
    shape = shape_of(value)[:rank]
    if not counted or any(n != 1 for own, n in enumerate(shape) if own not in counted):
        return None
    owners = sorted(counted, key=counted.__getitem__)

    def placed(array: Tracer, others: int) -> Any:
        """The array with the axes of x in the place of those of the indexes."""
        array = index(array, (None,) * (rank + others - array.ndim))
        array = transpose(
            array, [*(own for own in range(rank) if own not in counted), *owners, *range(rank, array.ndim)]
        )
        key = [WHOLE if axis in counted.values() else None for axis in range(len(indexes))]
        return index(array, (*[0] * (rank - len(owners)), *key, *[WHOLE if others else None] * (x.ndim - len(indexes))))

    free = {axis: placed(each, 0) for axis, each in enumerate(indexes) if axis not in counted.values()}
    spread = placed(value, value.ndim - rank)
    return where(is_at(x, free), spread, x) if free else spread


@numpy_function
def put_along_axis(array: Any, /, indices: Any, values: Any, axis: int) -> None:
    x, indexes = writable(array), as_tracer(indices)
    axis = normalize_axis("put_along_axis", axis, x.ndim)
    if indexes.ndim != x.ndim:
        raise ShapeError("put_along_axis: `indices` and `arr` must have the same number of dimensions")
    if (count := operator.index(indexes.shape[axis])) > _MAX_LISTED:
        raise TraceError(f"np.put_along_axis: inside a kernel it writes up to {_MAX_LISTED} elements of each row")
    spread, result = shapes.broadcast_like(as_element(values, x.dtype), indexes), x
    for i in range(count):
        key = (*[WHOLE] * axis, slice(i, i + 1))
        result = where(is_at(x, {axis: index(indexes, key)}), index(spread, key), result)
    x.cell.write(assign(x, result, ...).node)
