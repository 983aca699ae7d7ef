"""The two steps of a filter along one axis: taking a window for each result, and adding its elements in turn."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import symbolic
from eltc.base.dtypes import Array
from eltc.base.inequalities import clamped, is_nonnegative
from eltc.base.symbolic import Shape, Size
from eltc.graph.geometry import REDUCED, Attrs, Geometry, Index, ShapeChecker, Sources, replaced
from eltc.graph.op import Traits
from eltc.graph.tracing import apply
from eltc.ops import layout, summation
from eltc.ops.define import operation
from eltc.ops.rules import UNCHANGED


def _first_place(number: Any, starts: Sequence[Any]) -> Any:
    step, offset, divisor = starts
    return (number * step + offset) // divisor


def is_evenly_spaced(length: Size, count: Size, taps: Size, starts: Sequence[Size]) -> bool:
    """Whether the windows are known to lie inside the axis, at equal distances."""
    step, _, divisor = starts
    room = _first_place(0, starts), length - _first_place(count - 1, starts) - taps
    return isinstance(step, int) and isinstance(divisor, int) and not step % divisor and all(map(is_nonnegative, room))


class _Windows(Geometry):
    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] + 1

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        axis, count = attrs["axis"], attrs["count"]
        check.at_most(symbolic.minimum(count, 1), shapes[0][axis], "an empty axis has no elements to take")
        return *replaced(shapes[0], axis, count), attrs["taps"]

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        axis = attrs["axis"]
        place = _first_place(index[axis], attrs["starts"]) + index[-1]
        return Sources([(0, replaced(index[:-1], axis, clamped(place, shapes[0][axis])))])


def _windows(x: Array, axis: int, count: int, taps: int, starts: Sequence[int]) -> Any:
    places = _first_place(np.arange(count)[:, None], starts) + np.arange(taps)
    return np.moveaxis(np.take(x, places, axis, mode="clip"), axis + 1, -1)


@operation(
    layout.FAMILY,
    UNCHANGED,
    reference=_windows,
    geometry=_Windows(),
    traits=Traits(public=False, only_moves=True, result_order="C"),
)
def filter_windows(x: Any, axis: int, count: Size, taps: Size, starts: Sequence[Size]) -> Any:
    """`count` windows along an axis, whose `taps` elements are a new last axis. Past its ends, x repeats them.

    `starts` is (step, offset, divisor): window i starts at (i * step + offset) // divisor.
    """
    return apply("filter_windows", x, axis=axis, count=count, taps=taps, starts=tuple(starts))


class _SummingInTurn(Geometry):
    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] - 1

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        return shapes[0][:-1]

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        return Sources([(0, (*index, REDUCED))])


def _summed(x: Array) -> Any:
    return functools.reduce(np.add, np.moveaxis(x, -1, 0), np.zeros(x.shape[:-1], x.dtype))


@operation(
    summation.FAMILY, UNCHANGED, reference=_summed, geometry=_SummingInTurn(), traits=Traits(public=False, reduces=True)
)
def sum_in_turn(x: Any) -> Any:
    """The sum along the last axis, from its first element to its last."""
    return apply("sum_in_turn", x)
