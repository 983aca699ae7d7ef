"""Compiles SPIR-V for an AMD GPU that is not there, with Mesa's RADV, and reads what the driver says of the result."""

from __future__ import annotations

import ctypes
import os
import re
import struct
from collections.abc import Iterator
from ctypes import addressof, byref, c_char, c_char_p, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

import eltc
from eltc.runtime.vulkan import structures as vk

_MAGIC = struct.pack("<I", 0x07230203)
_STORAGE_BUFFER, _COMPUTE_STAGE, _CAPTURE_STATISTICS_AND_CODE = 7, 0x20, 0xC0
_TEXT = c_char * 256


class Shader(NamedTuple):
    vector_instructions: int
    registers: int
    spills: int  # spilled registers, and bytes of scratch memory


def shaders_in(bytecode: bytes) -> Iterator[bytes]:
    """The SPIR-V modules of a .vmfb. Each lies in a flatbuffer, after its length in words."""
    for found in re.finditer(re.escape(_MAGIC), bytecode):
        (words,) = struct.unpack_from("<I", bytecode, found.start() - 4)
        yield bytecode[found.start() : found.start() + 4 * words]


def entry_point(spirv: bytes) -> str:
    return re.findall(rb"dispatch\d+", spirv)[0].decode()


def _record(kind: int, *fields: Any) -> Any:
    """A Vulkan structure of this sType, with these ctypes values after its pNext."""
    layout = [(f"field{number}", type(field)) for number, field in enumerate(fields)]
    record = type("Record", (vk.Chained,), {"TYPE": kind, "_fields_": layout})()
    for (name, _), field in zip(layout, fields):
        setattr(record, name, field.value if isinstance(field, _TEXT) else field)
    return record


def _at(record: Any) -> c_void_p:
    return c_void_p(addressof(record))


class Compiler:
    """It chooses the process's Vulkan driver, so it must come before any other use of Vulkan."""

    def __init__(self, family: str):
        drivers = sorted(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))
        if not drivers:
            raise eltc.DeviceError("counting needs Mesa's RADV: install Debian's mesa-vulkan-drivers and libvulkan1")
        os.environ.update(VK_ICD_FILENAMES=os.pathsep.join(map(str, drivers)), RADV_FORCE_FAMILY=family)
        os.environ.pop("VK_DRIVER_FILES", None)
        self._vulkan = ctypes.CDLL("libvulkan.so.1")
        application, physical, count = vk.ApplicationInfo(apiVersion=vk.api_version(1, 3)), c_void_p(), c_uint32(1)
        instance = self._create("Instance", vk.InstanceCreateInfo(pApplicationInfo=addressof(application)))
        if self._vulkan.vkEnumeratePhysicalDevices(instance, byref(count), byref(physical)) < 0 or not count.value:
            raise eltc.DeviceError(f"RADV has no GPU family {family}")
        self._device = self._open(physical)
        bindings = (c_uint32 * 6 * 32)(*((number, _STORAGE_BUFFER, 1, _COMPUTE_STAGE) for number in range(32)))
        sets = self._create("DescriptorSetLayout", _record(32, c_uint32(), c_uint32(32), _at(bindings)), self._device)
        constants = (c_uint32 * 3)(_COMPUTE_STAGE, 0, 128)
        layout = _record(30, c_uint32(), c_uint32(1), _at(sets), c_uint32(1), _at(constants))
        self._layout = self._create("PipelineLayout", layout, self._device)

    def _create(self, what: str, request: Any, *owner: c_void_p) -> c_void_p:
        handle = c_void_p()
        if status := getattr(self._vulkan, f"vkCreate{what}")(*owner, byref(request), None, byref(handle)):
            raise eltc.DeviceError(f"RADV: vkCreate{what} failed with status {status}")
        return handle

    def _open(self, physical: c_void_p) -> c_void_p:
        """With all the features that it has, but for checks of bounds."""
        statistics = _record(1000269000, c_uint32())
        version12 = vk.Vulkan12Features(pNext=addressof(statistics))
        features = vk.Features2(pNext=addressof(version12))
        self._vulkan.vkGetPhysicalDeviceFeatures2(physical, byref(features))
        features.graphics_and_indexing_features[0] = 0
        priority, extension = ctypes.c_float(1), c_char_p(b"VK_KHR_pipeline_executable_properties")
        queue = _record(2, c_uint32(), c_uint32(), c_uint32(1), _at(priority))
        layers = c_uint32(), c_void_p()
        request = _record(3, c_uint32(), c_uint32(1), _at(queue), *layers, c_uint32(1), _at(extension), c_void_p())
        request.pNext = addressof(features)
        return self._create("Device", request, physical)

    def _ask(self, function: str, pipeline: c_void_p, blank: Any) -> list[Any]:
        self._vulkan.vkGetDeviceProcAddr.restype = ctypes.CFUNCTYPE(ctypes.c_int, *[c_void_p] * 4)
        records, count = (type(blank) * 64)(*[blank] * 64), c_uint32(64)
        call = self._vulkan.vkGetDeviceProcAddr(self._device, f"vkGetPipelineExecutable{function}KHR".encode())
        call(self._device, byref(_record(1000269003, pipeline, c_uint32())), byref(count), records)
        return records[: count.value]

    def assembly(self, spirv: bytes) -> tuple[str, dict[str, int]]:
        """And the driver's statistics."""
        code, name = ctypes.create_string_buffer(spirv, len(spirv)), c_char_p(entry_point(spirv).encode())
        module = self._create("ShaderModule", _record(16, c_uint32(), c_size_t(len(spirv)), _at(code)), self._device)
        stage = _record(18, c_uint32(), c_uint32(_COMPUTE_STAGE), module, name, c_void_p())
        request = _record(29, c_uint32(_CAPTURE_STATISTICS_AND_CODE), stage, self._layout, c_void_p(), c_uint32())
        pipeline = c_void_p()
        if status := self._vulkan.vkCreateComputePipelines(
            self._device, None, 1, byref(request), None, byref(pipeline)
        ):
            raise eltc.DeviceError(f"RADV cannot compile a shader: status {status}")
        statistics = self._ask("Statistics", pipeline, _record(1000269004, _TEXT(), _TEXT(), c_uint32(), c_uint64()))
        blank = _record(1000269005, _TEXT(), _TEXT(), c_uint32(), c_size_t(1 << 23), c_void_p())
        text = ctypes.create_string_buffer(blank.field3)
        blank.field4 = addressof(text)  # each stage's text overwrites the last, and the assembly comes last
        stages = self._ask("InternalRepresentations", pipeline, blank)
        if stages[-1].field0 != b"Assembly":
            raise eltc.DeviceError("this build of RADV has no disassembler")
        return text.value.decode(), {each.field0.decode(): each.field3 for each in statistics}

    def counts(self, spirv: bytes) -> Shader:
        text, statistics = self.assembly(spirv)
        spills = sum(statistics[name] for name in ("Spilled SGPRs", "Spilled VGPRs", "Scratch size"))
        return Shader(len(re.findall(r"^\s+v_", text, re.MULTILINE)), statistics["VGPRs"], spills)
