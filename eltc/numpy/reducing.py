"""Reductions."""

from __future__ import annotations

import math
from typing import Any

from eltc.base import dtypes
from eltc.base.errors import TraceError
from eltc.numpy.registry import numpy_function, register
from eltc.ops import reductions, ternary, unary

for _name in ("sum", "prod", "mean", "any", "all", "argmax", "argmin"):
    register(getattr(reductions, _name), _name, method=True)
register(reductions.max, "max", "amax", method=True)
register(reductions.min, "min", "amin", method=True)


def _spread(function: Any) -> Any:
    def statistic(
        a: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False, correction: Any = None
    ) -> Any:
        return function(a, axis, dtype, ddof=ddof if correction is None else correction, keepdims=keepdims)

    return statistic


register(_spread(reductions.var), "var", method=True)
register(_spread(reductions.std), "std", method=True)
register(lambda a, axis=None, *, keepdims=False: a.max(axis, keepdims=keepdims) - a.min(axis, keepdims=keepdims), "ptp")
register(lambda a, axis=None, *, keepdims=False: (a != 0).sum(axis, keepdims=keepdims), "count_nonzero")


@numpy_function
def nansum(a: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return reductions.sum(ternary.where(a == a, a, a.dtype.type(0)), axis, dtype, keepdims=keepdims)


@numpy_function
def nanmean(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    total = nansum(a, axis, keepdims=keepdims)
    return total / reductions.sum(a == a, axis, keepdims=keepdims).astype(total.dtype)


def _ignoring_nan(reduce: Any, losing: float) -> Any:
    def extreme(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if not dtypes.is_float(a.dtype):
            return reduce(a, axis, keepdims=keepdims)
        found = reduce(ternary.where(a == a, a, a.dtype.type(losing)), axis, keepdims=keepdims)
        return ternary.where(reductions.any(a == a, axis, keepdims=keepdims), found, a.dtype.type("nan"))

    return extreme


register(_ignoring_nan(reductions.max, -math.inf), "nanmax")
register(_ignoring_nan(reductions.min, math.inf), "nanmin")


def _norm(x: Any, ord: Any = None, axis: int | None = None, keepdims: bool = False) -> Any:
    if ord not in (None, 1, 2, math.inf) or (ord is not None and not isinstance(axis, int) and x.ndim > 1):
        raise TraceError("np.linalg.norm: inside a kernel it is a vector's, with ord 1, 2 or inf; give it one axis")
    x = x if dtypes.is_float(x.dtype) else x.astype(dtypes.F64)
    if ord in (None, 2):
        return unary.sqrt(reductions.sum(x * x, axis, keepdims=keepdims))
    return (reductions.sum if ord == 1 else reductions.max)(abs(x), axis, keepdims=keepdims)


register(_norm, "linalg.norm")
