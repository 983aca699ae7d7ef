"""Users' arrays: what counts as one, and how its memory is handed to a kernel."""

from __future__ import annotations

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np

from eltc import symbolic
from eltc.dtypes import Array
from eltc.errors import ArgumentError, Error
from eltc.symbolic import Shape, Size


def python_number(value: Any) -> int | float | None:
    """`value` if it is weakly typed, which a bool or a NumPy scalar is not."""
    if isinstance(value, bool | np.generic):
        return None
    return int(value) if isinstance(value, int) else float(value) if isinstance(value, float) else None


def as_array(value: Any, where: str) -> Array:
    masked = sys.modules.get("numpy.ma")
    if masked is not None and isinstance(value, masked.MaskedArray):
        raise ArgumentError(f"{where}: a masked array would lose its mask; pass .filled(value) or .data")
    try:
        if isinstance(value, np.ndarray) or not hasattr(value, "__dlpack__"):
            return np.asarray(value)
        if (torch := sys.modules.get("torch")) is not None and isinstance(value, torch.Tensor):
            value, name = value.resolve_neg(), str(value.dtype).removeprefix("torch.")  # DLPack drops a lazy sign
            if name in ("bfloat16", "float8_e4m3fn", "float8_e5m2"):  # NumPy's DLPack import lacks these
                return np.from_dlpack(value.view(torch.int16 if name == "bfloat16" else torch.int8)).view(name)
        try:
            return np.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError):  # such as JAX's bfloat16, which its own conversion has
            if not hasattr(value, "__array__"):
                raise
            return np.asarray(value)
    except Error:
        raise
    except (ValueError, TypeError, BufferError, RuntimeError) as error:
        raise ArgumentError(f"{where}: cannot read this {type(value).__name__} as an array: {error}") from None


class View(NamedTuple):
    """Where an operand's elements are in its buffer, counted in elements."""

    shape: Shape
    strides: Shape
    offset: Size = 0

    @classmethod
    def dense(cls, shape: Shape) -> View:
        return cls(shape, symbolic.dense_strides(shape))


def stored_order(array: Array) -> tuple[int, ...]:
    """The axes, from the slowest to the fastest."""
    if array.flags.c_contiguous:
        return tuple(range(array.ndim))
    return tuple(sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis])))


class Reading(NamedTuple):
    """How a kernel reads arrays of one type, shape and strides."""

    view: View
    length: int  # of the buffer, in bytes
    before: int = 0  # the bytes of it before the first element, where strides are negative
    copied: str = ""  # why it cannot be read where it is
    order: tuple[int, ...] = ()  # of the copy

    @classmethod
    def of(cls, array: Array, *, gaps: bool = True, c_order: bool = False) -> Reading:
        """Without `gaps`, memory between the elements is worth a copy to leave out."""
        shape, itemsize = array.shape, array.itemsize
        strides = tuple(0 if n == 1 else stride // itemsize for n, stride in zip(shape, array.strides))
        reach = [stride * (n - 1) for n, stride in zip(shape, strides)]
        length = (sum(map(abs, reach)) + 1) * itemsize if array.size else 0
        reasons = {
            "it is not in this machine's byte order": not array.dtype.isnative,
            "it is misaligned": not array.flags.aligned,
            "it is not C-contiguous": c_order and not array.flags.c_contiguous,
            "it has gaps": not gaps and length > array.nbytes,
        }
        if copied := next((reason for reason, holds in reasons.items() if holds), ""):
            order = tuple(range(array.ndim)) if c_order else stored_order(array)
            return cls(View(shape, symbolic.dense_strides(shape, order)), array.nbytes, 0, copied, order)
        offset = -sum(distance for distance in reach if distance < 0)
        return cls(View(shape, strides, offset), length, offset * itemsize)

    def bytes_of(self, readable: Array) -> Array:
        """The buffer, which is valid while `readable` lives."""
        return np.frombuffer(memory_at(addresses(readable)[0] - self.before, self.length), np.uint8)

    def readable(self, array: Array) -> Array:
        """`array`, or the copy that is read in its place."""
        if not self.copied:
            return array
        return np.array(array.transpose(self.order), array.dtype.newbyteorder("="), order="C")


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
    """It keeps nothing alive."""
    return _MEMORY[start : start + length]


def as_bytes(contiguous: Array) -> Array:
    return contiguous.reshape(-1).view(np.uint8)
