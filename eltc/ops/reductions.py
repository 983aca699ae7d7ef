"""Reductions with NumPy's types, and softmax. Each is written with the primitive one in `summation`."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, limits
from eltc.base.dtypes import BOOL, F32, F64, I32, I64, U8, DType
from eltc.base.errors import ArgumentError, DTypeError
from eltc.graph import tracing
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.ops.define import composite
from eltc.ops.elementary import exp
from eltc.ops.gathering import gather
from eltc.ops.indexing import index
from eltc.ops.layout import normalize_axes
from eltc.ops.rules import FLOATING, common
from eltc.ops.shapes import broadcast, count, position, reshaped, view
from eltc.ops.summation import FAMILY, over_axes
from eltc.ops.ternary import clip, where
from eltc.ops.unary import sqrt

_BLOCK, _SHORTEST_ROW = 2048, 512  # elements, of which argmax finds the largest before it looks for its place
_FEWEST_BLOCKS = 16
_reduction = composite(FAMILY, common())


def _operand(x: Any, axis: Any) -> tuple[Tracer, tuple[int, ...]]:
    name, x = str(tracing.state.label), as_tracer(x)
    if x.dtype not in dtypes.ARITHMETIC:
        raise DTypeError(f"{name}: x is {x.dtype}; accepted: {dtypes.names(dtypes.ARITHMETIC)}")
    if not x.ndim and axis in (0, -1):  # as in NumPy
        axis = None
    return x.astype(x.dtype) if x.node.number else x, tuple(sorted(normalize_axes(name, axis, x.ndim)))


def _as(x: Tracer, dtype: DType) -> Tracer:
    return x if x.dtype == dtype else x.astype(dtype)


def _working_type(dtype: DType) -> DType:
    return F32 if dtype in dtypes.HALVES else U8 if dtype == BOOL else dtype


def _kept(result: Tracer, axes: Sequence[int], keepdims: bool = True) -> Any:
    key = tuple(None if axis in axes else slice(None) for axis in range(result.ndim + len(axes)))
    return index(result, key) if keepdims and axes else result


def _reduced(x: Tracer, combine: str, axes: Sequence[int], dtype: DType, keepdims: bool) -> Any:
    """Halves are combined in float32, and rounded once."""
    if dtype == BOOL:
        combine = {"add": "bitwise_or", "multiply": "bitwise_and"}.get(combine, combine)
    return _kept(_as(over_axes(_as(_as(x, dtype), _working_type(dtype)), combine, axes), dtype), axes, keepdims)


def _asked(dtype: Any, default: DType) -> DType:
    found = default if dtype is None else dtypes.canonical(dtype, f"{tracing.state.label}, dtype=")
    if found not in dtypes.ARITHMETIC:
        raise DTypeError(f"{tracing.state.label}: dtype is {found}; accepted: {dtypes.names(dtypes.ARITHMETIC)}")
    return found


def _total_type(dtype: DType) -> DType:
    return dtype if dtypes.is_float(dtype) else dtypes.U64 if dtype in dtypes.UNSIGNED else I64


@_reduction
def sum(x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    """The sum. That of small integers has 64 bits."""
    x, axes = _operand(x, axis)
    return _reduced(x, "add", axes, _asked(dtype, _total_type(x.dtype)), keepdims)


@_reduction
def prod(x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    """The product. That of small integers has 64 bits."""
    x, axes = _operand(x, axis)
    return _reduced(x, "multiply", axes, _asked(dtype, _total_type(x.dtype)), keepdims)


@_reduction
def max(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The largest element, or NaN if any is NaN."""
    x, axes = _operand(x, axis)
    return _reduced(x, "maximum", axes, x.dtype, keepdims)


