"""Quantization with scales that come from the values themselves."""

from __future__ import annotations

from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError
from eltc.graph.tracing import Tracer, as_tracer
from eltc.ops.define import composite
from eltc.ops.layout import transpose
from eltc.ops.quantization import CODES, FAMILY, as_tuple, checked_type, code_range, placement, quantize
from eltc.ops.rules import common
from eltc.ops.shapes import blocks, broadcast_like
from eltc.ops.summation import over_axes
from eltc.ops.ternary import clip, where


def _extreme(x: Tracer, combine: str, axis: Any, block_size: Any) -> Any:
    """The maximum or minimum of each group of elements that share a scale."""
    axes = () if axis is None else as_tuple(axis)
    if block_size is None:
        found = over_axes(x, combine, [each for each in range(x.ndim) if each not in axes])
        return transpose(found, [sorted(axes).index(each) for each in axes]) if len(axes) > 1 else found
    for each, size in sorted(zip(axes, as_tuple(block_size)), reverse=True):
        x = over_axes(blocks(x, each, size), combine, [each + 1])
    return x


@composite(FAMILY, common(dtypes.NUMBERS))
def dynamic_quantize(
    x: Any, dtype: Any = "int8", *, axis: Any = None, block_size: Any = None, symmetric: bool = True
) -> Any:
    """Codes, scale and zero point, placed as `dequantize` takes them with the same `axis` and `block_size`.

    A symmetric scale is the largest magnitude over the largest code. Otherwise the codes span the values and zero,
    as in ONNX's DynamicQuantizeLinear. A group of zeros has the scale 1.
    """
    name, x = "dynamic_quantize", as_tracer(x)
    code = checked_type(name, "dtype", dtypes.canonical(dtype, name), CODES)
    place = placement(name, x, axis, block_size)
    precision = dtypes.F64 if checked_type(name, "x", x.dtype, dtypes.NUMBERS) == dtypes.F64 else dtypes.F32
    x, (low, high) = x if x.dtype == precision else x.astype(precision), code_range(code)
    if symmetric:
        middle = 0 if low < 0 else (high + 1) // 2
        scale = _extreme(abs(x), "maximum", **place) / (high - middle)
        scale = where(scale == 0, 1, scale)
        zero_point = np.array(middle).astype(code)
        return quantize(x, scale, zero_point, code, **place), scale, broadcast_like(zero_point, scale)
    if dtypes.is_float(code):
        raise ArgumentError(f"{name}: symmetric=False needs integer codes, and not {code}")
    least = clip(_extreme(x, "minimum", **place), None, 0)
    scale = (clip(_extreme(x, "maximum", **place), 0, None) - least) / (high - low)
    scale = where(scale == 0, 1, scale)
    zero_point = quantize(low - least / scale, 1.0, 0, code)
    return quantize(x, scale, zero_point, code, **place), scale, zero_point
