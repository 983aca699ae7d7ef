"""Functions that give a view: other axes, or another type."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.graph.lengths import NamedLength, as_size
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.numpy import memory
from eltc.numpy.memory import read_only, view_of
from eltc.numpy.registry import array_method, function_and_method, numpy_function, register
from eltc.ops import layout, shapes
from eltc.ops.indexing import along
from eltc.ops.layout import normalize_axes, normalize_axis


@numpy_function
def transpose(a: Any, axes: Any = None) -> Any:
    order = layout.transpose(a, axes).node.attrs["axes"]
    back = np.argsort(order).tolist()
    take, put = (lambda x: layout.transpose(x, order)), (lambda _, new: layout.transpose(new, back))
    return view_of(a, "transpose", take, put, lambda array: array.transpose(order))


register(transpose, "permute_dims")
register(lambda x: swapaxes(x, -1, -2), "matrix_transpose")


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


@numpy_function
def rollaxis(a: Any, axis: int, start: int = 0) -> Any:
    axis, place = normalize_axis("rollaxis", axis, a.ndim), start + a.ndim * (start < 0)
    return moveaxis(a, axis, normalize_axis("rollaxis", place - (axis < place), a.ndim))


def _order_of_elements(a: Tracer, order: Any) -> str:
    order = memory.resolved_order(a, str(order or "C").upper())
    if order == "K" and (a.ndim < 2 or memory.is_contiguous(a.cell, "C")):
        return "C"
    if order == "K" and (array := memory.model(a.cell)) is not None:
        steps = [abs(stride) for stride, length in zip(array.strides, array.shape) if length != 1]
        if all(steps) and steps in (sorted(steps), sorted(steps, reverse=True)):
            return "C" if steps == sorted(steps, reverse=True) else "F"
    if order not in ("C", "F"):
        raise TraceError(f'order={order!r} does not work on this array inside a kernel; give "C" or "F"')
    return str(order)


@numpy_function
def reshape(a: Any, shape: Any, order: Any = "C", *, copy: bool | None = None) -> Any:
    lengths = shapes.as_shape(shape.tolist() if isinstance(shape, Tracer) and shape.ndim else shape)
    if _order_of_elements(a, order) == "F":
        return transpose(reshape(transpose(a), lengths[::-1], copy=copy))
    if copy:
        return memory.in_order(shapes.reshaped(a, lengths), "C", copy=True)

    def in_numpy(array: Array) -> Array:
        return array.reshape(lengths, copy=False)

    shares = functools.partial(memory.reshapes_in_place, a.cell, in_numpy)
    if copy is not None and shares() is False:
        raise ArgumentError("reshape: Unable to avoid creating a copy while reshaping.")
    return _reshaped(a, lengths, in_numpy, shares)


def _reshaped(a: Tracer, lengths: Any, in_numpy: Callable[[Array], Array], shares: Callable[[], bool | None]) -> Tracer:
    take, put = (lambda x: shapes.reshaped(x, lengths)), (lambda base, new: shapes.reshaped(new, shape_of(base)))
    result = view_of(a, "reshape", take, put, in_numpy, shares)
    result.cell.order = "C"  # which counts if it is a copy
    return result


@array_method("reshape")
def _reshape(a: Any, *shape: Any, order: Any = "C", copy: bool | None = None) -> Any:
    return reshape(a, shape[0] if len(shape) == 1 else shape, order, copy=copy)


@function_and_method
def ravel(a: Any, order: Any = "C") -> Any:
    a = transpose(a) if _order_of_elements(a, order) == "F" else a
    if a.ndim == 1:
        return memory.in_order(a, "C", copy=None)
    return _reshaped(a, -1, np.ravel, functools.partial(memory.is_contiguous, a.cell, "C"))


@array_method("flatten")
def _flatten(a: Any, order: Any = "C") -> Any:
    return Tracer(ravel(a, order).node)


@array_method("view")
def _view(a: Any, dtype: Any = None, type: Any = np.ndarray) -> Any:
    if type is not np.ndarray or (inspect.isclass(dtype) and issubclass(dtype, np.ndarray) and dtype is not type):
        raise TraceError(".view: inside a kernel an array cannot become one of a subclass")
    if dtype is None or dtype is np.ndarray:
        return a[...]
    take, put = (lambda x: shapes.view(x, dtype)), (lambda base, new: shapes.view(new, base.dtype))
    return view_of(a, "view", take, put, lambda array: array.view(dtype))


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
    return a[*(None if each in axes else slice(None) for each in range(ndim)), ...]


def at_least(ndim: int, a: Any) -> Any:
    x = as_tracer(a)
    return x[(None,) * (ndim - x.ndim)] if x.ndim < ndim else x


def at_least_3d(a: Any) -> Any:
    x = as_tracer(a)
    return x if x.ndim > 2 else at_least(2, x)[..., None]


def _for_each(function: Callable[[Any], Any]) -> Callable[..., Any]:
    return lambda *arys: function(arys[0]) if len(arys) == 1 else tuple(map(function, arys))


register(_for_each(functools.partial(at_least, 1)), "atleast_1d")
register(_for_each(functools.partial(at_least, 2)), "atleast_2d")
register(_for_each(at_least_3d), "atleast_3d")


@numpy_function
def flip(m: Any, axis: Any = None) -> Any:
    axes = normalize_axes("flip", axis, m.ndim)
    return m[tuple(slice(None, None, -1 if each in axes else 1) for each in range(m.ndim))]


register(lambda m: flip(m, 0), "flipud")
register(lambda m: flip(m, 1), "fliplr")


@numpy_function
def rot90(m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    first, second = normalize_axes("rot90", axes, m.ndim)
    flipped = flip(m, [(), second, (first, second), first][operator.index(k) % 4])
    return swapaxes(flipped, first, second) if k % 2 else flipped


@numpy_function
def broadcast_to(array: Any, shape: Any, subok: bool = False) -> Any:
    lengths: Any = shapes.as_shape(shape)
    take = functools.partial(shapes.broadcast_to, lengths=lengths)
    return view_of(array, "broadcast", take, read_only("broadcast_to"), lambda base: np.broadcast_to(base, lengths))


@numpy_function
def broadcast_arrays(*args: Any) -> Any:
    """A write to one of them reaches its operand, and is refused if that was stretched."""
    operands = [Tracer(as_tracer(x).node) for x in args]

    def stretched(x: Tracer) -> Any:
        return functools.reduce(shapes.broadcast_like, operands, x if not x.node.weak else x.astype(x.dtype))

    def put(base: Tracer, new: Tracer) -> Tracer:
        if shape_of(base) != shape_of(new):
            raise TraceError("broadcast_arrays: several of this array's elements share memory; take a .copy() first")
        return new

    def in_numpy(base: Array) -> Array:
        shape: Any = np.broadcast_shapes(*map(shape_of, operands))  # type: ignore[arg-type]
        return base if base.shape == shape else np.broadcast_to(base, shape)

    return tuple(view_of(x, "broadcast", stretched, put, in_numpy) for x in args)


def sliding_window_view(
    x: Any, window_shape: Any, axis: Any = None, *, subok: bool = False, writeable: bool = False
) -> Any:
    widths = [*map(operator.index, window_shape if np.iterable(window_shape) else [window_shape])]
    given = range(x.ndim) if axis is None else axis if np.iterable(axis) else [axis]
    axes = [normalize_axis("sliding_window_view", each, x.ndim) for each in given]
    if len(widths) != len(axes) or min(widths, default=0) < 0:
        raise ArgumentError("sliding_window_view: give one window length for each axis, and none that is negative")
    if writeable:
        raise TraceError("sliding_window_view: inside a kernel its windows cannot be written; leave writeable= out")

    def take(base: Tracer) -> Any:
        return functools.reduce(lambda y, each: shapes.windows(y, *each), zip(axes, widths), base)

    def in_numpy(base: Array) -> Array:
        return np.lib.stride_tricks.sliding_window_view(base, widths, axes)  # type: ignore[call-overload,no-any-return]

    return view_of(x, "windows", take, read_only("sliding_window_view"), in_numpy)


register(sliding_window_view, "lib.stride_tricks.sliding_window_view")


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
register(lambda x, *, axis=0: tuple(moveaxis(x, axis, 0)), "unstack")
register(lambda a: a.shape, "shape")
register(lambda a: a.ndim, "ndim")
register(lambda a, axis=None: math.prod(a.shape[each] for each in normalize_axes("size", axis, a.ndim)), "size")
