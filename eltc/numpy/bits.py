"""np.packbits and np.unpackbits."""

from __future__ import annotations

import functools
import operator
from typing import Any

import numpy as np

from eltc.base import dtypes
from eltc.base.errors import ArgumentError, DTypeError
from eltc.graph.tracing import Tracer
from eltc.numpy.padding import pad
from eltc.numpy.registry import numpy_function
from eltc.ops.indexing import along, index
from eltc.ops.layout import normalize_axis


def _operand(name: str, a: Tracer, axis: Any, bitorder: str) -> tuple[Tracer, int, range]:
    """The array, the axis, and the place in its byte of each of eight bits."""
    if bitorder not in ("big", "little"):
        raise ArgumentError(f"{name}: bitorder is {bitorder!r}; accepted: 'big', 'little'")
    a = a.ravel() if axis is None or not a.ndim else a
    return a, normalize_axis(name, axis or 0, a.ndim), range(8)[:: -1 if bitorder == "big" else 1]


def _with_zeros(x: Tracer, axis: int, count: Any) -> Any:
    return pad(x, [(0, count if each == axis else 0) for each in range(x.ndim)])


@numpy_function
def packbits(a: Any, axis: int | None = None, bitorder: str = "big") -> Any:
    if a.dtype != dtypes.BOOL and a.dtype not in dtypes.INTEGERS:
        raise DTypeError(f"packbits: a is {a.dtype}; accepted: an array of integers or bools")
    a, axis, places = _operand("packbits", a, axis, bitorder)
    bits = _with_zeros(a.astype(bool).astype(dtypes.U8), axis, -a.shape[axis] % 8)
    bits = bits.reshape(*a.shape[:axis], (a.shape[axis] + 7) // 8, 8, *a.shape[axis + 1 :])
    return functools.reduce(operator.or_, (index(bits, along(axis + 1, i)) << n for i, n in enumerate(places)))


@numpy_function
def unpackbits(a: Any, axis: int | None = None, count: int | None = None, bitorder: str = "big") -> Any:
    if a.dtype != dtypes.U8:
        raise DTypeError(f"unpackbits: a is {a.dtype}; accepted: uint8")
    a, axis, places = _operand("unpackbits", a, axis, bitorder)
    masks = (1 << np.array(places, np.uint8)).reshape(8, *[1] * (a.ndim - 1 - axis))
    length = a.shape[axis] * 8
    bits = (a[along(axis + 1, None)] & masks != 0).astype(dtypes.U8)
    bits = bits.reshape(*a.shape[:axis], length, *a.shape[axis + 1 :])
    if count is not None and count < -length:
        raise ArgumentError("unpackbits: -count larger than number of elements")
    if count is not None and count > length:
        return _with_zeros(bits, axis, count - length)
    return index(bits, along(axis, slice(count)))
