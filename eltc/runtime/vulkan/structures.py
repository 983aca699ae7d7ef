"""The Vulkan structures that eltc reads, with the specification's names. Fields that it never reads are grouped."""

from __future__ import annotations

from ctypes import Structure, c_char, c_char_p, c_uint8, c_uint32, c_uint64, c_void_p
from typing import Any, ClassVar


def api_version(major: int, minor: int) -> int:
    return major << 22 | minor << 12


class Chained(Structure):
    """A structure that says what it is, and may point to a further one."""

    TYPE: ClassVar[int]
    _fields_: ClassVar[Any] = (("sType", c_uint32), ("pNext", c_void_p))

    def __init__(self, **fields: object):
        super().__init__(sType=self.TYPE, **fields)


class ApplicationInfo(Chained):
    TYPE = 0
    _fields_ = (
        ("pApplicationName", c_char_p),
        ("applicationVersion", c_uint32),
        ("pEngineName", c_char_p),
        ("engineVersion", c_uint32),
        ("apiVersion", c_uint32),
    )


class InstanceCreateInfo(Chained):
    TYPE = 1
    _fields_ = (
        ("flags", c_uint32),
        ("pApplicationInfo", c_void_p),
        ("enabledLayerCount", c_uint32),
        ("ppEnabledLayerNames", c_void_p),
        ("enabledExtensionCount", c_uint32),
        ("ppEnabledExtensionNames", c_void_p),
    )


class Limits(Structure):
    _fields_ = (
        ("image_and_uniform_limits", c_uint32 * 7),
        ("maxStorageBufferRange", c_uint32),
        ("allocation_limits", c_uint32 * 3),
        ("bufferImageGranularity", c_uint64),
        ("sparseAddressSpaceSize", c_uint64),
        ("set_sampler_and_uniform_limits", c_uint32 * 3),
        ("maxPerStageDescriptorStorageBuffers", c_uint32),
        ("descriptor_and_graphics_limits", c_uint32 * 34),
        ("maxComputeSharedMemorySize", c_uint32),
        ("maxComputeWorkGroupCount", c_uint32 * 3),
        ("maxComputeWorkGroupInvocations", c_uint32),
        ("later_limits", c_uint32 * 67),
    )


class Properties(Structure):
    _fields_ = (
        ("apiVersion", c_uint32),
        ("driverVersion", c_uint32),
        ("vendorID", c_uint32),
        ("deviceID", c_uint32),
        ("deviceType", c_uint32),
        ("deviceName", c_char * 256),
        ("pipelineCacheUUID", c_uint8 * 16),
        ("limits", Limits),
        ("sparseProperties", c_uint32 * 5),
    )


class Properties2(Chained):
    TYPE = 1000059001
    _fields_ = (("properties", Properties),)


class IdProperties(Chained):
    TYPE = 1000071004
    _fields_ = (
        ("deviceUUID", c_uint8 * 16),
        ("driverUUID", c_uint8 * 16),
        ("deviceLUID", c_uint8 * 8),
        ("deviceNodeMask", c_uint32),
        ("deviceLUIDValid", c_uint32),
    )


class FloatControlsProperties(Chained):
    """Each array is for float16, float32 and float64."""

    TYPE = 1000197000
    _fields_ = (
        ("independence", c_uint32 * 2),
        ("shaderSignedZeroInfNanPreserve", c_uint32 * 3),
        ("shaderDenormPreserve", c_uint32 * 3),
        ("shaderDenormFlushToZero", c_uint32 * 3),
        ("shaderRoundingModeRTE", c_uint32 * 3),
        ("shaderRoundingModeRTZ", c_uint32 * 3),
    )


class Features2(Chained):
    TYPE = 1000059000
    _fields_ = (
        ("graphics_and_indexing_features", c_uint32 * 39),
        ("shaderFloat64", c_uint32),
        ("shaderInt64", c_uint32),
        ("shaderInt16", c_uint32),
        ("later_features", c_uint32 * 13),
    )


class Vulkan11Features(Chained):
    TYPE = 49
    _fields_ = (("storageBuffer16BitAccess", c_uint32), ("later_features", c_uint32 * 11))


class Vulkan12Features(Chained):
    TYPE = 51
    _fields_ = (
        ("graphics_features", c_uint32 * 2),
        ("storageBuffer8BitAccess", c_uint32),
        ("storage_and_atomic_features", c_uint32 * 4),
        ("shaderFloat16", c_uint32),
        ("shaderInt8", c_uint32),
        ("later_features", c_uint32 * 38),
    )
