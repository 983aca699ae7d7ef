"""The kinds of device, by the architecture that an artifact names."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from eltc.base.errors import ArtifactError
from eltc.runtime.cpu import processor
from eltc.runtime.cpu.device import CpuDevice
from eltc.runtime.device import Device
from eltc.runtime.manifest import Requirements
from eltc.runtime.vulkan.gpu import VulkanDevice

# Each takes the number of one of several devices, or None. A new kind of hardware adds its own.
DEVICES: Mapping[str, Callable[[int | None], Device]] = {
    **dict.fromkeys(processor.FEATURES, lambda index: CpuDevice()),
    VulkanDevice.kind: VulkanDevice,
}
_UNKNOWN = "it is built for the {!r} architecture, which this eltc does not know"


def device_for(needs: Requirements, index: int | None = None) -> Device:
    """The device for code with these requirements, which may still lack some. `index` picks one of several."""
    if needs.architecture not in DEVICES:
        raise ArtifactError(_UNKNOWN.format(needs.architecture))
    return DEVICES[needs.architecture](index)


def why_unsupported(needs: Requirements, index: int | None = None) -> str | None:
    if needs.architecture not in DEVICES:
        return _UNKNOWN.format(needs.architecture)
    return device_for(needs, index).why_unsupported(needs)
