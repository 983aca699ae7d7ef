"""xarray's reductions, which skip NaN unless they are told not to."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any

from eltc.base import dtypes
from eltc.base.errors import TraceError
from eltc.graph.tracing import FUNCTIONS, Tracer, labelled
from eltc.ops import reductions
from eltc.ops.ternary import where
from eltc.ops.unary import sqrt


def reduce(name: str, x: Tracer, axis: Any, *, skipna: bool | None = None, **options: Any) -> Any:
    function = REDUCTIONS[name]
    accepted = [*inspect.signature(function).parameters][3:]
    if unknown := sorted({*options} - {*accepted}):
        raise TraceError(f".{name}: {unknown[0]}= does not work inside a kernel; it takes {['dim', *accepted]}")
    with labelled(name):
        # Where nothing is skipped, every value counts.
        return function(x, x == x if skipna is not False and dtypes.is_float(x.dtype) else None, axis, **options)


def _filled(x: Any, counts: Any, value: float) -> Any:
    return x if counts is None else where(counts, x, x.dtype.type(value))


def _count(x: Any, counts: Any, axis: Any, keepdims: bool = False) -> Any:
    return reductions.sum(x == x, axis, keepdims=keepdims)


def _total(combine: Callable[..., Any], identity: int) -> Callable[..., Any]:
    def total(x: Any, counts: Any, axis: Any, keepdims: bool = False, min_count: Any = None, dtype: Any = None) -> Any:
        result = combine(_filled(x, counts, identity), axis, dtype, keepdims=keepdims)
        if min_count is None or counts is None:
            return result
        return _filled(result, _count(x, counts, axis, keepdims) >= min_count, float("nan"))

    return total


def _widened(x: Any) -> Any:
    return x.astype(dtypes.F32) if x.dtype in dtypes.HALVES else x


def _mean(x: Any, counts: Any, axis: Any, keepdims: bool = False) -> Any:
    if counts is None:
        return reductions.mean(x, axis, keepdims=keepdims)
    return FUNCTIONS["nanmean"](_widened(x), axis, keepdims=keepdims).astype(x.dtype)


def _variance(x: Any, counts: Any, axis: Any, keepdims: bool = False, ddof: Any = 0) -> Any:
    if counts is None:
        return reductions.var(x, axis, ddof=ddof, keepdims=keepdims)
    wide = _widened(x)
    deviation = _filled(wide - _mean(wide, counts, axis, keepdims=True), counts, 0)
    divisor = (_count(x, counts, axis, keepdims) - ddof).astype(wide.dtype)
    variance = reductions.sum(deviation * deviation, axis, keepdims=keepdims) / divisor
    return _filled(variance, divisor > 0, float("nan")).astype(x.dtype)


def _deviation(x: Any, counts: Any, axis: Any, keepdims: bool = False, ddof: Any = 0) -> Any:
    result = sqrt(_variance(_widened(x), counts, axis, keepdims, ddof))
    return result.astype(x.dtype) if x.dtype in dtypes.HALVES else result


def _by_numpy(name: str, *, has_nan_form: bool = False, losing: float | None = None) -> Callable[..., Any]:
    def function(x: Any, counts: Any, axis: Any, keepdims: bool = False) -> Any:
        chosen = FUNCTIONS[f"nan{name}" if has_nan_form and counts is not None else name]
        return chosen(x if losing is None else _filled(x, counts, losing), axis, keepdims=keepdims)

    return function


# Each takes the values, a mask of those that count or None for all, and the axes.
REDUCTIONS: dict[str, Callable[..., Any]] = {
    "count": _count,
    "sum": _total(reductions.sum, 0),
    "prod": _total(reductions.prod, 1),
    "mean": _mean,
    "var": _variance,
    "std": _deviation,
    "max": _by_numpy("max", has_nan_form=True),
    "min": _by_numpy("min", has_nan_form=True),
    "argmax": _by_numpy("argmax", losing=-float("inf")),
    "argmin": _by_numpy("argmin", losing=float("inf")),
    "any": _by_numpy("any"),
    "all": _by_numpy("all"),
}
