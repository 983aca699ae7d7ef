"""What each Vulkan device supports. IREE reports neither 64-bit types nor limits, so this asks the loader."""

from __future__ import annotations

import ctypes
import sys
from ctypes import addressof, byref
from typing import NamedTuple

from eltc.runtime.vulkan import structures as vk

NEEDED_VERSION = (1, 3)
MAX_BUFFER_RANGE = 2**31 - 256  # shaders count bytes in 32 bits
# What a device promises about floats once a shader asks for it. "float16" is all three for conversions to that type.
FLOAT_CONTROLS = ("special_values", "round_to_nearest", "subnormals", "float16")
FEATURES = ("int8", "int16", "int64", "float64", *FLOAT_CONTROLS)
KINDS = ("discrete GPU", "integrated GPU", "virtual GPU", "other", "software")  # the most wanted first
_KIND_BY_CODE = ("other", "integrated GPU", "discrete GPU", "virtual GPU", "software")
_ENUMERATE_PORTABILITY = 1
_LOADER = {"win32": "vulkan-1.dll", "darwin": "libvulkan.1.dylib"}.get(sys.platform, "libvulkan.so.1")


class Abilities(NamedTuple):
    name: str
    kind: str
    features: tuple[str, ...]
    max_buffer_range: int
    max_bindings: int
    max_workgroup_size: int
    version: tuple[int, int]  # of Vulkan
    uuid: str  # in hex, which is how IREE names the device


def abilities() -> list[Abilities]:
    """What each Vulkan device can do, in the loader's order. Empty where there is no loader or no driver."""
    try:
        vulkan = ctypes.CDLL(_LOADER)
    except OSError:
        return []
    # A loader hides drivers such as MoltenVK unless it is asked for them, and an old one refuses that request.
    if (instance := _instance(vulkan, portability=True) or _instance(vulkan, portability=False)) is None:
        return []
    try:
        count, handles = ctypes.c_uint32(64), (ctypes.c_void_p * 64)()
        if vulkan.vkEnumeratePhysicalDevices(instance, byref(count), handles) < 0:
            return []
        return [_abilities(vulkan, ctypes.c_void_p(handle)) for handle in handles[: count.value]]
    finally:
        vulkan.vkDestroyInstance(instance, None)


def _instance(vulkan: ctypes.CDLL, *, portability: bool) -> ctypes.c_void_p | None:
    application = vk.ApplicationInfo(apiVersion=vk.api_version(*NEEDED_VERSION))
    extension, instance = ctypes.c_char_p(b"VK_KHR_portability_enumeration"), ctypes.c_void_p()
    request = vk.InstanceCreateInfo(
        flags=_ENUMERATE_PORTABILITY * portability,
        pApplicationInfo=addressof(application),
        enabledExtensionCount=int(portability),
        ppEnabledExtensionNames=addressof(extension),
    )
    return instance if vulkan.vkCreateInstance(byref(request), None, byref(instance)) == 0 else None


def _abilities(vulkan: ctypes.CDLL, device: ctypes.c_void_p) -> Abilities:
    controls, version12 = vk.FloatControlsProperties(), vk.Vulkan12Features()
    identity = vk.IdProperties(pNext=addressof(controls))
    version11 = vk.Vulkan11Features(pNext=addressof(version12))
    both, core = vk.Properties2(pNext=addressof(identity)), vk.Features2(pNext=addressof(version11))
    properties, limits = both.properties, both.properties.limits
    vulkan.vkGetPhysicalDeviceProperties(device, byref(properties))
    version = properties.apiVersion >> 22 & 0x7F, properties.apiVersion >> 12 & 0x3FF
    if version >= NEEDED_VERSION:  # an older driver may lack these functions
        vulkan.vkGetPhysicalDeviceProperties2(device, byref(both))
        vulkan.vkGetPhysicalDeviceFeatures2(device, byref(core))
    has = {
        "int8": version12.storageBuffer8BitAccess and version12.shaderInt8,
        "int16": version11.storageBuffer16BitAccess and core.shaderInt16,
        "int64": core.shaderInt64,
        "float64": core.shaderFloat64,
    }
    modes = controls.shaderSignedZeroInfNanPreserve, controls.shaderRoundingModeRTE, controls.shaderDenormPreserve
    for name, (_, single, double) in zip(FLOAT_CONTROLS, modes):
        has[name] = single and (double or not core.shaderFloat64)
    has["float16"] = version12.shaderFloat16 and all(half for half, _, _ in modes)
    return Abilities(
        properties.deviceName.decode(errors="replace"),
        _KIND_BY_CODE[properties.deviceType],
        tuple(feature for feature in FEATURES if has[feature]),
        min(limits.maxStorageBufferRange, MAX_BUFFER_RANGE),
        limits.maxPerStageDescriptorStorageBuffers,
        limits.maxComputeWorkGroupInvocations,
        version,
        bytes(identity.deviceUUID).hex(),
    )
