"""`resize`, with the conventions and the roundings of Pillow, OpenCV and PyTorch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import F32, F64, I16, I32, U8, DType
from eltc.base.errors import ArgumentError, DTypeError, ShapeError
from eltc.base.inequalities import greatest, least
from eltc.base.symbolic import Size
from eltc.graph.lengths import length_of
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.ops import layout, resampling, shapes
from eltc.ops.define import composite
from eltc.ops.dynamic_lengths import require_at_most
from eltc.ops.filtering import sum_in_turn
from eltc.ops.gathering import take
from eltc.ops.indexing import along, index
from eltc.ops.joins import concatenate
from eltc.ops.resampling import Filter, Grid, number, ramp
from eltc.ops.rules import common
from eltc.ops.ternary import clip, where

_METHODS = ("nearest", "bilinear", "bicubic")
# Bits after the point: of Pillow's weights; and without antialiasing, of weights and of the int16 between two axes.
_PILLOW_BITS, _PLAIN_BITS, _BETWEEN_BITS = 22, 14, 6


@composite(layout.FAMILY, common(resampling.INTERPOLATED))
def resize(x: Any, size: Any, *, axes: Any = (0, 1), method: str = "bilinear", antialias: bool = True) -> Any:
    """x with the lengths `size` along `axes`, by the method "nearest", "bilinear" or "bicubic".

    uint8 gives Pillow's bytes, or without `antialias` is within one code of OpenCV. Floats follow PyTorch.
    """
    x = as_tracer(x)
    lengths = _checked(x, size, axes, method)
    for axis, length in lengths.items():
        x = require_at_most(x, least(length, 1), shape_of(x)[axis], f"axis {axis} is empty, so it cannot be resized")
    lengths = {axis: length for axis, length in sorted(lengths.items()) if length != shape_of(x)[axis]}
    if 0 in lengths.values():
        return shapes.broadcast(np.zeros((), x.dtype), [lengths.get(*each) for each in enumerate(shape_of(x))])
    grids = {axis: _grid(shape_of(x)[axis], n, antialias and method != "nearest") for axis, n in lengths.items()}
    for axis, grid in grids.items():
        x = resampling.within_the_limits(x, axis, grid)
    if method == "nearest":
        for axis, grid in grids.items():
            x = _nearest(x, axis, grid, is_centred=antialias)
        return x.astype(x.dtype)
    kernel = Filter(None if method == "bilinear" else -0.5 if antialias else -0.75, repeats_ends=not antialias)
    if x.dtype == U8:
        return (_as_pillow if antialias else _as_opencv)(x, grids, kernel).astype(U8)
    working = resampling.working_type(x.dtype)
    return resampling.interpolated(x, [(axis, grid, _centres(grid, working)) for axis, grid in grids.items()], kernel)


def _checked(x: Tracer, size: Any, axes: Any, method: Any) -> dict[int, Size]:
    """The new length of each axis."""
    if not isinstance(method, str) or method not in _METHODS:
        raise ArgumentError(f"resize: method is {method!r}; accepted: {', '.join(map(repr, _METHODS))}")
    if method != "nearest" and x.dtype not in resampling.INTERPOLATED:
        raise DTypeError(f"resize: x is {x.dtype}; accepted for {method}: {dtypes.names(resampling.INTERPOLATED)}")
    axes, lengths = layout.normalize_axes("resize", axes, x.ndim), shapes.as_shape(size)
    if len(lengths) != len(axes) or any(isinstance(length, int) and length < 0 for length in lengths):
        raise ShapeError(f"resize: size is {size}; accepted: a length for each of the axes {tuple(axes)}")
    return dict(zip(axes, lengths))


def _grid(length: Size, results: Size, antialias: bool) -> Grid:
    half = greatest(results, 1)
    reach = 2 * (greatest(length, half) if antialias else half)
    return Grid(length, results, 2 * length, length, half, reach).reduced()


def _scale(grid: Grid, dtype: DType) -> Any:
    return number(grid.length, dtype) / number(grid.results, dtype)


def _centres(grid: Grid, dtype: DType) -> Any:
    return (ramp(grid.results, dtype) + 0.5) * _scale(grid, dtype)


def _nearest(x: Tracer, axis: int, grid: Grid, *, is_centred: bool) -> Any:
    """Takes the nearest element along an axis.

    Where a result lies on the border of two elements, each library's rounding errors choose between them.
    """
    if dtypes.is_float(x.dtype):
        places = _centres(grid, F32) if is_centred else ramp(grid.results, F32) * _scale(grid, F32)
    elif is_centred:
        places = _in_steps(grid)
    else:
        places = ramp(grid.results, F64) * (1 / (number(grid.results, F64) / number(grid.length, F64)))
    places = resampling.folded(clip(places.astype(I32), 0, number(grid.length, I32) - 1), grid)
    shift = 0 if is_centred else -grid.offset
    if (known := places.node.constant) is not None:
        exact = resampling.folded(resampling.picked(ramp(grid.length, I32), 0, grid, shift), grid)
        if np.array_equal(known, exact.node.constant):  # so no table is needed
            return resampling.picked(x, axis, grid, shift)
    return take(x, places, axis, "clip")


def _in_steps(grid: Grid) -> Any:
    """The centres as Pillow finds them: each by adding the scale to the one before."""
    if isinstance(grid.length, int) and isinstance(grid.results, int):
        steps = np.full(grid.results, grid.length / grid.results)
        return as_tracer(np.cumsum(np.concatenate([steps[:1] / 2, steps[1:]])))
    counter, scale = ramp(grid.results, I32), _scale(grid, F64)
    return sum_in_turn(where(counter <= index(counter, (..., None)), where(counter == 0, scale / 2, scale), 0))


class _Pass(NamedTuple):
    axis: int
    grid: Grid
    weights: Tracer  # in fixed point

    def if_(self, is_used: Size) -> _Pass:
        """This pass, with no results unless `is_used` is 1."""
        weights = _first(self.weights, 0, self.grid.results * is_used)
        return _Pass(self.axis, self.grid._replace(results=shape_of(weights)[0]), weights)


def _first(x: Tracer, axis: int, count: Size) -> Any:
    """The first `count` elements along an axis, of which there are so many."""
    return index(x, along(axis, slice(length_of(symbolic.maximum(count, 0)))))


def _as_pillow(x: Tracer, grids: Mapping[int, Grid], kernel: Filter) -> Any:
    """Pillow rounds to bytes after each axis. It starts with the columns, unless over twice as many rows go."""

    def after(x: Tracer, *passes: _Pass) -> Any:
        for axis, grid, weights in passes:
            sums = resampling.weighted_sums(x, axis, grid, kernel, weights)
            x = sums if sums.dtype == U8 else _as_bytes(sums, _PILLOW_BITS)
        return x

    passes = [_Pass(axis, grid, _in_fixed_point(grid, kernel, F64, _PILLOW_BITS)) for axis, grid in grids.items()]
    if len(passes) != 2:
        return after(x, *passes[::-1])
    down, across = passes
    lost_rows, lost_columns = (each.grid.length - each.grid.results for each in passes)
    is_tall = least(greatest(least(lost_rows, lost_rows - 2 * lost_columns), 0), 1)
    if isinstance(is_tall, int):
        return after(x, down, across) if is_tall else after(x, across, down)
    # An export has code for both orders. In each call, one of them gets no rows.
    is_wide = 1 - is_tall
    wide = _first(x, down.axis, down.grid.length * is_wide)
    parts = after(wide, across, down.if_(is_wide)), after(x, down.if_(is_tall), across)
    joined = concatenate(*parts, axis=down.axis)
    return shapes.reshape(joined, [*[None] * down.axis, down.grid.results, *shape_of(joined)[down.axis + 1 :]])


def _as_opencv(x: Tracer, grids: Mapping[int, Grid], kernel: Filter) -> Any:
    """Resizes bytes in fixed point, with a few more bits than OpenCV.

    The first axis reads most, so goes along memory.
    """
    point = 0
    for axis, grid in grids.items():
        if x.dtype == I32:
            x, point = _rounded(x, point - _BETWEEN_BITS).astype(I16), _BETWEEN_BITS
        x = resampling.weighted_sums(x, axis, grid, kernel, _in_fixed_point(grid, kernel, F32, _PLAIN_BITS))
        point += _PLAIN_BITS * (x.dtype == I32)
    return _as_bytes(x.astype(I32), point) if point else x


def _in_fixed_point(grid: Grid, kernel: Filter, dtype: DType, bits: int) -> Any:
    weights = resampling.weights(grid, _centres(grid, dtype), kernel)
    return (weights * (1 << bits) + where(weights < 0, -0.5, 0.5)).astype(I32)


def _rounded(x: Tracer, bits: int) -> Any:
    return x + (1 << bits - 1) >> bits


def _as_bytes(x: Tracer, bits: int) -> Any:
    return clip(_rounded(x, bits), 0, 255).astype(U8)
