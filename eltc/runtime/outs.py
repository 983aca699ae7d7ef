"""The arrays that a caller gives as `out=`."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base.arrays import as_array, is_tensor
from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArgumentError, DTypeError, ShapeError
from eltc.base.layout import Layout
from eltc.runtime.arrays import OperandAccess, stored_order
from eltc.runtime.device_array import DeviceArray

WHY_NOT_ITS_LAYOUT = "the kernel cannot write its strides, alignment or byte order"
WHY_OVERLAPS = "it overlaps an input whose elements are still needed"
_OVERLAP_EFFORT = 100_000  # NumPy's exact test can take exponential time; past this, two arrays count as overlapping


def overlap(a: Any, b: Any) -> bool:
    """Whether two arrays share an element's memory."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return np.may_share_memory(a, b, _OVERLAP_EFFORT)  # type: ignore[arg-type, unused-ignore]
    return a is b and a is not None and a.size > 0


def given_outs(name: str, out: Any) -> tuple[Any, ...]:
    """`out=` as a tuple, in which None asks for a new array."""
    outs = tuple(as_array(x, f"{name}, out") if is_tensor(x) else x for x in (out if type(out) is tuple else (out,)))
    for given in outs:
        if given is not None and (not isinstance(given, np.ndarray | DeviceArray) or hasattr(given, "mask")):
            raise ArgumentError(
                f"{name}: out is a {type(given).__name__}; accepted: a NumPy array, a DeviceArray or a CPU tensor"
            )
    for (i, a), (j, b) in itertools.combinations(enumerate(outs), 2):
        if overlap(a, b):
            raise ArgumentError(f"{name}: out[{i}] and out[{j}] share memory, so one result would be lost")
    return outs


def as_given(results: Any, out: Any) -> Any:
    """A call's results, with each tensor in `out=` in the place of the array that stood for it."""
    if type(out) is tuple:
        return tuple(map(as_given, results, out)) if type(results) is tuple else as_given(results, out[0])
    if not is_tensor(out):
        return results
    sys.modules["torch"].autograd.graph.increment_version(out)  # so that a later gradient notices the change
    return (out,) if type(results) is tuple else out


def layout_for(out: Array | DeviceArray, *, any_strides: bool) -> Layout:
    """The layout to compute a result in. With `any_strides` it is that of `out`, even of a crop or a column."""
    dtype = out.dtype.newbyteorder("=")
    if isinstance(out, DeviceArray):
        return Layout.dense(dtype, out.shape)
    dense = Layout.dense(dtype, out.shape, stored_order(out))
    if not any_strides or has_layout(out, dense) or _may_overlap_itself(out):
        return dense
    return OperandAccess.of(out).layout


def _may_overlap_itself(array: Array) -> bool:
    span = array.itemsize
    for stride, length in sorted(zip(map(abs, array.strides), array.shape)):
        if length > 1 and stride < span:
            return True
        span += stride * (length - 1)
    return False


def check_outs(name: str, outs: Sequence[Any], results: Sequence[tuple[DType, tuple[Any, ...]]]) -> None:
    if outs and len(outs) != len(results):
        raise ArgumentError(f"{name}: out has {len(outs)} arrays, but there are {len(results)} results")
    for i, (out, (dtype, shape)) in enumerate(zip(outs, results)):
        where = f"{name}: out[{i}]" if len(outs) > 1 else f"{name}: out"
        if out is None:
            continue
        if out.dtype not in (dtype, dtype.newbyteorder()):
            raise DTypeError(f"{where} is {out.dtype}, but the result is {dtype}; convert it with dtype= or astype")
        if out.shape != shape:
            raise ShapeError(f"{where} has shape {out.shape}, but the result has shape {shape}")
        if isinstance(out, np.ndarray) and not out.flags.writeable:
            raise ArgumentError(f"{where} is read-only")


def has_layout(out: Array, layout: Layout) -> bool:
    """Whether a kernel can write a result with this layout straight into `out`."""
    strides = zip(out.shape, out.strides, layout.byte_strides)
    return out.dtype.isnative and out.flags.aligned and (not out.size or all(n == 1 or a == b for n, a, b in strides))


def deliver(result: Array, out: Array | None) -> Array:
    """The array to return for `result`, which is copied into `out` unless it is there already."""
    if out is None or out is result:
        return result
    out[...] = result
    return out
