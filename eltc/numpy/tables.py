"""Functions that read a table."""

from __future__ import annotations

from typing import Any

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, ShapeError
from eltc.graph.tracing import Tracer, as_tracer
from eltc.numpy.registry import filling_out, function_and_method, numpy_function
from eltc.ops import gathering
from eltc.ops.layout import normalize_axis


def _table(name: str, a: Any, axis: int | None) -> tuple[Tracer, int]:
    table = as_tracer(a, name)
    table = table.ravel() if axis is None and table.ndim != 1 else table
    return table, normalize_axis(name, axis or 0, table.ndim)


@filling_out(method=True)
def take(a: Any, indices: Any, axis: int | None = None, out: Any = None, mode: str = "raise") -> Any:
    if mode not in ("raise", "clip", "wrap"):
        raise ArgumentError(f'take: mode is {mode!r}; accepted: "raise", "clip", "wrap"')
    table, axis = _table("take", a, axis)
    return gathering.take(table, indices, axis, mode)


@numpy_function
def take_along_axis(arr: Any, indices: Any, axis: int | None = -1) -> Any:
    table, axis = _table("take_along_axis", arr, axis)
    if as_tracer(indices).ndim != table.ndim:
        raise ShapeError("take_along_axis: `indices` and `arr` must have the same number of dimensions")
    return gathering.gather(gathering.in_range(indices, table, axis), table, axis, aligned=True)


def _row(name: str, a: Any) -> Tracer:
    if (table := as_tracer(a, name)).ndim != 1:
        raise ShapeError(f"{name}: the table has {table.ndim} axes; accepted: one")
    return table


@function_and_method
def searchsorted(a: Any, v: Any, side: str = "left") -> Any:
    if side not in ("left", "right"):
        raise ArgumentError(f'searchsorted: side is {side!r}; accepted: "left", "right"')
    return gathering.searchsorted(_row("searchsorted", a), as_tracer(v), right=side == "right").astype(dtypes.I64)


@numpy_function
def interp(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    return gathering.interp(as_tracer(x), _row("interp", xp), _row("interp", fp), left, right)
