"""The entry of the operator table for Resize."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, DTypeError, ShapeError, TraceError
from eltc.base.inequalities import greatest, least
from eltc.base.symbolic import Size
from eltc.frontends.onnx.shape_arithmetic import Known
from eltc.graph import tracing
from eltc.graph.lengths import as_size, length_of
from eltc.graph.tracing import Tracer, shape_of
from eltc.ops import resampling
from eltc.ops.layout import normalize_axes
from eltc.ops.resampling import Filter, Grid, number, ramp

_TAKES_A_REGION_FROM = 11  # the opset before which Resize had only scales, and no choice of coordinates
_COORDINATES = (
    "half_pixel",
    "half_pixel_symmetric",
    "pytorch_half_pixel",
    "tf_half_pixel_for_nn",
    "align_corners",
    "asymmetric",
)


class _Scaling(NamedTuple):
    """An axis gets `results` elements, by the scale `new / old`."""

    results: Size
    new: Size
    old: Size


def resize(
    x: Tracer,
    roi: Known | None = None,
    scales: Known | None = None,
    sizes: Known | None = None,
    *,
    mode: str,
    opset: int,
    antialias: int = 0,
    axes: Sequence[int] | None = None,
    coordinate_transformation_mode: str = "asymmetric",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0,
    keep_aspect_ratio_policy: str = "stretch",
    nearest_mode: str = "floor",
) -> Any:
    _check_choice("mode", mode, ("nearest", "linear", "cubic"))
    _check_choice("coordinate_transformation_mode", coordinate_transformation_mode, _COORDINATES)
    is_old = opset < _TAKES_A_REGION_FROM
    chosen = normalize_axes(str(tracing.state.label), axes, x.ndim)
    lengths = [shape_of(x)[axis] for axis in chosen]
    scalings = _scalings(lengths, roi if is_old else scales, sizes, keep_aspect_ratio_policy)
    grids = {
        axis: _grid(length, scaling, coordinate_transformation_mode, bool(antialias) and mode != "nearest")
        for axis, length, scaling in zip(chosen, lengths, scalings)
        if scaling.new != scaling.old
    }
    for axis, grid in grids.items():
        x = resampling.within_the_limits(x, axis, grid)
    if mode == "nearest":
        for axis, grid in grids.items():
            shifts = {"round_prefer_floor": -1, "round_prefer_ceil": 0, "floor": -grid.half, "ceil": grid.half - 1}
            _check_choice("nearest_mode", nearest_mode, list(shifts))
            shrinks = is_old and length_of(grid.step) > length_of(2 * grid.half)
            x = resampling.picked(x, axis, grid, shifts["ceil" if shrinks else nearest_mode])
        return x
    if x.dtype not in resampling.INTERPOLATED:
        accepted = dtypes.names(resampling.INTERPOLATED)
        raise DTypeError(f"{tracing.state.label}: its input is {x.dtype}; accepted for {mode}: {accepted}")
    passes = [(axis, grid, _centres(grid, resampling.working_type(x.dtype))) for axis, grid in grids.items()]
    return resampling.interpolated(x, passes, Filter(cubic_coeff_a if mode == "cubic" else None, not exclude_outside))


def _check_choice(attribute: str, value: str, accepted: Sequence[str]) -> None:
    if value not in accepted:
        raise TraceError(f"{tracing.state.label}: {attribute} is {value!r}; accepted: {', '.join(accepted)}")


def _scalings(lengths: Sequence[Size], scales: Known | None, sizes: Known | None, policy: str) -> list[_Scaling]:
    if bool(scales) == bool(sizes) or len(given := scales or sizes or ()) != len(lengths):
        raise ShapeError(f"{tracing.state.label}: it takes either scales or sizes, one for each of {len(lengths)} axes")
    if scales:
        ratios = [_simplest_fraction(float(scale)).as_integer_ratio() for scale in scales]
        return [_Scaling(length * new // old, new, old) for length, (new, old) in zip(lengths, ratios)]
    if any(isinstance(size, int) and size < 0 for size in given):
        raise ShapeError(f"{tracing.state.label}: sizes is {sizes}; accepted: lengths that are not negative")
    _check_choice("keep_aspect_ratio_policy", policy, ("stretch", "not_larger", "not_smaller"))
    if policy == "stretch":
        return [_Scaling(size, size, length) for length, size in zip(lengths, map(as_size, given))]
    fixed = [operator.index(length_of(length)) for length in lengths]
    fitting = (Fraction(operator.index(size), max(length, 1)) for size, length in zip(given, fixed))
    scale = min(fitting) if policy == "not_larger" else max(fitting)
    return [_Scaling(math.floor(scale * length + Fraction(1, 2)), *scale.as_integer_ratio()) for length in fixed]


def _simplest_fraction(scale: float) -> Fraction:
    """The fraction that a float32 was rounded from, such as 3/5 or 1/300."""
    if not 0 < scale < math.inf:
        raise ArgumentError(f"{tracing.state.label}: a scale is {scale}; accepted: a positive number")
    near = (Fraction(scale).limit_denominator(1 << bits) for bits in range(150))
    return next(fraction for fraction in near if np.float32(float(fraction)) == np.float32(scale))


def _grid(length: Size, scaling: _Scaling, coordinates: str, antialias: bool) -> Grid:
    results, new, old = scaling
    new = greatest(new, 1)
    reach = 2 * (greatest(new, old) if antialias else new)
    if coordinates == "align_corners":
        gaps, unit = greatest(results - 1, 1), new if antialias else 1
        step, half = 2 * greatest(length - 1, 0) * unit, gaps * unit
        return Grid(length, results, step, half, half, gaps * reach if antialias else 2 * half).reduced()
    offset = {
        "asymmetric": new,
        "half_pixel": old,
        "half_pixel_symmetric": old + length * new - results * old,
        "pytorch_half_pixel": new + least(greatest(results - 1, 0), 1) * (old - new),
        "tf_half_pixel_for_nn": old + new,
    }[coordinates]
    return Grid(length, results, 2 * old, offset, new, reach).reduced()


def _centres(grid: Grid, dtype: dtypes.DType) -> Any:
    step, offset, divisor = (number(size, dtype) for size in (grid.step, grid.offset, 2 * grid.half))
    return (ramp(grid.results, dtype) * step + offset) / divisor
