"""Runs kernels on Vulkan devices."""

from eltc.runtime.vulkan.discovery import HOW_TO_GET_ONE, available, preferred
from eltc.runtime.vulkan.gpu import device, device_named, to_device
from eltc.runtime.vulkan.queue import synchronize

__all__ = ["HOW_TO_GET_ONE", "available", "device", "device_named", "preferred", "synchronize", "to_device"]
