"""Means, spreads and norms."""

from __future__ import annotations

import math
from typing import Any

from eltc.base import dtypes
from eltc.base.dtypes import F32, F64, DType
from eltc.base.errors import ArgumentError, ShapeError, TraceError
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.reducing import as_mask, masked, without_nan
from eltc.numpy.registry import check, filling_out, numpy_function, register
from eltc.ops import reductions, shapes, ternary, unary
from eltc.ops.layout import normalize_axes, transpose
from eltc.ops.rules import promote


def _types(a: Tracer, dtype: Any) -> tuple[DType, DType]:
    """That of the result, and the one to compute it in."""
    result = dtypes.canonical((a.dtype if dtypes.is_float(a.dtype) else F64) if dtype is None else dtype)
    return result, F32 if result in dtypes.HALVES else result


def _count(a: Tracer, axis: Any, where: Any, keepdims: bool) -> Any:
    """Counts the elements that are not left out, in a float64, which holds any count."""
    return reductions.sum(shapes.broadcast_like(as_mask(where), a), axis, keepdims=keepdims).astype(F64)


def _divided(total: Tracer, count: Any) -> Any:
    """NumPy divides in float64. Rounding that to float32 gives the float32 quotient, if the count fits."""
    return (total / (count.astype(F32) if total.dtype in (F32, *dtypes.HALVES) else count)).astype(total.dtype)


@filling_out(method=True)
def mean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    if where is True:
        return reductions.mean(a, axis, dtype, keepdims=keepdims)
    result, working = _types(a, dtype)
    total = reductions.sum(masked(a, where, 0), axis, working, keepdims=keepdims)
    return _divided(total, _count(a, axis, where, keepdims)).astype(result)


@filling_out()
def nanmean(
    a: Any, axis: Any = None, dtype: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    return mean(a, axis, dtype, out, keepdims, where=without_nan(a, where))


def _variance(a: Tracer, axis: Any, dtype: Any, ddof: Any, keepdims: bool, where: Any, centre: Any, nan: bool) -> Any:
    """The variance, in the type to compute in. With `nan`, too few elements give NaN, and otherwise a division by 0."""
    _, working = _types(a, dtype)
    a = a.astype(F32) if a.dtype in dtypes.HALVES else a
    deviation = a - (mean(a, axis, working, keepdims=True, where=where) if centre is None else centre)
    deviation = deviation.astype(a.dtype) if nan else deviation
    total = reductions.sum(masked(deviation * deviation, where, 0), axis, working, keepdims=keepdims)
    freedom = _count(a, axis, where, keepdims) - ddof
    found = _divided(total, ternary.clip(freedom, 0, None))
    return ternary.where(freedom > 0, found, math.nan) if nan else found


def _register_spread(name: str, *, skips_nan: bool) -> None:
    def spread(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: Any = 0,
        keepdims: bool = False,
        *,
        where: Any = True,
        mean: Any = None,
        correction: Any = None,
    ) -> Any:
        ddof, nan = ddof if correction is None else correction, skips_nan and dtypes.is_float(a.dtype)
        if where is True and mean is None and not nan and dtypes.is_float(_types(a, dtype)[0]):
            return getattr(reductions, name)(a, axis, dtype, ddof=ddof, keepdims=keepdims)
        found = _variance(a, axis, dtype, ddof, keepdims, without_nan(a, where) if nan else where, mean, nan)
        if mean is not None and dtype is None and dtypes.is_float(a.dtype) and not nan:
            dtype = promote([a.dtype, as_tracer(mean).node.operand_type], {})
        return (unary.sqrt(found) if name == "std" else found).astype(_types(a, dtype)[0])

    register(spread, "nan" * skips_nan + name, method=not skips_nan, fills_out=True)


for _name in ("var", "std"):
    _register_spread(_name, skips_nan=False)
    _register_spread(_name, skips_nan=True)


@numpy_function
def average(a: Any, axis: Any = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    axes = normalize_axes("average", axis, a.ndim)
    if weights is None:
        found = reductions.mean(a, axes, keepdims=keepdims)
        total = shapes.count(a, axes, F64).astype(found.dtype)
    else:
        weights = _along(as_tracer(weights), a, None if axis is None else axes)
        dtype = promote([a.dtype, weights.dtype, *[F64] * (not dtypes.is_float(a.dtype))], {})
        total = reductions.sum(weights, axes, dtype, keepdims=keepdims)
        check(reductions.all(total != 0), ZeroDivisionError, "Weights sum to zero, can't be normalized")
        found = reductions.sum(a.astype(dtype) * weights.astype(dtype), axes, keepdims=keepdims) / total
    return (found, shapes.broadcast_like(total, found)) if returned else found


def _along(weights: Tracer, a: Tracer, axes: tuple[int, ...] | None) -> Any:
    if weights.shape == a.shape:
        return weights
    if axes is None or weights.shape != tuple(a.shape[axis] for axis in axes):
        raise ShapeError(f"average: weights of shape {weights.shape} do not fit axes {axes} of shape {a.shape}")
    in_order = transpose(weights, sorted(range(len(axes)), key=axes.__getitem__))
    return in_order[tuple(slice(None) if axis in axes else None for axis in range(a.ndim))]


def vector_norm(x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if isinstance(ord, str):
        raise ArgumentError(f"norm: Invalid norm order {ord!r} for vectors")
    x = x if dtypes.is_float(x.dtype) else x.astype(F64)
    if ord in (math.inf, -math.inf):
        return (reductions.max if ord > 0 else reductions.min)(abs(x), axis, keepdims=keepdims)
    terms = x * x if ord == 2 else abs(x) if ord == 1 else (x != 0).astype(x.dtype) if ord == 0 else abs(x) ** ord
    total = reductions.sum(terms, axis, keepdims=keepdims)
    return unary.sqrt(total) if ord == 2 else total if ord in (0, 1) else total ** (1 / x.dtype.type(ord))


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    count = len(normalize_axes("norm", axis, x.ndim))
    if count != 1 and ord is not None and (ord, count) != ("fro", 2):
        raise TraceError(f"np.linalg.norm: the matrix norm of order {ord!r} does not work inside a kernel; 'fro' does")
    return vector_norm(x, axis=axis, keepdims=keepdims, ord=2 if ord is None or count != 1 else ord)


register(_norm, "linalg.norm")
register(vector_norm, "linalg.vector_norm")
