"""Arrays that stay on a GPU."""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import Any, NoReturn

import numpy as np

from eltc import dtypes
from eltc.dtypes import Array, DType
from eltc.errors import ArgumentError, CallError, DeviceError
from eltc.runtime import vulkan
from eltc.runtime.arrays import as_array, as_bytes


class DeviceArray:
    """A C-ordered array in a GPU's memory, from `to_device` or a kernel. `np.asarray` waits and copies it back."""

    __slots__ = ("__weakref__", "_allocation", "_dtype", "_shape")
    __array_ufunc__ = None  # NumPy would copy it to the host unasked

    def __init__(self, allocation: vulkan.Allocation, dtype: DType, shape: tuple[int, ...]):
        self._allocation, self._dtype, self._shape = allocation, dtype, shape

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
        return self._allocation.device.name

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ArgumentError("a DeviceArray cannot be read on the host without a copy")
        array = np.empty(self._shape, self._dtype)
        self._allocation.device.download(self._allocation, as_bytes(array))
        return array if dtype is None else array.astype(dtype, copy=False)

    def _refuse(self, *_: Any) -> NoReturn:
        raise CallError("a DeviceArray has no operators; pass it to a kernel such as eltc.add, or to np.asarray")

    __bool__ = __eq__ = __ne__ = __getitem__ = __add__ = __sub__ = __mul__ = __truediv__ = _refuse
    __hash__ = object.__hash__

    def __reduce__(self) -> tuple[Any, ...]:
        return to_device, (np.asarray(self), self.device)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self._shape}, dtype={self._dtype}, device={self.device!r})"


def to_device(array: Any, target: str = "vulkan") -> DeviceArray:
    """Copies an array to a GPU: "vulkan" for the preferred one, or "vulkan:1" for a device by its number."""
    device = vulkan.device_named(target)
    if isinstance(array, DeviceArray) and array.device == device.name:
        return array
    host = as_array(array, "to_device")
    host = np.asarray(host, dtypes.canonical(host.dtype, "to_device"), order="C")
    return DeviceArray(device.upload(as_bytes(host)), host.dtype, host.shape)


def home(name: str, values: Sequence[Any]) -> vulkan.Device | None:
    """The device on which those of `values` live that are device arrays."""
    devices = {value._allocation.device for value in values if isinstance(value, DeviceArray)}
    if len(devices) > 1:
        names = " and ".join(sorted(device.name for device in devices))
        raise DeviceError(f"{name}: the arrays are on {names}; move them to one device with to_device")
    return devices.pop() if devices else None


def fingerprint(array: Array | DeviceArray | None) -> Hashable:
    """All about an array that a prepared call depends on."""
    if isinstance(array, np.ndarray):
        return array.dtype, array.shape, array.strides, array.flags.num
    return None if array is None else (array._dtype, array._shape, array._allocation.device)
