"""The arrays that a caller gives as `out=`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArgumentError, DTypeError, ShapeError
from eltc.base.layout import Layout, Order
from eltc.runtime.arrays import stored_order
from eltc.runtime.device_array import DeviceArray


def given_outs(name: str, out: Any) -> tuple[Any, ...]:
    """`out=` as a tuple, in which None asks for a new array."""
    outs = out if type(out) is tuple else (out,)
    for given in outs:
        if type(given) is np.ndarray or given is None:
            continue
        if not isinstance(given, np.ndarray | DeviceArray) or hasattr(given, "mask"):
            raise ArgumentError(f"{name}: out is a {type(given).__name__}; accepted: a NumPy array or a DeviceArray")
    return outs


def order_of(out: Array | DeviceArray) -> Order:
    return tuple(range(out.ndim)) if isinstance(out, DeviceArray) else stored_order(out)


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
