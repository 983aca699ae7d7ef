"""np.asarray and its kin, and copies."""

from __future__ import annotations

import enum
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, TraceError
from eltc.graph.tracing import Tracer, as_tracer, is_traced
from eltc.numpy.creation import as_element
from eltc.numpy.joining import stack
from eltc.numpy.known import is_known, known_value
from eltc.numpy.memory import in_order
from eltc.numpy.registry import array_method, check, numpy_function, register
from eltc.numpy.reshaping import at_least
from eltc.numpy.selections import Selection
from eltc.ops.unary import python_float


def _gathered_up(value: Any, dtype: Any) -> Any:
    """Nested lists as one array."""
    if not is_traced(value):
        return as_tracer(np.asarray(value, dtype))
    if isinstance(value, tuple | list):
        return stack([_gathered_up(item, dtype) for item in value])
    x = as_tracer(value)
    return x if dtype is None or (np.dtype(dtype) == x.dtype and not x.node.is_python) else as_element(x, dtype)


@numpy_function
def array(object: Any, dtype: Any = None, *, copy: bool | None = True, order: Any = "K", ndmin: int = 0) -> Any:
    if isinstance(copy, enum.Enum):  # NumPy's own _CopyMode, which the array API's wrappers pass
        copy = {"ALWAYS": True, "NEVER": False}.get(copy.name)
    if isinstance(object, Selection) and ndmin <= object.ndim:
        return object.astype(object.dtype if dtype is None else dtype, copy=bool(copy))
    if hasattr(type(object), "_as_tracer"):
        object = object._as_tracer()
    x = _gathered_up(object, dtype)
    is_new = x is not object or not x.cell.is_array
    if is_new and copy is not None and not copy:
        raise ArgumentError("Unable to avoid copy while creating an array as requested")
    return at_least(ndmin, in_order(x, order, copy=is_new or (None if copy is None else bool(copy))))


def asarray(a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None) -> Any:
    return array(a, dtype, copy=copy, order=order)


register(asarray, "asarray", "asanyarray")
register(lambda a, dtype=None: array(a, dtype, copy=None, order="C", ndmin=1), "ascontiguousarray")
register(lambda a, dtype=None: array(a, dtype, copy=None, order="F", ndmin=1), "asfortranarray")
register(lambda a, order="K": array(a, order=order), "copy")


@array_method("copy")
def copy(a: Any, order: Any = "C") -> Any:
    return array(a, order=order) if a.cell.is_array else a.astype(a.dtype)


@numpy_function
def asarray_chkfinite(a: Any, dtype: Any = None, order: Any = None) -> Any:
    x = asarray(a, dtype, order)
    check(np.isfinite(x).all(), ArgumentError, "array must not contain infs or NaNs")
    return x


@numpy_function
def require(a: Any, dtype: Any = None, requirements: Any = None) -> Any:
    letters = {each[0].upper() for each in requirements or ()}
    if letters >= {"C", "F"}:
        raise ArgumentError('Cannot specify both "C" and "F" order')
    x = asarray(a, dtype, next((order for order in "CF" if order in letters), None))
    return x if all(x.flags[letter] for letter in letters & {"O", "W"}) else array(x)


def as_float(*args: Any) -> Any:
    """Stands in for `float`, which Python does not let a tracer answer with another."""
    if len(args) != 1 or not isinstance(x := args[0], Tracer) or x.ndim or is_known(x):
        return float(*args)
    return x * 1.0 if x.node.is_python else python_float(x)


@array_method("item")
def item(a: Any) -> Any:
    if (value := known_value(a)) is not None:
        return np.asarray(value).item()
    if not dtypes.is_float(a.dtype):
        raise TraceError(f".item: inside a kernel it gives only a float, but this is {a.dtype}; keep it an array")
    if any(length != 1 for length in a.shape):
        raise ArgumentError("item: can only convert an array of size 1 to a Python scalar")
    return as_float(a[(0,) * a.ndim])


def as_scalar_type(value: Any, dtype: Any) -> Any:
    """`np.float32(value)`, which is an array unless it has no axes."""
    x = asarray(value, dtype)
    return x if isinstance(x, Selection) or x.ndim else Tracer(x.node)
