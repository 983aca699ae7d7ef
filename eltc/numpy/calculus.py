"""Differences and integrals of samples. Each has NumPy's own order of roundings."""

from __future__ import annotations

from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.joining import concatenate
from eltc.numpy.registry import is_sequence, numpy_function
from eltc.ops import arithmetic, reductions
from eltc.ops.indexing import along, index
from eltc.ops.layout import normalize_axes, normalize_axis


def _part(x: Tracer, axis: int, start: int | None, stop: int | None) -> Any:
    return index(x, along(axis, slice(start, stop)))


@numpy_function
def diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    axis = normalize_axis("diff", axis, a.ndim)
    if n < 0:
        raise ArgumentError(f"diff: order must be non-negative but got {n}")
    if n and (prepend is not None or append is not None):
        parts = [as_tracer(x) for x in (prepend, a, append) if x is not None]
        one_wide = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        a = concatenate([x if x.ndim else np.broadcast_to(x, one_wide) for x in parts], axis)
    for _ in range(n):
        later, earlier = _part(a, axis, 1, None), _part(a, axis, None, -1)
        a = later != earlier if a.dtype == dtypes.BOOL else arithmetic.subtract(later, earlier)
    return a


@numpy_function
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    x = as_tracer(f)
    axes = normalize_axes("gradient", axis, x.ndim)
    if edge_order != 1 or any(map(is_sequence, varargs)):
        raise TraceError("np.gradient: inside a kernel the samples are evenly spaced, and edge_order is 1")
    if len(varargs) not in (0, 1, len(axes)):
        raise ArgumentError("gradient: invalid number of arguments")
    x = x if dtypes.is_float(x.dtype) else x.astype(dtypes.F64)
    slopes = []
    for each, step in zip(axes, varargs if len(varargs) > 1 else (varargs or [1.0]) * len(axes)):
        if isinstance(length := x.shape[each], int) and length < 2:
            raise ShapeError("gradient: Shape of array too small to calculate a numerical gradient")
        first = (_part(x, each, 1, 2) - _part(x, each, 0, 1)) / step
        middle = (_part(x, each, 2, None) - _part(x, each, None, -2)) / (2.0 * step)
        last = (_part(x, each, -1, None) - _part(x, each, -2, -1)) / step
        slopes.append(concatenate([first, middle, last], each, dtype=x.dtype))
    return slopes[0] if len(slopes) == 1 else tuple(slopes)


@numpy_function
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    own = normalize_axis("trapezoid", axis, y.ndim)
    if x is not None:
        x = as_tracer(x)
        dx = diff(x)[:, *[None] * (y.ndim - 1 - own)] if x.ndim == 1 else diff(x, axis=axis)
    return reductions.sum(dx * (_part(y, own, 1, None) + _part(y, own, None, -1)) / 2.0, axis)
