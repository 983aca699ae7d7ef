"""Ops that put arrays side by side."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import OperandType
from eltc.base.errors import ShapeError
from eltc.base.symbolic import Shape
from eltc.graph.geometry import Attrs, Choice, Index, Join, ShapeChecker, replaced
from eltc.graph.op import Rule, Traits, Typing
from eltc.graph.tracing import apply, as_tracer
from eltc.ops.define import operation
from eltc.ops.layout import FAMILY, normalize_axis
from eltc.ops.rules import promote, strong


class _Concatenation(Join):
    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        result, axis = shapes[0], attrs["axis"]
        problem = "all the input array dimensions except for the concatenation axis must match exactly"
        for shape in shapes[1:]:
            sizes = enumerate(zip(result, shape))
            result = tuple(a + b if each == axis else check.same(a, b, problem) for each, (a, b) in sizes)
        return result

    def choices(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> list[Choice]:
        axis = attrs["axis"]
        edges = itertools.pairwise(itertools.accumulate((shape[axis] for shape in shapes), initial=0))
        low, high = symbolic.bounds(index[axis])  # of many parts, few are near enough to need a test
        parts: list[Choice] = []
        for operand, (start, end) in enumerate(edges):
            if (end != start and not symbolic.is_at_most(end, low)) or operand == len(shapes) - 1:
                parts.append(Choice([end - 1 - index[axis]], operand, replaced(index, axis, index[axis] - start)))
                if symbolic.bounds(end)[0] > high:
                    break
        return [*parts[:-1], parts[-1]._replace(tests=())]


def _rule(types: Sequence[OperandType], attrs: Attrs) -> Typing:
    dtype = strong(types[0]) if len(set(types)) == 1 else promote([*map(strong, types)], {})
    return Typing((dtype,) * len(types), dtype)


@operation(
    FAMILY,
    Rule(dtypes.ALL, _rule),
    lower=lambda part: part,
    reference=lambda *parts, axis: np.concatenate(parts, axis),
    geometry=_Concatenation(),
    traits=Traits(public=False, result_order="C"),
)
def concatenate(*parts: Any, axis: int) -> Any:
    """Joins arrays along an axis, as np.concatenate does."""
    ranks = {as_tracer(part).ndim for part in parts}
    if len(ranks) != 1 or 0 in ranks:
        problems = {0: "need at least one array to concatenate", 1: "zero-dimensional arrays cannot be concatenated"}
        problem = problems.get(len(ranks), "all the input arrays must have same number of dimensions")
        raise ShapeError(f"concatenate: {problem}")
    return apply("concatenate", *parts, axis=normalize_axis("concatenate", axis, ranks.pop()))
