"""Ops for lengths that an export learns only in each call: a check of them, and an extreme of no elements."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import Array
from eltc.base.errors import ShapeError
from eltc.base.inequalities import greatest, is_nonnegative
from eltc.base.symbolic import Shape, Size
from eltc.graph import tracing
from eltc.graph.geometry import Attrs, Geometry, Index, ShapeChecker, Sources
from eltc.graph.op import OPS, Traits
from eltc.graph.tracing import Tracer, apply, shape_of
from eltc.ops import layout, reductions, summation
from eltc.ops.define import operation
from eltc.ops.indexing import index
from eltc.ops.rules import UNCHANGED
from eltc.ops.shapes import count
from eltc.ops.ternary import where

_REDUCE = OPS[summation.reduce.__name__]


class _Checking(Geometry):
    names_sizes = True

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        check.zero(attrs["zero"], attrs["problem"])
        return shapes[0]


@operation(
    layout.FAMILY,
    UNCHANGED,
    reference=lambda x, zero, problem: x,
    geometry=_Checking(),
    traits=Traits(public=False, only_moves=True),
)
def require_zero(x: Any, zero: Size, problem: str) -> Any:
    """x, unchanged. Unless the size `zero` is 0, a ShapeError names the problem: at once, or in each call."""
    if isinstance(zero, symbolic.Expr):
        return apply("require_zero", x, zero=zero, problem=problem)
    if zero:
        raise ShapeError(f"{tracing.state.label}: {problem}")
    return x


def require_at_most(x: Any, size: Size, limit: Size, problem: str) -> Any:
    """x, with the condition that `size <= limit`, as in `require_zero`."""
    return require_zero(x, greatest(size - limit, 0), problem)


class _ReducingAnyLength(Geometry):
    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return _REDUCE.geometry.ndim(ndims, attrs)

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        return _REDUCE.geometry.shape(shapes, {**attrs, "combine": "add"}, check)  # a sum takes no elements too

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return _REDUCE.geometry.sources(index, shapes, attrs)


def _reduced(x: Array, combine: str, axes: Sequence[int]) -> Any:
    assert _REDUCE.reference is not None
    return _REDUCE.reference(x, combine, axes) if x.size else x.sum(tuple(axes))


@operation(summation.FAMILY, UNCHANGED, reference=_reduced, geometry=_ReducingAnyLength(), traits=_REDUCE.traits)
def reduce_any_length(x: Any, combine: str, axes: Sequence[int]) -> Any:
    """Reduces as `reduce` does, but the maximum or minimum of no elements is some value, and not an error."""
    return apply("reduce_any_length", x, combine=combine, axes=tuple(axes))


def may_be_empty(x: Tracer, axes: Sequence[int]) -> bool:
    return not all(is_nonnegative(shape_of(x)[axis] - 1) for axis in axes)


def extreme(x: Tracer, combine: str, axes: Sequence[int], keepdims: bool) -> Any:
    """The "maximum" or the "minimum". That of no elements is the type's least value, or its greatest."""
    if not may_be_empty(x, axes):
        return (reductions.max if combine == "maximum" else reductions.min)(x, tuple(axes), keepdims=keepdims)
    ends = dtypes.integer_range(x.dtype) if dtypes.is_integer(x.dtype) else (-np.inf, np.inf)
    of_none = np.array(((False, True) if x.dtype == dtypes.BOOL else ends)[combine == "minimum"], x.dtype)
    if any(shape_of(x)[axis] == 0 for axis in axes):
        return np.full_like(reductions.any(x, tuple(axes), keepdims=keepdims), of_none, x.dtype)
    working = dtypes.U8 if x.dtype == dtypes.BOOL else dtypes.F32 if x.dtype in dtypes.HALVES else x.dtype
    found = x.astype(working, copy=False)
    for _, run in itertools.groupby(enumerate(sorted(axes, reverse=True)), sum):  # of neighbouring axes
        found = reduce_any_length(found, combine, sorted(axis for _, axis in run))
    found = where(count(x, axes, dtypes.F32) == 0, of_none, found.astype(x.dtype, copy=False))
    return index(found, tuple(None if axis in axes else slice(None) for axis in range(x.ndim))) if keepdims else found
