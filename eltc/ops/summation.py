"""The primitive reduction, and the one order in which it combines floats on every target.

Elements are dealt out to 32 lanes. A chunk is 16 such rows: each lane adds its own in turn, and then the upper half of
the lanes is added to the lower half until one is left. A last row that is short fills the last lanes. The chunks' sums
are added in turn in groups of 16, and so are those of the groups, until one is left.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, limits, symbolic
from eltc.base.dtypes import Array, DType
from eltc.base.symbolic import Shape
from eltc.graph.geometry import REDUCED, Attrs, Geometry, Index, ShapeChecker, Sources
from eltc.graph.op import Traits
from eltc.graph.tracing import apply
from eltc.ops.define import operation
from eltc.ops.rules import UNCHANGED

FAMILY = "reduction"
LANES, STEPS = 32, 16


def identity_of(combine: str, dtype: DType) -> Array:
    """The value that changes nothing under the combining op of this name."""
    if combine in ("maximum", "minimum"):
        ends = (-math.inf, math.inf) if dtypes.is_float(dtype) else dtypes.integer_range(dtype)
        return np.array(ends[combine == "minimum"], dtype)
    return np.array(combine in ("multiply", "bitwise_and"), dtype)  # the bitwise ones get only 0 and 1


def is_ordered(combine: str, dtype: DType) -> bool:
    return combine in ("add", "multiply") and dtypes.is_float(dtype)


def _in_order(ufunc: np.ufunc, rows: Array) -> Any:
    """Reduces the last axis."""
    identity = identity_of(ufunc.__name__, rows.dtype)

    def padded(x: Array, before: int, after: int) -> Array:
        return np.pad(x, [(0, 0)] * (x.ndim - 1) + [(before, after)], constant_values=identity)

    def in_turn(x: Array, lanes: int) -> Array:
        groups = max(-(-x.shape[-1] // (STEPS * lanes)), 1)
        steps = STEPS if groups > 1 else x.shape[-1] // lanes
        x = padded(x, 0, groups * steps * lanes - x.shape[-1]).reshape(*x.shape[:-1], groups, steps, lanes)
        return functools.reduce(ufunc, np.moveaxis(x, -2, 0), np.full((*x.shape[:-2], lanes), identity))

    whole, short = np.split(rows, [rows.shape[-1] // LANES * LANES], -1)
    lanes = in_turn(np.concatenate([whole, padded(short, -short.shape[-1] % LANES, 0)], -1), LANES)
    while lanes.shape[-1] > 1:
        lanes = ufunc(*np.split(lanes, 2, -1))
    while lanes.shape[-2] > 1:
        lanes = in_turn(lanes[..., 0], 1)
    return lanes[..., 0, 0]


def _reduced(x: Array, combine: str, axes: Sequence[int]) -> Any:
    ufunc, first, end = getattr(np, combine), axes[0], axes[-1] + 1
    if is_ordered(combine, x.dtype):
        flat = x.reshape(*x.shape[:first], math.prod(x.shape[first:end]), *x.shape[end:])
        return _in_order(ufunc, np.moveaxis(flat, first, -1))
    if combine not in ("maximum", "minimum"):
        return ufunc.reduce(x, tuple(axes), x.dtype, initial=identity_of(combine, x.dtype))
    result = ufunc.reduce(x, tuple(axes))
    if dtypes.is_float(x.dtype):  # -0.0 is less than 0.0
        wanted = np.signbit(x) == (combine == "minimum")
        zero = x.dtype.type(-0.0 if combine == "minimum" else 0.0)
        return np.where((result == 0) & (wanted & (x == 0)).any(tuple(axes)), zero, result)
    return result


class _Reducing(Geometry):
    names_sizes = True

    def ndim(self, ndims: Sequence[int], attrs: Attrs) -> int:
        return ndims[0] - len(attrs["axes"])

    def shape(self, shapes: Sequence[Shape], attrs: Attrs, check: ShapeChecker) -> Shape:
        (shape,), first, end = shapes, attrs["axes"][0], attrs["axes"][-1] + 1
        length, combine = symbolic.product(shape[first:end]), attrs["combine"]
        if combine in ("maximum", "minimum"):
            check.at_most(1, length, f"zero-size array to reduction operation {combine} which has no identity")
        check.at_most(length, limits.MAX_REDUCED_LENGTH, f"the limit is {limits.MAX_REDUCED_LENGTH} elements")
        return *shape[:first], *shape[end:]

    def sources(self, index: Index, shapes: Sequence[Shape], attrs: Attrs) -> Sources:
        first = attrs["axes"][0]
        return Sources([(0, (*index[:first], *[REDUCED] * len(attrs["axes"]), *index[first:]))])


@operation(FAMILY, UNCHANGED, reference=_reduced, geometry=_Reducing(), traits=Traits(public=False, reduces=True))
def reduce(x: Any, combine: str, axes: Sequence[int]) -> Any:
    """Combines the elements along neighbouring axes by the op with this name. x is an integer, float32 or float64."""
    return apply("reduce", x, combine=combine, axes=tuple(axes))


def over_axes(x: Any, combine: str, axes: Sequence[int]) -> Any:
    """Each run of neighbouring axes is reduced as one, and the last run first."""
    runs = [[axis for _, axis in run] for _, run in itertools.groupby(enumerate(sorted(axes)), lambda i: i[1] - i[0])]
    for run in reversed(runs):
        x = reduce(x, combine, run)
    return x
