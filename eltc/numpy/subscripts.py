"""`x[key]` and `x[key] = value`. This finds the kind of the key, and does basic keys and masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base.errors import ShapeError, TraceError
from eltc.graph.lengths import as_size
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy import keys, positions, scattering
from eltc.numpy.creation import as_element
from eltc.numpy.keys import WHOLE
from eltc.numpy.known import known_value
from eltc.numpy.memory import view_of
from eltc.numpy.selections import Selection
from eltc.ops.indexing import assign, index, plain_key, with_slices


def _kind(items: Sequence[Any]) -> str:
    arrays = [item for item in items if isinstance(item, Tracer)]
    if any(map(keys.is_mask, arrays)):
        return "mask"
    if any(array.ndim for array in arrays):
        return "arrays"
    return "positions" if arrays or any(map(keys.is_run_time_slice, items)) else "basic"


def _with_positions_for_masks(items: Sequence[Any]) -> list[Any]:
    """Replaces masks by their positions, in a key that is more than one mask among slices and ints.

    They must be known.
    """
    found: list[Any] = []
    for item in items:
        if not keys.is_mask(item):
            found.append(item)
        elif item.ndim and (known := known_value(item)) is not None:
            found += map(as_tracer, np.nonzero(known))
        else:
            raise TraceError(
                "the number of elements under a mask depends on its values, so its key may hold no other array, and "
                "it takes one value, or values that were read under the same mask"
            )
    return found


def _is_one_mask(items: Sequence[Any]) -> bool:
    return sum(isinstance(item, Tracer) and (keys.is_mask(item) or item.ndim > 0) for item in items) == 1


def read(x: Tracer, key: Any) -> Any:
    result = _read(x, keys.items_of(key))
    given = key if isinstance(key, tuple) else [key]
    # An index array gives a copy, even if it has no axes and so selects as an int does.
    has_array = any(isinstance(item, np.ndarray) or (isinstance(item, Tracer) and item.cell.is_array) for item in given)
    return Tracer(result.node) if has_array and isinstance(result, Tracer) else result


def _read(x: Tracer, items: Sequence[Any]) -> Any:
    if (kind := _kind(items)) == "mask":
        return _masked(x, items).copy() if _is_one_mask(items) else keys.gathered(x, _with_positions_for_masks(items))
    if kind == "arrays":
        return keys.gathered(x, items)
    is_scalar = len(items) == x.ndim and all(map(keys.is_advanced, items))
    if kind == "positions":
        part = positions.read(x, items)
        return Tracer(part.node) if is_scalar else part
    if is_scalar:
        return index(x, tuple(items))
    plain = with_slices(plain_key(tuple(items), x.ndim))
    take, put = (lambda base: index(base, plain)), (lambda base, new: assign(base, new, plain))
    return view_of(x, repr(plain), take, put, lambda array: array[*plain, ...])


def write(x: Tracer, key: Any, value: Any) -> None:
    if not x.cell.is_array:
        raise TypeError(f"'numpy.{x.dtype}' object does not support item assignment")
    items = keys.items_of(key)
    if hasattr(type(value), "_stored_in") and all(
        item is ... or (type(item) is slice and item == slice(None)) for item in items
    ):
        value = value._stored_in(x)  # an array with labels, which lines its axes up
    if (kind := _kind(items)) == "mask":
        if not (_is_one_mask(items) and _masked(x, items).store(value)):
            scattering.write(x, _with_positions_for_masks(items), value)
    elif kind == "arrays":
        scattering.write(x, items, value)
    elif kind == "positions":
        positions.read(x, items)[...] = value
    else:
        plain = with_slices(plain_key(tuple(items), x.ndim))
        view = value.cell.view if isinstance(value, Tracer) and value.cell.base is x.cell else None
        if view is None or view.name != repr(plain):  # `x[key] += 1` has written it already
            x.cell.write(assign(x, as_element(value, x.dtype), plain).node)


def _masked(x: Tracer, items: Sequence[Any]) -> Selection:
    """The elements under a key's one mask, as a view."""
    is_apart, items = keys.are_apart(items), keys.expanded(items, x.ndim)
    place = next(i for i, item in enumerate(items) if keys.is_mask(item))
    before, mask, after = items[:place], items[place], items[place + 1 :]
    is_whole = all(isinstance(item, slice) and item == WHOLE for item in (*before, *after))
    covered: list[Any] = [WHOLE] * mask.ndim if mask.ndim else [None]  # without axes, it adds one
    part: Any = x if is_whole and mask.ndim else _read(x, (*before, *covered, *after, ...))
    mask = mask if mask.ndim else index(mask, None)
    trailing = sum(item is None or isinstance(item, slice) for item in after)
    own = range(part.ndim - trailing - mask.ndim, part.ndim - trailing)
    lengths = [part.shape[axis] for axis in own]
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(map(as_size, lengths), mask.shape)):
        raise ShapeError(f"boolean index did not match indexed array: {mask.shape} for axes of {tuple(lengths)}")
    if is_apart:
        part, trailing = np.moveaxis(part, own, range(mask.ndim)), part.ndim - mask.ndim
    return Selection(part, mask, trailing, is_view=True)


class Flat:
    """`x.flat`"""

    def __init__(self, x: Tracer):
        self._x = x

    def _as_tracer(self) -> Any:
        return self._x.flatten()

    def __getitem__(self, key: Any) -> Any:
        return self._x.flatten()[key]

    def __setitem__(self, key: Any, value: Any) -> None:
        flat = self._x.flatten()
        flat[key] = value.ravel() if isinstance(value, Tracer | np.ndarray) and value.ndim > 1 else value
        self._x[...] = flat.reshape(self._x.shape)

    def __iter__(self) -> Any:
        return iter(self._x.flatten())

    def __len__(self) -> int:
        return int(self._x.size)
