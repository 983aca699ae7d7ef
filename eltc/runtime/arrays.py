"""How the memory of a user's array is handed to a kernel."""

from __future__ import annotations

import ctypes
import sys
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
        """Without `gaps`, an array with unused memory between its elements is copied. `c_order` copies all others."""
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

    def bytes_of(self, readable: Array) -> Array:
        """The buffer that the kernel is given. The caller must keep `readable` alive."""
        start = addresses(readable)[0] - self.layout.byte_offset
        return np.frombuffer(memory_at(start, self.layout.nbytes), np.uint8)


# All of this process's memory, as writable bytes. A slice of it lets IREE import any array, though IREE itself takes
# only writable, contiguous ones.
_MEMORY = memoryview((ctypes.c_char * (sys.maxsize & -8)).from_address(0)).cast("B")
_POINTERS = _MEMORY[object.__basicsize__ :].cast("P")
_POINTER_BYTES = _POINTERS.itemsize


def addresses(*arrays: Array) -> tuple[int, ...]:
    """Each one's `.ctypes.data`, ten times as fast: it is the first field of NumPy's public C structure."""
    found: tuple[int, ...] = ()
    for array in arrays:
        found += (_POINTERS[id(array) // _POINTER_BYTES],)
    return found


def memory_at(start: int, length: int) -> memoryview:
    """A view of raw memory. The caller must keep the array that owns it alive."""
    return _MEMORY[start : start + length]


def as_bytes(contiguous: Array) -> Array:
    return contiguous.reshape(-1).view(np.uint8)
