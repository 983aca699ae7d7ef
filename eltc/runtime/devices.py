"""The kinds of device. A new back end adds its own here."""

from __future__ import annotations

from eltc.runtime.cpu.device import CpuDevice
from eltc.runtime.device import Device
from eltc.runtime.manifest import Requirements
from eltc.runtime.vulkan.gpu import VulkanDevice


def device_for(needs: Requirements, index: int | None = None) -> Device:
    """The device for code with these requirements, which may still lack some. `index` picks one of several."""
    return VulkanDevice(index) if needs.architecture == VulkanDevice.kind else CpuDevice()


def why_unsupported(needs: Requirements, index: int | None = None) -> str | None:
    return device_for(needs, index).why_unsupported(needs)
