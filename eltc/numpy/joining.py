"""Functions that make a larger array of smaller ones."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.graph.lengths import NamedLength
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.registry import function_and_method, numpy_function, register
from eltc.numpy.reshaping import at_least
from eltc.ops import joins, shapes
from eltc.ops.gathering import take
from eltc.ops.indexing import along, index
from eltc.ops.layout import normalize_axis


@numpy_function
def concatenate(arrays: Any, axis: int | None = 0, *, dtype: Any = None) -> Any:
    parts = [as_tracer(x, "concatenate") for x in arrays]
    parts = [x if dtype is None else x.astype(dtype) for x in parts]
    return joins.concatenate(*(x.ravel() if axis is None else x for x in parts), axis=axis or 0)


register(concatenate, "concat")
register(lambda arr, values, axis=None: concatenate([arr, values], axis), "append")


@numpy_function
def stack(arrays: Any, axis: int = 0, *, dtype: Any = None) -> Any:
    parts = [as_tracer(x, "stack") for x in arrays]
    if len({x.ndim for x in parts}) != 1:
        raise ShapeError("stack: all input arrays must have the same shape, and there must be one")
    axis = normalize_axis("stack", axis, parts[0].ndim + 1)
    return concatenate([index(x, along(axis, None)) for x in parts], axis, dtype=dtype)


@numpy_function
def hstack(tup: Any, *, dtype: Any = None) -> Any:
    parts = [at_least(1, x) for x in tup]
    return concatenate(parts, min(parts[0].ndim - 1, 1), dtype=dtype)


register(lambda tup, *, dtype=None: concatenate([at_least(2, x) for x in tup], 0, dtype=dtype), "vstack")
register(lambda tup: concatenate([x if np.ndim(x) > 1 else at_least(2, x).T for x in tup], 1), "column_stack")
register(lambda tup: concatenate([x if np.ndim(x) > 2 else at_least(2, x)[..., None] for x in tup], 2), "dstack")


def _pairs(given: Any, ndim: int) -> Any:
    """A value before and one after each axis."""

    def spread(some: Any, count: int) -> list[Any]:
        items = list(some) if _is_sequence(some) else [some]
        if len(items) not in (1, count):
            raise ShapeError(f"pad: {given} does not give a pair of values for each of {ndim} axes")
        return items * (count // len(items))

    is_nested = _is_sequence(given) and any(map(_is_sequence, given))
    return [spread(pair, 2) for pair in spread(given if is_nested else [given], ndim)]


def _is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list) or (isinstance(value, np.ndarray) and value.ndim > 0)


@numpy_function
def pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TraceError(
            f'np.pad: mode is {mode!r}; inside a kernel: "constant", "edge", "reflect", "symmetric", "wrap"'
        )
    for axis, (widths, values) in enumerate(zip(*(_pairs(each, array.ndim) for each in (pad_width, constant_values)))):
        if any(not isinstance(width, NamedLength) and width < 0 for width in widths):
            raise ArgumentError("pad: index can't contain negative values")
        if any(isinstance(width, NamedLength) or width for width in widths):
            array = _padded(array, axis, widths, mode, values)
    return Tracer(array.node)


def _padded(x: Tracer, axis: int, widths: Sequence[Any], mode: Any, values: Sequence[Any]) -> Any:
    shape, (before, after), skipped = x.shape, widths, int(mode == "reflect")
    if mode == "constant":
        ends = [as_tracer(value).astype(x.dtype) for value in values]
    elif mode == "edge":
        ends = [index(x, along(axis, part)) for part in (slice(1), slice(-1, None))]
    elif isinstance(shape[axis], int) and max(widths) + skipped > shape[axis]:  # it repeats more than once
        return take(x, np.pad(np.arange(int(shape[axis]), dtype=np.int32), widths, mode), axis)
    else:
        source = x if mode == "wrap" else index(x, along(axis, slice(None, None, -1)))
        parts = slice(shape[axis] - skipped - before, shape[axis] - skipped), slice(skipped, skipped + after)
        ends = [index(source, along(axis, part)) for part in parts]
    first, last = (shapes.broadcast_to(end, (*shape[:axis], n, *shape[axis + 1 :])) for end, n in zip(ends, widths))
    return joins.concatenate(first, x, last, axis=axis)


def _repeated(x: Tracer, axis: int, count: Any, *, each_element: bool) -> Tracer:
    shape, new = x.shape, axis + each_element
    spread = shapes.broadcast_to(index(x, along(new, None)), (*shape[:new], count, *shape[new:]))
    return shapes.reshaped(spread, (*shape[:axis], shape[axis] * count, *shape[axis + 1 :]))


@function_and_method
def repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    a = a.ravel() if axis is None else a
    axis = normalize_axis("repeat", axis or 0, a.ndim)
    if isinstance(repeats, Tracer):
        raise TraceError("np.repeat: the counts decide the shape; name their parameter in jit(static=...)")
    if not isinstance(repeats, tuple | list | np.ndarray):
        return _repeated(a, axis, repeats, each_element=True)
    try:
        return take(a, np.repeat(np.arange(int(a.shape[axis]), dtype=np.int32), repeats), axis)
    except ValueError as error:
        raise ShapeError(f"repeat: {error}") from None


@numpy_function
def tile(A: Any, reps: Any) -> Any:
    counts = list(reps) if isinstance(reps, tuple | list | np.ndarray) else [reps]
    x = Tracer(at_least(len(counts), A).node)
    repeated = [(axis, n) for axis, n in enumerate(counts, x.ndim - len(counts)) if type(n) is NamedLength or n != 1]
    return functools.reduce(lambda x, each: _repeated(x, *each, each_element=False), repeated, x)


@numpy_function
def roll(a: Any, shift: Any, axis: int | None = None) -> Any:
    if axis is None:
        return roll(a.ravel(), shift, 0).reshape(a.shape)
    axis = normalize_axis("roll", axis, a.ndim)
    length = a.shape[axis]
    cut = -shift % length if type(length) is NamedLength or length else 0
    return concatenate([a[along(axis, slice(cut, None))], a[along(axis, slice(cut))]], axis)
