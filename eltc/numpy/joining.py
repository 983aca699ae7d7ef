"""Functions that make a larger array of smaller ones."""

from __future__ import annotations

import functools
import math
from typing import Any

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.errors import ArgumentError, DTypeError, ShapeError, TraceError
from eltc.graph.lengths import NamedLength, length_of
from eltc.graph.tracing import FUNCTIONS, Tracer, as_tracer
from eltc.numpy.creation import counting
from eltc.numpy.known import known_value
from eltc.numpy.registry import filling_out, function_and_method, is_sequence, numpy_function, register
from eltc.numpy.reshaping import at_least, at_least_3d
from eltc.ops import joins, shapes
from eltc.ops.gathering import take
from eltc.ops.indexing import along, index
from eltc.ops.layout import normalize_axis


@filling_out("concat")
def concatenate(
    arrays: Any, axis: int | None = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    parts = [as_tracer(x, "concatenate") for x in arrays]
    if dtype is None and (out is not None or casting in ("no", "equiv")):
        dtype = np.result_type(*(x.dtype for x in parts)) if out is None else out.dtype
    parts = [x if dtype is None else x.astype(dtype, casting=casting) for x in parts]
    return joins.concatenate(*(x.ravel() if axis is None else x for x in parts), axis=axis or 0)


register(lambda arr, values, axis=None: concatenate([arr, values], axis), "append")


@filling_out()
def stack(arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    parts = [as_tracer(x, "stack") for x in arrays]
    if len({x.ndim for x in parts}) != 1:
        raise ShapeError("stack: all input arrays must have the same shape, and there must be one")
    axis = normalize_axis("stack", axis, parts[0].ndim + 1)
    return concatenate([index(x, along(axis, None)) for x in parts], axis, out, dtype=dtype, casting=casting)


@numpy_function
def hstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    parts = [at_least(1, x) for x in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype, casting=casting)


@numpy_function
def vstack(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    return concatenate([at_least(2, x) for x in tup], 0, dtype=dtype, casting=casting)


register(
    lambda tup: concatenate([x if x.ndim > 1 else at_least(2, x).T for x in map(as_tracer, tup)], 1), "column_stack"
)
register(lambda tup: concatenate([*map(at_least_3d, tup)], 2), "dstack")


def _repeated(x: Tracer, axis: int, count: Any, *, each_element: bool) -> Tracer:
    shape, new = x.shape, axis + each_element
    spread = shapes.broadcast_to(index(x, along(new, None)), (*shape[:new], count, *shape[new:]))
    return shapes.reshaped(spread, (*shape[:axis], shape[axis] * count, *shape[axis + 1 :]))


@function_and_method
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a = a.ravel() if axis is None else a
    axis = normalize_axis("repeat", axis or 0, a.ndim)
    if isinstance(repeats, Tracer) and (repeats := known_value(repeats)) is None:
        raise TraceError("np.repeat: the counts decide the shape; name their parameter in jit(static=...)")
    if not is_sequence(repeats):
        return _repeated(a, axis, repeats, each_element=True)
    try:
        return take(a, np.repeat(np.arange(int(a.shape[axis]), dtype=np.int32), repeats), axis)
    except ValueError as error:
        raise ShapeError(f"repeat: {error}") from None


@numpy_function
def tile(A: Any, reps: Any) -> Any:
    counts = list(reps) if is_sequence(reps) else [reps]
    x = Tracer(at_least(len(counts), A).node)
    repeated = [(axis, n) for axis, n in enumerate(counts, x.ndim - len(counts)) if type(n) is NamedLength or n != 1]
    return functools.reduce(lambda x, each: _repeated(x, *each, each_element=False), repeated, x)


@numpy_function
def resize(a: Any, new_shape: Any) -> Any:
    shape = list(new_shape) if is_sequence(new_shape) else [new_shape]
    if any(length < 0 for length in shape):
        raise ArgumentError("resize: all elements of `new_shape` must be non-negative")
    if not a.size:
        return FUNCTIONS["zeros"](shape, a.dtype)
    count = math.prod(shape)
    return Tracer(tile(a.ravel(), -(-count // a.size))[:count].reshape(shape).node)


@numpy_function
def roll(a: Any, shift: Any, axis: Any = None) -> Any:
    shifts, axes = (list(each) if is_sequence(each) else [each] for each in (shift, axis))
    count = len(axes) if len(shifts) == 1 else len(shifts)
    if not {len(shifts), len(axes)} <= {1, count}:
        raise ShapeError("roll: 'shift' and 'axis' should be scalars or 1D sequences of one length")
    rolled, totals = a.ravel() if axis is None else a, dict[int, Any]()
    for each, by in zip(*(given * count if len(given) == 1 else given for given in (axes, shifts))):
        each = normalize_axis("roll", each or 0, rolled.ndim)
        totals[each] = totals[each] + by if each in totals else by
    for each, by in totals.items():
        rolled = _rolled(rolled, each, by)
    return Tracer((rolled.reshape(a.shape) if axis is None and a.ndim != 1 else rolled).node)


def _rolled(x: Tracer, axis: int, shift: Any) -> Any:
    length = x.shape[axis]
    if isinstance(length, int) and not length:
        return x
    if isinstance(shift, Tracer):
        if not dtypes.is_integer(shift.dtype):
            raise DTypeError(f"roll: shift is {shift.dtype}; accepted: an integer")
        within = (shift if shift.node.weak else shift.astype(dtypes.I64)) % length
        return take(x, counting(length, dtypes.I32) - within.astype(dtypes.I32), axis)
    # A shift within the axis keeps its own number, so that the slices are the same for other lengths.
    is_within = isinstance(length, int) and isinstance(shift, int | np.integer) and abs(int(shift)) < length
    shift = shift if isinstance(shift, NamedLength) else int(shift)
    period = length_of(symbolic.maximum(length.size, 1)) if isinstance(length, NamedLength) else length  # it may be 0
    cut = -shift if is_within else -shift % period
    if isinstance(cut, int) and not cut:
        return x
    return joins.concatenate(*(index(x, along(axis, part)) for part in (slice(cut, None), slice(cut))), axis=axis)
