"""Operands for the check: every combination of special values first, and random ones after."""

from __future__ import annotations

import ml_dtypes
import numpy as np

from benchmarks.gpu.matrix import Operands
from eltc.base import dtypes


def subnormal(x: np.ndarray) -> np.ndarray:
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
    values[subnormal(values)] = 0
    return values


def operands(dtype_name: str, size: int) -> Operands:
    dtype, random = np.dtype(dtype_name), np.random.default_rng(0)
    with np.errstate(all="ignore"):
        a, b, x, y, z = (_ordinary(dtype, size, random) for _ in Operands._fields)
        for array in (a, b) if dtypes.is_float(dtype) else (a, b, x, y, z):
            np.copyto(array, _any_bits(dtype, size, random), where=random.random(size) < 0.5)
        for group in ((a, b), (x, y, z)):
            for array, grid in zip(group, np.meshgrid(*[_special(dtype)] * len(group))):
                count = min(grid.size, size // 2)
                array[:count] = grid.ravel()[:count]
    return Operands(a, b, x, y, z)
