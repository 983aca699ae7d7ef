"""`x[key]` and `x[key] = value`, for slices, index arrays and masks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from eltc.base import dtypes
from eltc.base.errors import ShapeError, TraceError
from eltc.graph.lengths import as_size
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.creation import as_element
from eltc.numpy.registry import array_method
from eltc.numpy.reshaping import view_of
from eltc.ops import gathering, shapes
from eltc.ops.indexing import assign, index, plain_key
from eltc.ops.layout import transpose
from eltc.ops.ternary import where


def _is_array(item: Any) -> bool:
    return isinstance(item, Tracer | list | tuple | range) or (isinstance(item, np.ndarray) and item.ndim > 0)


def _items(key: Any) -> list[Any]:
    items = key if isinstance(key, tuple) else [key]
    return [as_tracer(x, "an index") if _is_array(x) else x[()] if isinstance(x, np.ndarray) else x for x in items]


def _is_mask(item: Any) -> bool:
    return isinstance(item, Tracer) and item.dtype == dtypes.BOOL


def _covered(item: Any) -> int:
    """The axes that an item of a key stands for."""
    return item.ndim if _is_mask(item) else int(item is not None and item is not Ellipsis)


def _expanded(items: Sequence[Any], ndim: int) -> list[Any]:
    """With slices in place of `...`, and for the axes that are left out."""
    missing = ndim - sum(map(_covered, items))
    gaps = [i for i, item in enumerate(items) if item is Ellipsis]
    if missing < 0 or len(gaps) > 1:
        raise ShapeError(f"index: too many indices for array: array is {ndim}-dimensional")
    gap = gaps[0] if gaps else len(items)
    return [*items[:gap], *[slice(None)] * missing, *items[gap + 1 :]]


@array_method("__getitem__")
def _read(x: Tracer, key: Any) -> Any:
    items = _items(key)
    if any(map(_is_mask, items)):
        part, mask = _masked(x, items)
        return _Selection(part, mask)
    if indexes := [item for item in items if isinstance(item, Tracer)]:
        items = _expanded(items, x.ndim)
        if not (taken := _gathered(x, items)).ndim or any(each.ndim for each in indexes):
            return taken
        return view_of(x, "part at a run-time index", lambda base: _gathered(base, items), _refuse_to_scatter)
    key = tuple(items)
    if not (taken := index(x, key)).ndim:
        return taken
    return view_of(x, repr(plain_key(key, x.ndim)), lambda base: index(base, key), lambda *both: assign(*both, key))


def _gathered(x: Tracer, items: Sequence[Any]) -> Any:
    """NumPy's advanced indexing, in which an int counts as an index array too."""
    axes = [axis for axis, item in enumerate(items) if item is not None and not isinstance(item, slice)]
    x = index(x, tuple(slice(None) if axis in axes else item for axis, item in enumerate(items)))
    if len(axes) == 1:
        return gathering.take(x, items[axes[0]], axes[0])
    flat: Any = np.int32(0)
    for axis in axes:
        flat = flat * shapes.count(x, [axis], dtypes.I32) + gathering.in_range(items[axis], x, axis)
    first = axes[0] if axes[-1] - axes[0] == len(axes) - 1 else 0  # apart from each other, their axes go first
    others = [axis for axis in range(x.ndim) if axis not in axes]
    x = transpose(x, [*others[:first], *axes, *others[first:]])
    shape = x.shape
    merged = (*shape[:first], np.prod(np.array(shape[first : first + len(axes)], object)), *shape[first + len(axes) :])
    return gathering.take(shapes.reshaped(x, merged), flat, first, "clip")


@array_method("__setitem__")
def _write(x: Tracer, key: Any, value: Any) -> None:
    items = _items(key)
    if any(map(_is_mask, items)):
        part, mask = _masked(x, items)
        chosen = as_element(_Selection(part, mask).operand(value), x.dtype)
        part.cell.write(where(mask, chosen, part).node)
    elif arrays := [item for item in items if isinstance(item, Tracer)]:
        _write_at_constants(x, _expanded(items, x.ndim), arrays, as_tracer(value))
    else:
        key = tuple(items)
        view = value.cell.view if isinstance(value, Tracer) and value.cell.is_view_of(x.cell) else None
        if view is None or view.name != repr(plain_key(key, x.ndim)):  # `x[key] += 1` has written it already
            x.cell.write(assign(x, as_element(value, x.dtype), key).node)


