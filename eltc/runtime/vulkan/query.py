"""What each Vulkan device supports. IREE reports neither 64-bit types nor limits, so this asks the loader."""

from __future__ import annotations

import ctypes
import struct
import sys
from typing import NamedTuple

FEATURES = ("int8", "int16", "int64", "float64")
KINDS = ("discrete GPU", "integrated GPU", "virtual GPU", "other", "software")  # the most wanted first
_KIND_BY_CODE = ("other", "integrated GPU", "discrete GPU", "virtual GPU", "software")
_LOADER = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(sys.platform, "libvulkan.so.1")


class Abilities(NamedTuple):
    name: str
    kind: str
    features: tuple[str, ...]
    max_buffer_range: int
    max_bindings: int
    max_workgroup_size: int


def _structure(kind: int, layout: str, *fields: int, size: int = 0) -> ctypes.Array[ctypes.c_char]:
    """A Vulkan structure. `layout` is that of the fields after its type, of which the first is `pNext`."""
    data = struct.pack(f"@I{layout}", kind, *fields)
    return ctypes.create_string_buffer(data, max(size, len(data)))


def abilities() -> list[Abilities]:
    """In the loader's order, which is also IREE's. Empty where there is no loader or no driver."""
    try:
        vulkan = ctypes.CDLL(_LOADER)
    except OSError:
        return []
    application = _structure(0, "PPIPII", 0, 0, 0, 0, 0, 1 << 22 | 3 << 12)
    request = _structure(1, "PIPIPIP", 0, 0, ctypes.addressof(application), 0, 0, 0, 0)
    instance = ctypes.c_void_p()
    if vulkan.vkCreateInstance(request, None, ctypes.byref(instance)) != 0:
        return []
    try:
        count, handles = ctypes.c_uint32(64), (ctypes.c_void_p * 64)()
        if vulkan.vkEnumeratePhysicalDevices(instance, ctypes.byref(count), handles) < 0:
            return []
        return [_abilities(vulkan, ctypes.c_void_p(handle)) for handle in handles[: count.value]]
    finally:
        vulkan.vkDestroyInstance(instance, None)


def _abilities(vulkan: ctypes.CDLL, device: ctypes.c_void_p) -> Abilities:
    properties = ctypes.create_string_buffer(1024)  # VkPhysicalDeviceProperties; its limits start at byte 296
    vulkan.vkGetPhysicalDeviceProperties(device, properties)
    kind, name = struct.unpack_from("I256s", properties, 16)
    (buffer_range,), (bindings,), (threads,) = (struct.unpack_from("I", properties, 296 + n) for n in (28, 76, 232))
    version12 = _structure(51, "P", 0, size=256)
    version11 = _structure(49, "P", ctypes.addressof(version12), size=256)
    version10 = _structure(1000059000, "P", ctypes.addressof(version11), size=256)
    vulkan.vkGetPhysicalDeviceFeatures2(device, version10)
    core, second, third = (struct.unpack_from("48I", flags, 16) for flags in (version10, version11, version12))
    has = {
        "int8": third[2] and third[8],
        "int16": core[41] and second[0],
        "int64": core[40],
        "float64": core[39],
    }
    features = tuple(feature for feature in FEATURES if has[feature])
    return Abilities(name.split(b"\0")[0].decode(), _KIND_BY_CODE[kind], features, buffer_range, bindings, threads)
