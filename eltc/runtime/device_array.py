"""Arrays that stay on a GPU."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn, Protocol

import numpy as np

from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArgumentError, CallError, DeviceError
from eltc.runtime.arrays import as_bytes
from eltc.runtime.device import Device


class DeviceMemory(Protocol):
    known: Array | None  # the values of a small array that came from the host, until a kernel writes to it

    @property
    def device(self) -> Device: ...

    def read_into(self, data: Array) -> None:
        """Waits for all queued work, and fills the flat bytes `data`."""


class DeviceArray:
    """A C-ordered array in a GPU's memory, from `to_device` or a kernel. `np.asarray` waits and copies it back."""

    __slots__ = ("__weakref__", "_dtype", "_memory", "_shape")
    __array_ufunc__ = None  # NumPy would copy it to the host unasked

    def __init__(self, memory: DeviceMemory, dtype: DType, shape: tuple[int, ...]):
        self._memory, self._dtype, self._shape = memory, dtype, shape

    @property
    def dtype(self) -> DType:
        return self._dtype

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def ndim(self) -> int:
        return len(self._shape)

    @property
    def size(self) -> int:
        return math.prod(self._shape)

    @property
    def nbytes(self) -> int:
        return self.size * self._dtype.itemsize

    @property
    def device(self) -> str:
        """Such as "vulkan:0"."""
        return self._memory.device.name

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError("a DeviceArray cannot be read on the host without a copy")
        array = np.empty(self._shape, self._dtype)
        self._memory.read_into(as_bytes(array))
        return array if dtype is None else array.astype(dtype, copy=False)

    def _refuse(self, *_: Any) -> NoReturn:
        raise CallError("a DeviceArray has no operators; pass it to a kernel such as eltc.add, or to np.asarray")

    __bool__ = __eq__ = __ne__ = __getitem__ = __add__ = __sub__ = __mul__ = __truediv__ = _refuse
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return self._memory.device.place, (np.asarray(self),)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype}, device={self.device!r})"


def resident_device(name: str, values: Sequence[Any]) -> Device | None:
    """The device that holds the device arrays among `values`, or None if there are none."""
    devices = {value._memory.device for value in values if isinstance(value, DeviceArray)}
    if len(devices) > 1:
        names = " and ".join(sorted(device.name for device in devices))
        raise DeviceError(f"{name}: the arrays are on {names}; move them to one device with to_device")
    return devices.pop() if devices else None


def fingerprint(array: Array | DeviceArray | None) -> Hashable:
    """All about an array that a prepared call depends on."""
    if isinstance(array, np.ndarray):
        return array.dtype, array.shape, array.strides, array.flags.num
    return None if array is None else (array._dtype, array._shape, array._memory.device, array._memory.known is None)


def on_host(value: Any) -> Any:
    """`value`, or for a device array its values if those are known without waiting for the device."""
    return value._memory.known if type(value) is DeviceArray and value._memory.known is not None else value
