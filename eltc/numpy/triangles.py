"""The triangles and the diagonals of matrices."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ShapeError
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.creation import counting
from eltc.numpy.memory import read_only, view_of
from eltc.numpy.padding import pad
from eltc.numpy.registry import filling_out, function_and_method, numpy_function, writable
from eltc.ops import layout, reductions, shapes
from eltc.ops.indexing import index
from eltc.ops.ternary import where


def _offsets(m: Tracer) -> Any:
    """Each element's column less its row. NumPy takes a vector for every row of a square."""
    if not m.ndim:
        raise ShapeError("a triangle needs an array with axes")
    if m.ndim == 1:
        return counting(m.shape[0], dtypes.I32) - counting(m.shape[0], dtypes.I32)[:, None]
    return shapes.position(m, [m.ndim - 1], dtypes.I32) - shapes.position(m, [m.ndim - 2], dtypes.I32)


@numpy_function
def triu(m: Any, k: Any = 0) -> Any:
    return where(_offsets(m) >= k, m, m.dtype.type(0))


@numpy_function
def tril(m: Any, k: Any = 0) -> Any:
    return where(_offsets(m) <= k, m, m.dtype.type(0))


@function_and_method
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    pair = layout.normalize_axes("diagonal", (axis1, axis2), a.ndim)
    *others, rows, columns = (a.shape[axis] for axis in (*(each for each in range(a.ndim) if each not in pair), *pair))
    count = max(min(rows + min(offset, 0), columns - max(offset, 0)), 0)
    first = offset if offset >= 0 else -offset * columns

    def take(base: Tracer) -> Any:
        moved = layout.transpose(base, [*(each for each in range(a.ndim) if each not in pair), *pair])
        flat = shapes.reshaped(moved, (*others, rows * columns))
        return index(flat, (..., slice(first, first + count * (columns + 1), columns + 1)))

    return view_of(a, "diagonal", take, read_only("diagonal"), lambda array: np.diagonal(array, offset, axis1, axis2))


@numpy_function
def diag(v: Any, k: int = 0) -> Any:
    if (x := as_tracer(v)).ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError("diag: Input must be 1- or 2-d.")
    rows = pad(x, (max(-k, 0), max(k, 0)))
    return where(_offsets(rows) == k, rows[:, None], x.dtype.type(0))


@numpy_function
def fill_diagonal(array: Any, /, val: Any) -> None:
    if (x := writable(array)).ndim < 2:
        raise ShapeError("fill_diagonal: array must be at least 2-d")
    places = np.arange(min(map(operator.index, x.shape)))
    x[(places,) * x.ndim] = val


@filling_out(method=True)
def trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: Any = None) -> Any:
    return reductions.sum(diagonal(a, offset, axis1, axis2), -1, dtype)
