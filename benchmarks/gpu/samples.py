"""Operands for the check: every combination of special values first, and random ones after."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

import eltc
from eltc.base import dtypes
from eltc.cli import samples


def _subnormal(x: np.ndarray) -> np.ndarray:
    """Where `x` may read as zero, which it never may in a type narrower than float32's range."""
    if x.dtype.name not in ("bfloat16", "float32", "float64"):
        return np.zeros(x.shape, bool)
    return (x != 0) & (np.abs(x) < ml_dtypes.finfo(x.dtype).smallest_normal)


def _special(dtype: np.dtype) -> np.ndarray:
    if dtypes.is_float(dtype):
        largest = float(ml_dtypes.finfo(dtype).max)
        sizes = np.array([0, 0.5, 1, 1.5, 2, 2.25, 3, 200, largest, np.inf])
        return np.array([*sizes, *-sizes, np.nan]).astype(dtype)
    low, high = (0, 1) if dtype.kind == "b" else (int(getattr(ml_dtypes.iinfo(dtype), k)) for k in ("min", "max"))
    values = {low, low + 1, high - 1, high, -7, -2, -1, 0, 1, 2, 7, 8 * dtype.itemsize}
    return np.array(sorted(value for value in values if low <= value <= high)).astype(dtype)


def _ordinary(dtype: np.dtype, size: int, random: np.random.Generator) -> np.ndarray:
    values = random.normal(0, 10, size)
    return (values if dtypes.is_float(dtype) else values.astype(np.int64)).astype(dtype)


def _any_bits(dtype: np.dtype, size: int, random: np.random.Generator) -> np.ndarray:
    values = random.integers(0, 1 << min(dtypes.bit_width(dtype), 8), size * dtype.itemsize, np.uint8)
    values = (values & 1 if dtype.kind == "b" else values).view(dtype)
    values[_subnormal(values)] = 0
    return values


def _operands(dtype: np.dtype, count: int, size: int, *, tiny_floats: bool) -> list[np.ndarray]:
    random = np.random.default_rng(0)
    arrays = [_ordinary(dtype, size, random) for _ in range(count)]
    for array, grid in zip(arrays, np.meshgrid(*[_special(dtype)] * count)):
        if tiny_floats or not dtypes.is_float(dtype):
            np.copyto(array, _any_bits(dtype, size, random), where=random.random(size) < 0.5)
        array[: min(grid.size, size // 2)] = grid.ravel()[: size // 2]
    return arrays


def arguments(export: eltc.Export, size: int) -> list[Any]:
    """The arguments of `eltc sweep`, with harder values in an elementwise op's operands, which have `size` elements."""
    is_flat = samples.dimension_names(export) == ["n"]
    values = samples.arguments(export, {"n": size} if is_flat else {}, seed=0)
    flat = [i for i, x in enumerate(values) if is_flat and np.ndim(x) == 1]
    # An op with a scale or three operands has a value in between that a GPU may flush to zero.
    with np.errstate(all="ignore"):
        for place, i in enumerate(flat):
            values[i] = _operands(values[i].dtype, len(flat), size, tiny_floats=len(flat) == len(values) < 3)[place]
    return values