@_reduction
def min(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The smallest element, or NaN if any is NaN."""
    x, axes = _operand(x, axis)
    return _reduced(x, "minimum", axes, x.dtype, keepdims)


@_reduction
def any(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Whether any element is non-zero."""
    x, axes = _operand(x, axis)
    return _reduced(x, "add", axes, BOOL, keepdims)


@_reduction
def all(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Whether all elements are non-zero."""
    x, axes = _operand(x, axis)
    return _reduced(x, "multiply", axes, BOOL, keepdims)


def _statistic(x: Any, axis: Any, dtype: Any) -> tuple[Tracer, tuple[int, ...], DType]:
    """The operand in the type to compute in, the axes, and the result's type."""
    x, axes = _operand(x, axis)
    result = _asked(dtype, x.dtype if dtypes.is_float(x.dtype) else F64)
    return _as(x, _working_type(result)), axes, result


def _mean(x: Tracer, axes: Sequence[int], ddof: Any = None) -> Any:
    length = count(x, axes, x.dtype if dtypes.is_float(x.dtype) else F64)
    return over_axes(x, "add", axes) / (length if ddof is None else clip(length - ddof, 0, None))


@_reduction
def mean(x: Any, axis: Any = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    """The sum divided by the count. That of integers is a float64."""
    x, axes, result = _statistic(x, axis, dtype)
    return _kept(_as(_mean(x, axes), result), axes, keepdims)


def _variance(x: Tracer, axes: Sequence[int], ddof: Any) -> Any:
    deviation = x - _kept(_mean(x, axes), axes)
    return _mean(deviation * deviation, axes, None if type(ddof) is int and not ddof else ddof)


@_reduction
def var(x: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    """The sum of the squared deviations from the mean, divided by the count less `ddof`."""
    x, axes, result = _statistic(x, axis, dtype)
    return _kept(_as(_variance(x, axes, ddof), result), axes, keepdims)


@_reduction
def std(x: Any, axis: Any = None, dtype: Any = None, *, ddof: Any = 0, keepdims: bool = False) -> Any:
    """The square root of `var`."""
    x, axes, result = _statistic(x, axis, dtype)
    return _kept(_as(sqrt(_variance(x, axes, ddof)), result), axes, keepdims)


def _has_no_sign(x: Tracer) -> bool:
    node = x.node
    while node.op is not None and node.op.traits.only_moves:
        node = node.inputs[0]
    return node.op is not None and node.op.traits.clears_sign


def order_key(x: Tracer, combine: str) -> Any:
    """Integers in the order of these floats. NaN is the one that wins a "maximum", or a "minimum"."""
    bits = view(x, dtypes.signed_like(x.dtype))
    if _has_no_sign(x) and combine == "maximum":
        return bits
    return where(x == x, _flipped(bits), dtypes.integer_range(bits.dtype)[combine == "maximum"])


def by_order_keys(x: Tracer, combine: str, largest: Callable[[Tracer], Any]) -> Any:
    """The "maximum" or the "minimum" of floats, where `largest` takes the maximum of integers.

    Floats of the winning sign are in order already. Taking the others from infinity's bits reverses them, puts them
    below those, and wraps their NaNs around to the top. The same step undoes that. For a minimum the negative floats
    win, and they are in order as unsigned integers.
    """
    signed, is_maximum = dtypes.signed_like(x.dtype), combine == "maximum"
    if _has_no_sign(x) and is_maximum:
        return view(largest(view(x, signed)), x.dtype)
    infinity = np.array(np.inf, x.dtype).view(signed).item()

    def turned(bits: Tracer) -> Any:
        return where(bits < 0, infinity - bits, bits) if is_maximum else where(bits < 0, bits, infinity - bits)

    keys = view(turned(view(x, signed)), signed if is_maximum else dtypes.unsigned_like(x.dtype))
    return view(turned(view(largest(keys), signed)), x.dtype)


def _flipped(bits: Tracer) -> Any:
    return bits ^ (bits >> 8 * bits.dtype.itemsize - 1 & dtypes.integer_range(bits.dtype)[1])


def _ranked(x: Tracer, combine: str) -> Any:
    """Integers in the order of these numbers. All NaNs tie and win, and -0.0 ties with 0.0."""
    if not dtypes.is_float(x.dtype):
        return x
    x = order_key(x if _has_no_sign(x) else x + 0, combine)
    return clip(x, None, 0x7F800001 if x.dtype == I32 else 0x7FF0000000000001) if combine == "maximum" else x


def _first_directly(x: Tracer, combine: str, axes: Sequence[int], length: int | None = None) -> Any:
    """The place of the first extreme, as an int32. `length` is that of the axes, where a narrower place may serve."""
    x = _ranked(x, combine)
    is_narrow = x.dtype.itemsize <= 2 and length is not None and length < 2**16
    if is_narrow or x.dtype.itemsize == 8:
        dtype = dtypes.U16 if is_narrow else I32
        is_extreme = x == _kept(over_axes(x, combine, axes), axes)
        places = where(is_extreme, position(x, axes, dtype), dtypes.integer_range(dtype)[1])
        return _as(over_axes(places, "minimum", axes), I32)
    # One pass finds the value, in the high bits, and its place.
    packed = (x if combine == "maximum" else ~x).astype(I64) << 31 | limits.MAX_POSITION - position(x, axes, I64)
    return (~over_axes(packed, "maximum", axes) & limits.MAX_POSITION).astype(I32)


def _first_by_blocks(x: Tracer, combine: str, axes: Sequence[int]) -> Any:
    """For the last axes. Counting places is slow, so it is done only in the first block that has the extreme."""
    shape: Any = shape_of(x)
    length, axis = math.prod(shape[each] for each in axes), axes[0]
    if length < _FEWEST_BLOCKS * _BLOCK or length > limits.MAX_POSITION:
        return _first_directly(x, combine, axes, length)
    if len(axes) > 1 and (row := length // shape[axis]) >= _SHORTEST_ROW:  # then all axes are reduced
        block = _first_directly(over_axes(x, combine, axes[1:]), combine, [0])
        return block * row + _first_by_blocks(gather(block, x, 0, False), combine, axes[:-1])
    x = reshaped(x, [*shape[:axis], length]) if len(axes) > 1 else x
    blocks = reshaped(index(x, (..., slice(length // _BLOCK * _BLOCK))), [*shape[:axis], -1, _BLOCK])
    extremes, rest = over_axes(blocks, combine, [axis + 1]), index(x, (..., slice(-_BLOCK, None)))
    best, last = (_ranked(over_axes(each, combine, [axis]), combine) for each in (extremes, rest))
    start = _first_directly(extremes, combine, [axis]) * _BLOCK
    start = where(last > best if combine == "maximum" else last < best, count(x, [axis], I32) - _BLOCK, start)
    found = gather(_kept(start, [axis]) + position(broadcast(False, [_BLOCK]), [0], I32), x, axis, True)
    return start + _first_directly(found, combine, [axis], _BLOCK)


def _first_extreme(x: Any, axis: Any, combine: str, keepdims: bool) -> Any:
    if isinstance(axis, tuple | list):
        raise ArgumentError(f"{tracing.state.label}: axis is {axis}; accepted: one axis, or None")
    x, axes = _operand(x, axis)
    has_lengths = bool(axes) and axes[-1] == x.ndim - 1 and tracing.state.call is not None
    first = (_first_by_blocks if has_lengths else _first_directly)(_as(x, _working_type(x.dtype)), combine, axes)
    return _kept(_as(first, I64), axes, keepdims)


@_reduction
def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The index of the first largest element, or of the first NaN."""
    return _first_extreme(x, axis, "maximum", keepdims)


@_reduction
def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The index of the first smallest element, or of the first NaN."""
    return _first_extreme(x, axis, "minimum", keepdims)


@composite(FAMILY, FLOATING)
def softmax(x: Any, axis: Any = -1) -> Any:
    """exp(x - max(x)), divided by its sum. It has the error of `exp`."""
    x, axes = _operand(x, axis)
    result = FLOATING.resolve([x.dtype], {}).result
    x = _as(x, _working_type(result))
    powers = exp(x - _kept(over_axes(x, "maximum", axes), axes))
    return _as(powers / _kept(over_axes(powers, "add", axes), axes), result)
