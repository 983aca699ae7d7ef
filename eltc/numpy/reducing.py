"""Reductions, with `where=` and `initial=`, and those that leave NaN out."""

from __future__ import annotations

import math
from typing import Any

from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.base.errors import ArgumentError, DTypeError
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.numpy.creation import as_element
from eltc.numpy.registry import check, numpy_function, register
from eltc.ops import arithmetic, reductions, shapes, ternary
from eltc.ops.layout import normalize_axes


def as_mask(where: Any) -> Tracer:
    if (mask := as_tracer(where, "where=")).dtype != dtypes.BOOL:
        raise DTypeError(f"where= is {mask.dtype}; accepted: bool")
    return mask


def masked(a: Tracer, where: Any, otherwise: Any) -> Any:
    """`a`, with a value that has no effect in the place of those that are left out."""
    return a if where is True else ternary.where(as_mask(where), a, a.dtype.type(otherwise))


def without_nan(a: Tracer, where: Any = True) -> Any:
    """`where`, less the elements that are NaN."""
    if not dtypes.is_float(a.dtype):
        return where
    return a == a if where is True else (a == a) & as_mask(where)


def _register_total(name: str, combine: Any, identity: int, *, skips_nan: bool) -> None:
    def total(
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        terms = masked(a, without_nan(a, where) if skips_nan else where, identity)
        found = getattr(reductions, name)(terms, axis, dtype, keepdims=keepdims)
        return found if initial is None else combine(as_element(initial, found.dtype), found)

    register(total, "nan" * skips_nan + name, method=not skips_nan, fills_out=True)


for _skips_nan in (False, True):
    _register_total("sum", arithmetic.add, 0, skips_nan=_skips_nan)
    _register_total("prod", arithmetic.multiply, 1, skips_nan=_skips_nan)


def _register_truth(name: str, identity: bool) -> None:
    def truth(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, *, where: Any = True) -> Any:
        return getattr(reductions, name)(masked(a, where, identity), axis, keepdims=keepdims)

    register(truth, name, method=True, fills_out=True)


_register_truth("any", False)
_register_truth("all", True)


def losing_value(dtype: DType, name: str) -> Any:
    """The value that changes no "max", or no "min"."""
    is_min = name.endswith("min")
    if dtypes.is_float(dtype):
        return math.inf if is_min else -math.inf
    return is_min if dtype == dtypes.BOOL else dtypes.integer_range(dtype)[is_min]


def _register_extreme(name: str, combine: Any) -> None:
    reduce, find = getattr(reductions, name), getattr(reductions, f"arg{name}")

    def extreme(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        if initial is None:
            if where is not True:
                raise ArgumentError(f"{name}: it has no identity, so to use a where mask one has to specify 'initial'")
            return reduce(a, axis, keepdims=keepdims)
        first = as_element(initial, a.dtype)
        if any(shape_of(a)[each] == 0 for each in normalize_axes(name, axis if a.ndim else None, a.ndim)):
            return shapes.broadcast_like(first, reductions.any(a, axis, keepdims=keepdims))
        return combine(first, reduce(masked(a, where, losing_value(a.dtype, name)), axis, keepdims=keepdims))

    def extreme_of_numbers(
        a: Any, axis: Any = None, out: Any = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        found = extreme(masked(a, without_nan(a), losing_value(a.dtype, name)), axis, out, keepdims, initial, where)
        if not dtypes.is_float(a.dtype) or initial is not None:
            return found
        return ternary.where(reductions.any(a == a, axis, keepdims=keepdims), found, a.dtype.type("nan"))

    def place(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        return find(a, axis, keepdims=keepdims)

    def place_among_numbers(a: Any, axis: Any = None, out: Any = None, *, keepdims: bool = False) -> Any:
        if dtypes.is_float(a.dtype):
            check(
                reductions.all(reductions.any(a == a, axis)), ArgumentError, f"nanarg{name}: All-NaN slice encountered"
            )
        return find(masked(a, without_nan(a), losing_value(a.dtype, name)), axis, keepdims=keepdims)

    register(extreme, name, f"a{name}", method=True, fills_out=True)
    register(extreme_of_numbers, f"nan{name}", fills_out=True)
    register(place, f"arg{name}", method=True, fills_out=True)
    register(place_among_numbers, f"nanarg{name}", fills_out=True)


_register_extreme("max", arithmetic.maximum)
_register_extreme("min", arithmetic.minimum)


def ptp(a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    return reductions.max(a, axis, keepdims=keepdims) - reductions.min(a, axis, keepdims=keepdims)


register(ptp, "ptp", fills_out=True)


@numpy_function
def count_nonzero(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return reductions.sum(a if a.dtype == dtypes.BOOL else a != 0, axis, keepdims=keepdims)
