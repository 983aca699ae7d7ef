"""Functions that give a view: other axes, or another type."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.graph.cells import View
from eltc.graph.lengths import NamedLength, as_size
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.registry import array_method, function_and_method, numpy_function, register
from eltc.ops import layout, shapes
from eltc.ops.indexing import along
from eltc.ops.layout import normalize_axes, normalize_axis


def view_of(
    x: Any, name: str, take: Callable[[Tracer], Tracer], put: Callable[[Tracer, Tracer], Tracer] | None = None
) -> Tracer:
    """Arguments are as in `View`, on tracers."""
    view = View(name, lambda base: take(Tracer(base)).node, put and (lambda *nodes: put(*map(Tracer, nodes)).node))
    return Tracer(as_tracer(x).cell.viewed(view))


@numpy_function
def transpose(a: Any, axes: Any = None) -> Any:
    order = layout.transpose(a, axes).node.attrs["axes"]
    back = np.argsort(order).tolist()
    return view_of(a, "transpose", lambda x: layout.transpose(x, order), lambda _, new: layout.transpose(new, back))


register(transpose, "permute_dims")


@array_method("transpose")
def _transpose(a: Any, *axes: Any) -> Any:
    return transpose(a, axes[0] if len(axes) == 1 and not np.isscalar(axes[0]) else axes or None)


@numpy_function
def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    moved, places = (normalize_axes("moveaxis", axes, a.ndim) for axes in (source, destination))
    if len(moved) != len(places):
        raise ArgumentError("moveaxis: `source` and `destination` arguments must have the same number of elements")
    by_place, others = dict(zip(places, moved)), (axis for axis in range(a.ndim) if axis not in moved)
    return transpose(a, [by_place[place] if place in by_place else next(others) for place in range(a.ndim)])


@function_and_method
def swapaxes(a: Any, axis1: int, axis2: int) -> Any:
    i, j = (normalize_axis("swapaxes", axis, a.ndim) for axis in (axis1, axis2))
    return transpose(a, [j if axis == i else i if axis == j else axis for axis in range(a.ndim)])


def _check_order(name: str, order: str) -> None:
    if order != "C":
        raise TraceError(f"{name}: order={order!r} does not work inside a kernel; transpose first, and use C order")


@numpy_function
def reshape(a: Any, shape: Any, order: str = "C", *, copy: bool | None = None) -> Any:
    _check_order("reshape", order)
    return shapes.reshaped(a, shape) if copy else view_of(a, "reshape", lambda x: shapes.reshaped(x, shape))


@array_method("reshape")
def _reshape(a: Any, *shape: Any, order: str = "C") -> Any:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order)


@function_and_method
def ravel(a: Any, order: str = "C") -> Any:
    return reshape(a, -1, order)


@array_method("flatten")
def _flatten(a: Any, order: str = "C") -> Any:
    return Tracer(ravel(a, order).node)


@function_and_method
def copy(a: Any, order: str = "K") -> Any:
    return a.astype(a.dtype) if a.node.weak else Tracer(a.node)


@array_method("view")
def _view(a: Any, dtype: Any = None) -> Any:
    if dtype is None or dtype is np.ndarray:
        return a[...]
    return view_of(a, "view", lambda x: shapes.view(x, dtype), lambda base, new: shapes.view(new, base.dtype))


@function_and_method
def squeeze(a: Any, axis: Any = None) -> Any:
    axes = normalize_axes("squeeze", [i for i, n in enumerate(a.shape) if n == 1] if axis is None else axis, a.ndim)
    if any(a.shape[each] != 1 for each in axes):
        raise ShapeError(f"squeeze: cannot select an axis to squeeze out which has size not equal to one: {a.shape}")
    return a[*(0 if each in axes else slice(None) for each in range(a.ndim)), ...]


@numpy_function
def expand_dims(a: Any, axis: Any) -> Any:
    ndim = a.ndim + (len(axis) if isinstance(axis, tuple | list) else 1)
    axes = normalize_axes("expand_dims", axis, ndim)
    return a[tuple(None if each in axes else slice(None) for each in range(ndim))]


def at_least(ndim: int, a: Any) -> Any:
    x = as_tracer(a)
    return x[(None,) * (ndim - x.ndim)] if x.ndim < ndim else x


register(lambda a: at_least(1, a), "atleast_1d")
register(lambda a: at_least(2, a), "atleast_2d")


@numpy_function
def flip(m: Any, axis: Any = None) -> Any:
    axes = normalize_axes("flip", axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


register(lambda m: flip(m, 0), "flipud")
register(lambda m: flip(m, 1), "fliplr")


@numpy_function
def broadcast_to(array: Any, shape: Any) -> Any:
    def refuse(base: Tracer, new: Tracer) -> Tracer:
        raise ArgumentError("broadcast_to: assignment destination is read-only; take a .copy() first")

    return view_of(array, "broadcast", lambda x: shapes.broadcast_to(x, shape), refuse)


@numpy_function
def array_split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    axis = normalize_axis("split", axis, ary.ndim)
    if isinstance(indices_or_sections, int | np.integer | NamedLength):
        if (count := operator.index(indices_or_sections)) <= 0:
            raise ArgumentError("split: number sections must be larger than 0")
        length = ary.shape[axis]
        edges: Sequence[Any] = list(itertools.accumulate((length + count - 1 - i) // count for i in range(count - 1)))
    else:
        edges = indices_or_sections
    return [ary[along(axis, slice(*ends))] for ends in itertools.pairwise([0, *edges, None])]


@numpy_function
def split(ary: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    if not isinstance(indices_or_sections, int | np.integer | NamedLength) or indices_or_sections <= 0:
        return array_split(ary, indices_or_sections, axis)  # type: ignore[no-any-return]
    axis, count = normalize_axis("split", axis, ary.ndim), operator.index(indices_or_sections)
    shape = ary.shape
    if isinstance(rest := as_size(shape[axis] % count), int) and rest:
        raise ShapeError(f"split: array split does not result in an equal division: {shape[axis]} by {count}")
    each = shape[axis] // count
    if rest != 0:  # a call checks the length of a reshape
        ary = reshape(ary, (*shape[:axis], each * count, *shape[axis + 1 :]))
    return [ary[along(axis, slice(each * i, each * (i + 1)))] for i in range(count)]


register(lambda ary, indices_or_sections: split(ary, indices_or_sections, min(ary.ndim - 1, 1)), "hsplit")
register(lambda ary, indices_or_sections: split(ary, indices_or_sections, 0), "vsplit")
register(lambda ary, indices_or_sections: split(ary, indices_or_sections, 2), "dsplit")
register(lambda x, axis=0: tuple(moveaxis(x, axis, 0)), "unstack")
register(lambda a: a.shape, "shape")
register(lambda a: a.ndim, "ndim")
register(lambda a, axis=None: a.size if axis is None else a.shape[axis], "size")
