"""Functions that make an array of a shape."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from eltc.base import dtypes, limits
from eltc.base.errors import ArgumentError, ShapeError, as_refusal
from eltc.base.inequalities import greatest
from eltc.graph.lengths import NamedLength, as_size, quotient
from eltc.graph.tracing import FUNCTIONS, Tracer, as_tracer
from eltc.numpy.linear import distance
from eltc.numpy.memory import in_order, resolved_order
from eltc.numpy.registry import holds, numpy_function, register
from eltc.ops import shapes
from eltc.ops.activations import identity
from eltc.ops.rules import promote
from eltc.ops.ternary import where
from eltc.ops.unary import floor


def as_element(value: Any, dtype: Any) -> Tracer:
    """`value` as an assignment to an array of this type stores it. A Python int must fit."""
    x, dtype = as_tracer(value), dtypes.canonical(dtype)
    if x.node.operand_type is int and dtype in dtypes.INTEGERS:
        return identity(x, dtype=dtype)  # type: ignore[no-any-return]
    return x if x.dtype == dtype and not x.node.weak else x.astype(dtype)


def _new(x: Tracer, order: Any) -> Tracer:
    return in_order(x, order, copy=True)


@numpy_function
def full(shape: Any, fill_value: Any, dtype: Any = None, order: Any = "C") -> Any:
    value = as_element(fill_value, as_tracer(fill_value).dtype if dtype is None else dtype)
    return _new(shapes.broadcast_to(value, shape), order or "C")


@numpy_function
def full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None
) -> Any:
    value = as_element(fill_value, a.dtype if dtype is None else dtype)
    filled = shapes.broadcast_like(value, a) if shape is None else shapes.broadcast_to(value, shape)
    return _new(filled, resolved_order(a, order))


def _register_filled(value: int, *names: str) -> None:
    def filled(shape: Any, dtype: Any = None, order: Any = "C") -> Any:
        dtype = dtypes.canonical(float if dtype is None else dtype)
        return full(shape, np.array(value).astype(dtype), None, order)

    def filled_like(a: Any, dtype: Any = None, order: Any = "K", subok: bool = True, shape: Any = None) -> Any:
        dtype = dtypes.canonical(a.dtype if dtype is None else dtype)
        return full_like(a, np.array(value).astype(dtype), dtype, order, shape=shape)

    register(filled, *names)
    register(filled_like, *(f"{name}_like" for name in names))


_register_filled(0, "zeros", "empty")
_register_filled(1, "ones")


def counting(length: Any, dtype: Any) -> Tracer:
    """0, 1, 2 and so on."""
    return shapes.position(shapes.broadcast(np.zeros((), bool), [as_size(length)]), [0], dtype)  # type: ignore[no-any-return]


@numpy_function
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    if step == 0:
        raise ArgumentError("arange: the step cannot be 0")
    is_integer = (isinstance(x, int | np.integer | NamedLength) or _is_traced_integer(x) for x in (start, stop, step))
    are_integers = all(is_integer)
    dtype = dtypes.canonical((int if are_integers else float) if dtype is None else dtype, "arange")
    if are_integers:
        span = distance(start, stop) if holds([start, stop], Tracer) else as_size(stop - start)
        length = greatest(-quotient(-(operator.index(stop - start) if span is None else span), as_size(step)), 0)
    else:
        length = max(math.ceil((float(stop) - float(start)) / step), 0)
    if isinstance(length, int) and length > limits.MAX_POSITION:
        raise as_refusal(ShapeError(f"arange: it has {length} elements; the limit is {limits.MAX_POSITION}"))
    wide = dtypes.F32 if dtype in dtypes.HALVES else dtype
    places = counting(length, wide)
    if wide == dtype and type(start) is int and type(step) is int and (start, step) == (0, 1):
        return places
    first = as_tracer(start).astype(dtype).astype(wide)
    # NumPy takes the step from its first two elements.
    return (first + places * (as_tracer(start + step).astype(dtype).astype(wide) - first)).astype(dtype)


def _is_traced_integer(value: Any) -> bool:
    return isinstance(value, Tracer) and dtypes.is_integer(value.dtype)


@numpy_function
def linspace(
    start: Any,
    stop: Any,
    num: Any = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    num = num if isinstance(num, NamedLength) else operator.index(num)
    if isinstance(num, int) and num < 0:
        raise ArgumentError(f"linspace: Number of samples, {num}, must be non-negative.")
    wide = promote([as_tracer(start).node.operand_type, as_tracer(stop).node.operand_type, float], {})
    start, stop = as_element(start, wide), as_element(stop, wide)
    delta, parts = stop - start, as_tracer(num - bool(endpoint))
    counts = counting(num, dtypes.I32)[:, *[None] * delta.ndim]
    places, step = counts.astype(wide), delta / parts.astype(wide)
    # NumPy multiplies last where a step is too small for the type, and where there is none.
    scaled = where((step == 0).any(), places / parts.astype(wide) * delta, places * step)
    y = where(parts > 0, scaled, places * delta) + start
    if endpoint:
        y = where((counts == parts) & (parts > 0), stop, y)
    y = y if axis == 0 else FUNCTIONS["moveaxis"](y, 0, axis)
    if dtype is not None:
        y = (floor(y) if dtypes.is_integer(dtypes.canonical(dtype)) else y).astype(dtype)
    return (y, where(parts > 0, step, math.nan)) if retstep else y


@numpy_function
def meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise ArgumentError("meshgrid: Valid values for `indexing` are 'xy' and 'ij'.")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    rows = [x if x.ndim == 1 else x.reshape(-1) for x in map(as_tracer, xi)]
    grids = [row[tuple(slice(None) if i == axis else None for i in range(len(xi)))] for row, axis in zip(rows, axes)]
    grids = grids if sparse else FUNCTIONS["broadcast_arrays"](*grids)
    return tuple(grid.copy() if copy else grid for grid in grids)
