"""Resampling along one axis: where the results lie, the weights of the elements around each, and their sum.

Element p of an axis covers the interval from p to p + 1.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from eltc.base import dtypes, limits, symbolic
from eltc.base.dtypes import F32, F64, I32, DType
from eltc.base.symbolic import Size
from eltc.base.traversal import post_order
from eltc.graph import reference
from eltc.graph.tracing import Tracer, as_tracer
from eltc.ops import shapes
from eltc.ops.dynamic_lengths import require_at_most
from eltc.ops.filtering import filter_windows, sum_in_turn
from eltc.ops.indexing import index
from eltc.ops.ternary import clip, where
from eltc.ops.unary import rint

INTERPOLATED = (dtypes.U8, dtypes.I8, dtypes.U16, dtypes.I16, *dtypes.FLOATS)  # the types that have values in between
_MAX_LENGTH = 1 << 22


class Grid(NamedTuple):
    """Where the results lie, exactly: the centre of result i is at (i * step + offset) / (2 * half)."""

    length: Size  # of the axis that is read
    results: Size
    step: Size
    offset: Size
    half: Size  # of an element
    reach: Size  # what a filter's unit is stretched to: `2 * half`, or more where it antialiases

    def reduced(self) -> Grid:
        """This grid in the smallest numbers."""
        parts = self[2:]
        if not all(isinstance(part, int) for part in parts):
            return self
        common = math.gcd(*map(symbolic.estimate, parts))
        return Grid(self.length, self.results, *(part // common for part in parts))


class Filter(NamedTuple):
    """The triangle of linear interpolation, or Keys' cubic."""

    cubic_slope: float | None  # at a distance of 1; None for the triangle
    repeats_ends: bool  # or it leaves out the weights beyond the ends

    @property
    def radius(self) -> int:
        return 1 if self.cubic_slope is None else 2

    def __call__(self, distance: Tracer) -> Any:
        x, a = abs(distance), self.cubic_slope
        if a is None:
            return where(x < 1, 1 - x, 0)
        return where(x < 1, ((a + 2) * x - (a + 3)) * x * x + 1, where(x < 2, (((x - 5) * x + 8) * x - 4) * a, 0))


def within_the_limits(x: Tracer, axis: int, grid: Grid) -> Any:
    """x, checked against the float32 of a centre, and the 32 bits in which a GPU works out where a window starts."""
    x = require_at_most(x, grid.length, _MAX_LENGTH, f"axis {axis} is too long to resize; the limit is {_MAX_LENGTH}")
    furthest = grid.results * grid.step + grid.offset + 8 * grid.reach  # for the widest filter
    problem = f"axis {axis} and its result are too long: {grid.length} times {grid.results} may be about 2**30"
    return require_at_most(x, furthest, limits.MAX_POSITION, problem)


def ramp(length: Size, dtype: DType) -> Any:
    """0, 1, 2 and so on."""
    return shapes.position(shapes.broadcast(np.zeros((), bool), [length]), [0], dtype)


def number(size: Size, dtype: DType) -> Any:
    """A size that is not negative, as a value. It needs no 64-bit integers, which a GPU may lack."""
    return shapes.count(shapes.broadcast(np.zeros((), bool), [size]), [0], dtype)


def folded(table: Tracer, grid: Grid) -> Tracer:
    """The table as a constant where all sizes are known, so that no call computes it, and no device needs float64."""
    if not all(isinstance(size, int) for size in grid):
        return table
    return as_tracer(reference.evaluate_nodes(post_order([table.node], lambda x: x.inputs), {}, [table.node])[0])


def _windows(x: Tracer, axis: int, grid: Grid, radius: int, shift: Size = 0, taps: Size | None = None) -> Any:
    """The elements within a filter's reach of each result, or `taps` elements from `shift` places further on."""
    start = grid.offset + grid.half * (2 * shift + 1) - radius * grid.reach
    return filter_windows(x, axis, grid.results, taps or _taps(grid, radius), (grid.step, start, 2 * grid.half))


def _taps(grid: Grid, radius: int) -> Size:
    return 2 * radius if grid.reach == 2 * grid.half else symbolic.ceildiv(radius * grid.reach, grid.half)


def weights(grid: Grid, centres: Tracer, kernel: Filter) -> Any:
    """For each result, the weights of its window. `centres` are the grid's, as floats in the type to compute in."""
    dtype, taps = centres.dtype, _taps(grid, kernel.radius)
    firsts = _windows(ramp(grid.length + 2 * taps, I32), 0, grid, kernel.radius, taps, 1) - number(taps, I32)
    centres, is_stretched = index(centres, (..., None)), grid.reach != 2 * grid.half
    if kernel.repeats_ends and not is_stretched:
        # A rounded centre may lie just outside the two middle elements, and the weights must still add up to 1.
        middle = (firsts + (kernel.radius - 1)).astype(dtype)
        return kernel(ramp(taps, dtype) - (kernel.radius - 1) - clip(centres - 0.5 - middle, 0, 1))
    places = firsts + ramp(taps, I32)
    shrink = 1 / (number(grid.reach, dtype) / number(2 * grid.half, dtype))
    found = kernel((places.astype(dtype) - centres + 0.5) * shrink)
    if not kernel.repeats_ends:
        found = where((places >= 0) & (places < number(grid.length, I32)), found, 0)
    return found / index(sum_in_turn(found), (..., None))


def weighted_sums(x: Tracer, axis: int, grid: Grid, kernel: Filter, table: Tracer) -> Any:
    """Each window times its row of `table`, summed in the type of that.

    Where each result is one element, that has all the weight. It is then given as it is, in the type of x.
    """
    table, shift, taps = folded(table, grid), 0, None
    if (known := table.node.constant) is not None and known.any():
        # A whole ratio of lengths gives all results the same weights, of which some are 0.
        shift, *_, last = np.flatnonzero(known.any(0))[[0, -1]].tolist()
        taps, known = last + 1 - shift, known[:, shift : last + 1]
        table = as_tracer(known[:1] if (known == known[0]).all() else known)
    taken = _windows(x, axis, grid, kernel.radius, shift, taps)
    if taps == 1:
        return index(taken, (..., 0))
    taken = taken.astype(table.dtype)
    table = index(table, (slice(None), *[None] * (x.ndim - 1 - axis)))
    may_be_nan = dtypes.is_float(x.dtype) and (known is None or not known.all())
    return sum_in_turn(where(table != 0, taken * table, 0) if may_be_nan else taken * table)


def working_type(dtype: DType) -> DType:
    return F64 if dtype == F64 else F32


def interpolated(x: Tracer, passes: Sequence[tuple[int, Grid, Tracer]], kernel: Filter) -> Any:
    """Filters along each axis in floats, given its grid and centres, and rounds once to the type of x."""
    y = x
    for axis, grid, centres in sorted(passes, key=lambda each: each[0]):  # the first reads the most, along memory
        y = weighted_sums(y, axis, grid, kernel, weights(grid, centres, kernel))
    if dtypes.is_integer(x.dtype) and y.dtype != x.dtype:
        y = clip(rint(y), *dtypes.integer_range(x.dtype))
    return y.astype(x.dtype)


def picked(x: Tracer, axis: int, grid: Grid, shift: Size = 0) -> Any:
    """The element under each centre, after that is moved by `shift / (2 * half)`."""
    return index(filter_windows(x, axis, grid.results, 1, (grid.step, grid.offset + shift, 2 * grid.half)), (..., 0))
