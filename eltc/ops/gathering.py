"""Reading a table at indexes that are themselves values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, limits, symbolic
from eltc.base.dtypes import F64, I32, U8, Array
from eltc.base.errors import DTypeError, ShapeError
from eltc.base.symbolic import Shape
from eltc.graph.geometry import TAKEN, Attrs, Geometry, Index, ShapeChecker, Sources, broadcast_index, replaced
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import Tracer, apply, as_tracer, shape_of
from eltc.ops.define import operation
from eltc.ops.indexing import index
from eltc.ops.layout import FAMILY
from eltc.ops.rules import promote, strong
from eltc.ops.shapes import count
from eltc.ops.ternary import clip, where

_MAX_COMPARED = 16  # entries of a sorted table that are all compared; a longer one is searched by halves


class _Gathering(Geometry):
    """The operands are the indexes, and the table. With `aligned`, their other axes broadcast against each other."""

    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] if attrs["aligned"] else sum(ndims) - 1

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        (indexes, table), axis = shapes, attrs["axis"]
        if attrs["aligned"]:
            result = super().shape([indexes, replaced(table, axis, 1)], attrs, check)
        else:
            result = (*table[:axis], *indexes, *table[axis + 1 :])
        taken = symbolic.minimum(symbolic.product(result), 1)
        check.at_most(taken, table[axis], "cannot do a non-empty take from an empty axis")
        check.at_most(table[axis], limits.MAX_POSITION, f"the limit is {limits.MAX_POSITION} entries")
        return result

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        (indexes, table), axis = shapes, attrs["axis"]
        if attrs["aligned"]:
            entry = replaced(broadcast_index(index, table), axis, TAKEN)
            return Sources([(0, broadcast_index(index, indexes)), (1, entry)])
        end = axis + len(indexes)
        return Sources([(0, index[axis:end]), (1, (*index[:axis], TAKEN, *index[end:]))])


def _gathered(indexes: Array, table: Array, axis: int, aligned: bool) -> Any:
    return np.take_along_axis(table, indexes, axis) if aligned else np.take(table, indexes, axis)


@operation(
    FAMILY,
    Rule(dtypes.ALL, lambda types, attrs: Typing(tuple(map(strong, types)), strong(types[1]))),
    reference=_gathered,
    geometry=_Gathering(),
    traits=Traits(public=False, result_order="C"),
)
def gather(indexes: Any, table: Any, axis: int, aligned: bool) -> Any:
    """Reads as np.take does, or with `aligned` as np.take_along_axis, at indexes that `in_range` gave."""
    return apply("gather", indexes, table, axis=axis, aligned=aligned)


def in_range(indexes: Any, table: Tracer, axis: int, mode: str = "raise") -> Tracer:
    """A negative index counts from the end, unless `mode` is "clip", and one out of range is clamped or wrapped."""
    i, length = as_tracer(indexes, "an index"), shape_of(table)[axis]
    if not dtypes.is_integer(i.dtype) and i.dtype != dtypes.BOOL:
        raise DTypeError(f"arrays used as indices must be of integer type, not {i.dtype}")
    if (known := i.node.constant) is not None and isinstance(length, int) and mode == "raise":
        for extreme in (np.min(known), np.max(known)) if np.size(known) else ():
            if not -length <= int(extreme) < length:
                raise ShapeError(f"index {extreme} is out of bounds for axis {axis} with size {length}")
    low, high = (0, 1) if i.dtype == dtypes.BOOL else dtypes.integer_range(i.dtype)
    result = U8 if isinstance(length, int) and length <= 256 else I32
    if low == 0 and isinstance(length, int) and high < length:
        return i.astype(result)
    if i.dtype == dtypes.U64 or i.dtype == dtypes.U32:
        i = i % length if mode == "wrap" and isinstance(length, int) else clip(i, None, limits.MAX_POSITION)
    i = i.astype(dtypes.I64 if i.dtype == dtypes.I64 else I32)
    end = length if length in (16, 256) else count(table, [axis], i.dtype)  # those two are held in registers
    if mode == "wrap":
        i = i % end
    elif low < 0 and mode != "clip":
        i = where(i < 0, i + end, i)
    return clip(clip(i, None, end - 1), 0, None).astype(result)  # type: ignore[no-any-return]


def take(table: Any, indexes: Any, axis: int, mode: str = "raise") -> Tracer:
    table = as_tracer(table, "a table")
    return apply("gather", in_range(indexes, table, axis, mode), table, axis=axis, aligned=False)


def _sorts_before(a: Any, b: Any) -> Any:
    return (a < b) | ((b != b) & (a == a)) if dtypes.is_float(a.dtype) else a < b


def searchsorted(table: Tracer, x: Tracer, *, right: bool) -> Tracer:
    """The place of each x in a sorted table, in int32."""
    common = promote([table.dtype, x.dtype], {})
    table, x, length = table.astype(common), x.astype(common), len(table)

    def is_passed(entry: Tracer) -> Any:
        return ~_sorts_before(x, entry) if right else _sorts_before(entry, x)

    found: Tracer = where(x == x, 0, 0).astype(I32) if not length else as_tracer(np.int32(0))
    if length <= _MAX_COMPARED:
        return sum((is_passed(index(table, i)).astype(I32) for i in range(length)), found)
    for bit in reversed(range(length.bit_length())):
        further = found + (1 << bit)
        found = where((further <= length) & is_passed(take(table, further - 1, 0, "clip")), further, found)
    return found


def interp(x: Tracer, places: Tracer, values: Tracer, left: Any, right: Any) -> Any:
    """Interpolates linearly, with the roundings and the special cases of np.interp."""
    x, places, values = (each.astype(F64) for each in (x, places, values))
    if len(places) != len(values) or not len(places):
        raise ShapeError("interp: fp and xp are not of the same length, or are empty")
    segment = searchsorted(places, x, right=True) - 1
    (x0, y0), (x1, y1) = ([take(each, i, 0, "clip") for each in (places, values)] for i in (segment, segment + 1))
    slope = (y1 - y0) / (x1 - x0)
    y, from_the_right = slope * (x - x0) + y0, slope * (x - x1) + y1
    y = where(y == y, y, where((from_the_right != from_the_right) & (y0 == y1), y0, from_the_right))
    y = where((x == x0) | (segment == len(places) - 1), y0, y)
    y = where(x > index(places, -1), y0 if right is None else right, y)
    y = where(segment < 0, y0 if left is None else left, y)
    return where(x == x, y, x) if len(places) > 1 else where(x == x, y, y0)
