"""The items of a key, as in `x[key]`, and the elements that index arrays select."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ShapeError
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.known import is_known
from eltc.numpy.selections import Positions
from eltc.ops import gathering, shapes
from eltc.ops.indexing import index
from eltc.ops.layout import transpose

WHOLE = slice(None)


def items_of(key: Any) -> list[Any]:
    """Each is None, `...`, an int, a slice or a tracer. The arrays of `np.where(mask)` become their mask."""
    given, items = list(key) if isinstance(key, tuple) else [key], []
    while given:
        first = given[0]
        if isinstance(first, Positions) and _are_all_of(given[: first.mask.ndim], first.mask):
            items.append(first.mask)
            del given[: first.mask.ndim]
        else:
            items.append(_item(given.pop(0)))
    return items


def _are_all_of(items: Sequence[Any], mask: Tracer) -> bool:
    own = [item.axis for item in items if isinstance(item, Positions) and item.mask is mask]
    return own == list(range(mask.ndim))


def _item(item: Any) -> Any:
    if isinstance(item, slice):
        return slice(*(_plain(bound) for bound in (item.start, item.stop, item.step)))
    if isinstance(item, list | tuple | range) and not len(item):
        return as_tracer(np.zeros(0, np.intp))
    if isinstance(item, np.ndarray) and not item.ndim and item.dtype != bool:
        return item[()]
    is_array = isinstance(item, Tracer | list | tuple | range | np.ndarray | bool | np.bool_)
    return as_tracer(item, "an index") if is_array or hasattr(type(item), "_as_tracer") else item


def _plain(bound: Any) -> Any:
    is_constant = isinstance(bound, np.ndarray) or (isinstance(bound, Tracer) and is_known(bound))
    return bound.__index__() if is_constant else bound


def is_mask(item: Any) -> bool:
    return isinstance(item, Tracer) and item.dtype == dtypes.BOOL


def is_run_time_slice(item: Any) -> bool:
    return isinstance(item, slice) and any(isinstance(bound, Tracer) for bound in (item.start, item.stop))


def is_advanced(item: Any) -> bool:
    """Beside an index array, an int counts as one too."""
    return item is not None and item is not Ellipsis and not isinstance(item, slice)


def are_apart(items: Sequence[Any]) -> bool:
    """Whether anything lies between the index arrays, even a `...` for no axes. Their axes then go first."""
    places = [i for i, item in enumerate(items) if is_advanced(item)]
    return bool(places) and places[-1] - places[0] >= len(places)


def expanded(items: Sequence[Any], ndim: int) -> list[Any]:
    """The key with slices in place of `...`, and for the axes that are left out."""
    missing = ndim - sum(item.ndim if is_mask(item) else item is not None and item is not ... for item in items)
    gaps = [i for i, item in enumerate(items) if item is Ellipsis]
    if missing < 0 or len(gaps) > 1:
        raise ShapeError(f"index: too many indices for array: array is {ndim}-dimensional")
    gap = gaps[0] if gaps else len(items)
    return [*items[:gap], *[WHOLE] * missing, *items[gap + 1 :]]


def gathered(x: Tracer, items: Sequence[Any]) -> Any:
    """NumPy's advanced indexing."""
    is_apart, items = are_apart(items), expanded(items, x.ndim)
    axes = [axis for axis, item in enumerate(items) if is_advanced(item)]
    if any(item != WHOLE for item in items if not is_advanced(item)):
        x = index(x, tuple(WHOLE if axis in axes else item for axis, item in enumerate(items)))
    if len(axes) == 1:
        return gathering.take(x, items[axes[0]], axes[0])
    flat: Any = np.int32(0)
    for axis in axes:
        flat = flat * shapes.count(x, [axis], dtypes.I32) + gathering.in_range(items[axis], x, axis)
    first = 0 if is_apart else axes[0]
    others = [axis for axis in range(x.ndim) if axis not in axes]
    x = transpose(x, [*others[:first], *axes, *others[first:]])
    shape = x.shape
    merged = (*shape[:first], math.prod(shape[first : first + len(axes)]), *shape[first + len(axes) :])
    return gathering.take(shapes.reshaped(x, merged), flat, first, "clip")