def _refuse_to_scatter(*_: Tracer) -> NoReturn:
    raise TraceError("a kernel assigns to slices, to masks, and to one constant list of indexes; use np.where")


def _write_at_constants(x: Tracer, items: list[Any], arrays: Sequence[Tracer], value: Tracer) -> None:
    """As in `boxes[:, [0, 2]] = ...`."""
    places = arrays[0].node.constant
    if len(arrays) > 1 or places is None or places.ndim != 1 or any(isinstance(i, int | np.integer) for i in items):
        _refuse_to_scatter()
    axis = next(axis for axis, item in enumerate(items) if item is arrays[0])
    value = shapes.broadcast_to(value, _gathered(x, items).shape)
    for i, place in enumerate(places.tolist()):
        _write(x, (*items[:axis], place, *items[axis + 1 :]), index(value, (*[slice(None)] * axis, i)))


def _masked(x: Tracer, items: Sequence[Any]) -> tuple[Tracer, Tracer]:
    """The view that the other items of a key select, and the key's mask, with axes that broadcast against that."""
    items = _expanded(items, x.ndim)
    if len(places := [i for i, item in enumerate(items) if isinstance(item, Tracer)]) > 1:
        raise TraceError("a key with a mask may hold no other array; combine the masks with &")
    before, mask, after = items[: places[0]], items[places[0]], items[places[0] + 1 :]
    is_whole = all(item == slice(None) for item in (*before, *after))
    part = x if is_whole else _read(x, (*before, *[slice(None)] * mask.ndim, *after, ...))
    trailing = sum(item is None or isinstance(item, slice) for item in after)
    own = part.shape[part.ndim - trailing - mask.ndim : part.ndim - trailing]
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in zip(map(as_size, own), mask.shape)):
        raise ShapeError(f"boolean index did not match indexed array: {mask.shape} for axes of {own}")
    return part, index(mask, (..., *[None] * trailing)) if trailing else mask


class _Selection(NDArrayOperatorsMixin):
    """`x[mask]`. Its length is unknown, so it is all of x, and serves only to be assigned under the same mask."""

    def __init__(self, whole: Tracer, mask: Tracer):
        self._whole, self._mask = Tracer(whole.node), Tracer(mask.node)  # a copy, which later writes do not reach
        self.dtype = whole.dtype

    def operand(self, value: Any) -> Any:
        if isinstance(value, _Selection):
            return value._whole if _are_equal(value._mask.node, self._mask.node) else self._refuse()
        added = self._mask.node.attrs.get("key", ()) if self._mask.node.op else ()
        return value if as_tracer(value).ndim <= sum(item is None for item in added) else self._refuse()

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **kwargs: Any) -> Any:
        (out,) = kwargs.pop("out", [None])
        result = ufunc(*map(self.operand, operands), **kwargs) if method == "__call__" else self._refuse()
        if out is None:
            return _Selection(result, self._mask)
        if not isinstance(out, _Selection) or not _are_equal(out._mask.node, self._mask.node):
            self._refuse()
        out._whole = result.astype(out.dtype)
        return out

    def copy(self) -> _Selection:
        return _Selection(self._whole, self._mask)

    def astype(self, dtype: Any) -> _Selection:
        return _Selection(self._whole.astype(dtype), self._mask)

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TraceError(
            "the length of x[mask] depends on the values, so it can only be computed on with numbers, and assigned "
            "under the same mask; write eltc.where(mask, x, 0)"
        )

    __array__ = __array_function__ = __len__ = __getitem__ = __setitem__ = _refuse

    def __getattr__(self, name: str) -> NoReturn:
        if not name.startswith("_") and hasattr(np.ndarray, name):
            self._refuse()
        raise AttributeError(f"an array inside a kernel has no attribute {name!r}")


def _are_equal(a: Node, b: Node) -> bool:
    """Whether two nodes are computed alike, as the masks in `y[y < 0] = -y[y < 0]` are."""
    pairs, seen = [(a, b)], set()
    while pairs:
        a, b = pair = pairs.pop()
        if a is b or pair in seen:
            continue
        seen.add(pair)
        if a.is_argument or (a.op, a.dtype, a.attrs, len(a.inputs)) != (b.op, b.dtype, b.attrs, len(b.inputs)):
            return False
        if a.op is None and not np.array_equal(a.constant, b.constant):
            return False
        pairs += zip(a.inputs, b.inputs)
    return True
