"""Functions that make an array of a shape."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError
from eltc.base.inequalities import greatest
from eltc.graph.lengths import NamedLength, as_size, quotient
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.registry import numpy_function, register
from eltc.ops import shapes
from eltc.ops.activations import identity


def as_element(value: Any, dtype: Any) -> Tracer:
    """`value` as an assignment to an array of this type stores it. A Python int must fit."""
    x, dtype = as_tracer(value), dtypes.canonical(dtype)
    if x.node.operand_type is int and dtype in dtypes.INTEGERS:
        return identity(x, dtype=dtype)  # type: ignore[no-any-return]
    return x if x.dtype == dtype and not x.node.weak else x.astype(dtype)


@numpy_function
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return shapes.broadcast_to(as_element(fill_value, as_tracer(fill_value).dtype if dtype is None else dtype), shape)


@numpy_function
def full_like(a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    value = as_element(fill_value, a.dtype if dtype is None else dtype)
    return shapes.broadcast_like(value, a) if shape is None else shapes.broadcast_to(value, shape)


def _register_filled(value: int, *names: str) -> None:
    def filled(shape: Any, dtype: Any = None) -> Any:
        return full(shape, np.array(value).astype(float if dtype is None else dtype))

    def filled_like(a: Any, dtype: Any = None, *, shape: Any = None) -> Any:
        return full_like(a, np.array(value).astype(a.dtype if dtype is None else dtype), dtype, shape=shape)

    register(filled, *names)
    register(filled_like, *(f"{name}_like" for name in names))


_register_filled(0, "zeros", "empty")
_register_filled(1, "ones")


@numpy_function
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    start, stop = (0, start) if stop is None else (start, stop)
    if step == 0:
        raise ArgumentError("arange: the step cannot be 0")
    are_integers = all(isinstance(x, int | np.integer | NamedLength) for x in (start, stop, step))
    dtype = dtypes.canonical((int if are_integers else float) if dtype is None else dtype, "arange")
    if are_integers:
        length = greatest(-quotient(as_size(start - stop), as_size(step)), 0)
    else:
        length = max(math.ceil((float(stop) - float(start)) / step), 0)
    wide = dtypes.F32 if dtype in dtypes.HALVES else dtype
    places = shapes.position(shapes.broadcast(np.zeros((), bool), [length]), [0], wide)
    first = as_tracer(start).astype(dtype).astype(wide)
    # NumPy takes the step from its first two elements.
    return (first + places * (as_tracer(start + step).astype(dtype).astype(wide) - first)).astype(dtype)
