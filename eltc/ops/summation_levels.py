"""Ops that only the plan writes: the levels that a reduction is computed in, in the order that `summation` states."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eltc.base import symbolic
from eltc.base.symbolic import Shape
from eltc.graph.geometry import Attrs, Choice, Geometry, Index, Join, ShapeChecker
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import apply
from eltc.ops.define import operation
from eltc.ops.formulas import FAMILY
from eltc.ops.rules import strong
from eltc.ops.summation import LANES, STEPS

PART = STEPS * STEPS * LANES  # of a row that threads share: one group of the order's second level
_AS_THE_FIRST = Rule((), lambda types, attrs: Typing((strong(types[0]),) * len(types), strong(types[0])))


class _Window(Join):
    """The axis becomes two: groups, and lanes. The steps of a group are a new last axis."""

    may_choose_from_nothing = False  # an empty axis has no steps
    has_regions = False

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] + 2

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        shape, axis, lanes = shapes[0], attrs["axis"], attrs["lanes"]
        groups = 1 if attrs["is_last"] else symbolic.maximum(symbolic.ceildiv(shape[axis], STEPS * lanes), 1)
        steps = symbolic.minimum(symbolic.ceildiv(shape[axis], lanes), STEPS)
        return *shape[:axis], groups, lanes, *shape[axis + 1 :], steps

    def choices(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> list[Choice]:
        axis, lanes = attrs["axis"], attrs["lanes"]
        start = (index[axis] * STEPS + index[-1]) * lanes
        place = symbolic.minimum(start, shapes[0][axis] - lanes) + index[axis + 1]
        return [Choice([place - start], 0, (*index[:axis], place, *index[axis + 2 : -1])), Choice((), 1, ())]


@operation(FAMILY, _AS_THE_FIRST, geometry=_Window(), traits=Traits(public=False))
def window(x: Any, identity: Any, axis: int, lanes: int, is_last: bool) -> Any:
    """The elements that one level combines in turn. With `is_last`, there is one group."""
    return apply("window", x, identity, axis=axis, lanes=lanes, is_last=is_last)


class _Accumulating(Geometry):
    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] - (not attrs["part"])

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        *kept, length = shapes[0]
        return (*kept, symbolic.ceildiv(length, attrs["part"])) if attrs["part"] else tuple(kept)


@operation(FAMILY, _AS_THE_FIRST, geometry=_Accumulating(), traits=Traits(public=False, reduces=True))
def accumulate(x: Any, combine: str, lanes: int = 0, part: int = 0) -> Any:
    """One loop over the last axis, with `lanes` as in `Reduction`. With `part`, each so many elements give a result."""
    return apply("accumulate", x, combine=combine, lanes=lanes, part=part)
