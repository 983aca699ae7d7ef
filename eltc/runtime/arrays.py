"""How the memory of a user's array is handed to a kernel."""

from __future__ import annotations

import types
from typing import NamedTuple

import numpy as np

from eltc.base.dtypes import Array
from eltc.base.layout import Layout, Order


def stored_order(array: Array) -> Order:
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


class OperandAccess(NamedTuple):
    """How a kernel reads arrays of one type, shape and strides: where they are, or from a copy."""

    layout: Layout  # of the array, or of its copy
    why_copied: str = ""

    @classmethod
    def of(cls, array: Array, *, gaps: bool = True, c_order: bool = False) -> OperandAccess:
        """How a kernel reads this array.

        Without `gaps`, an array with unused memory between its elements is copied. `c_order` copies all others.
        """
        dtype, shape = array.dtype.newbyteorder("="), array.shape
        strides = tuple(0 if n == 1 else stride // array.itemsize for n, stride in zip(shape, array.strides))
        offset = -sum(stride * (n - 1) for n, stride in zip(shape, strides) if stride < 0)
        layout = Layout(dtype, shape, strides, offset)
        reasons = {
            "it is not in this machine's byte order": not array.dtype.isnative,
            "it is misaligned": not array.flags.aligned,
            "it is not C-contiguous": c_order and not array.flags.c_contiguous,
            "it has gaps": not gaps and layout.nbytes > array.nbytes,
        }
        if reason := next((reason for reason, holds in reasons.items() if holds), ""):
            return cls(Layout.dense(dtype, shape, None if c_order else stored_order(array)), reason)
        return cls(layout)

    def readable(self, array: Array) -> Array:
        """`array`, or the copy that is read in its place."""
        if not self.why_copied:
            return array
        return np.array(array.transpose(self.layout.order), self.layout.dtype, order="C")


def buffer_of(array: Array, layout: Layout) -> Array:
    """All the memory that `array` spans, as writable bytes. IREE imports only what is writable and contiguous."""
    if array.flags.c_contiguous and array.flags.writeable:
        return as_bytes(np.asarray(array))
    return bytes_at(array, -layout.byte_offset, layout.nbytes)


def bytes_at(owner: Array, offset: int, length: int) -> Array:
    """A view of raw memory, from `offset` bytes past the first element of `owner`, which it keeps alive."""
    interface = {"version": 3, "typestr": "|u1", "shape": (length,), "data": (owner.ctypes.data + offset, False)}
    return np.asarray(types.SimpleNamespace(__array_interface__=interface, owner=owner))


def as_bytes(contiguous: Array) -> Array:
    return contiguous.reshape(-1).view(np.uint8)
