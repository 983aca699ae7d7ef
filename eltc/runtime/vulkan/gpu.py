"""A Vulkan device as a `Device`."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from eltc.base import dtypes, limits
from eltc.base.arrays import as_array
from eltc.base.dtypes import Array
from eltc.base.errors import DeviceError, TargetError
from eltc.base.layout import Layout
from eltc.base.target_names import split_target
from eltc.runtime.arrays import OperandAccess, as_bytes
from eltc.runtime.device import Device
from eltc.runtime.device_array import DeviceArray
from eltc.runtime.launch import EmptyLaunch, Launch
from eltc.runtime.manifest import Requirements
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.program import Program
from eltc.runtime.vulkan import discovery
from eltc.runtime.vulkan.launch import VulkanLaunch, VulkanMemory, why_indirect
from eltc.runtime.vulkan.query import Abilities
from eltc.runtime.vulkan.queue import Queue, queue_of


@dataclass(frozen=True)
class VulkanDevice(Device):
    """A Vulkan device, by its index. It need not exist: code can be planned and printed without one."""

    requested: int | None = None  # its number, or None for the preferred device

    kind = "vulkan"
    has_own_memory = True
    keeps_subnormals = False
    elementary_error_factor = 2

    @property
    def index(self) -> int:
        return discovery.choose(self.requested)

    @property
    def name(self) -> str:
        return f"{self.kind}:{self.index}"

    @property
    def abilities(self) -> Abilities:
        return discovery.available()[self.index]

    @property
    def queue(self) -> Queue:
        return queue_of(self.index)

    def check_exists(self) -> None:
        discovery.choose(self.requested)

    def why_unsupported(self, needs: Requirements) -> str | None:
        try:
            own = self.abilities
        except DeviceError as error:
            return f"it is built for Vulkan, but {error}"
        if missing := [feature for feature in needs.features if feature not in own.features]:
            return f"it needs the Vulkan features {', '.join(missing)}, which {own.name} lacks"
        if (needs.workgroup_size or 0) > own.max_workgroup_size or (needs.bindings or 0) > own.max_bindings:
            return (
                f"it needs workgroups of {needs.workgroup_size} and {needs.bindings} bindings, but "
                f"{own.name} has {own.max_workgroup_size} and {own.max_bindings}"
            )
        return None

    def access(self, array: Any, *, c_order: bool = False) -> OperandAccess:
        if isinstance(array, DeviceArray):
            return OperandAccess(Layout.dense(array.dtype, array.shape))
        return OperandAccess.of(array, gaps=False, c_order=c_order)

    def place(self, array: Array) -> DeviceArray:
        host = np.asarray(array, order="C")
        known = host.copy() if host.size <= limits.MAX_KNOWN_ELEMENTS else None
        memory = VulkanMemory(VulkanDevice(self.index), self.queue.upload(as_bytes(host)), known)
        return DeviceArray(memory, host.dtype, host.shape)

    def load(self, program: Program) -> None:
        program.serial_context(self.queue.hal)

    def prepare(
        self,
        program: Callable[[], Program],
        plan: LaunchPlan,
        inputs: Sequence[OperandAccess],
        outs: Sequence[Any],
        resident: bool,
    ) -> Launch:
        queue = self.queue
        if plan.is_empty:
            return EmptyLaunch(plan, self.place if resident else np.asarray)
        return VulkanLaunch(program(), plan, inputs, queue, VulkanDevice(self.index) if resident else None)

    def why_indirect(self, plan: LaunchPlan, inputs: Sequence[Any], key: int, out: Any) -> str | None:
        return why_indirect(plan, inputs, key, out)

    def describe(self, plan: LaunchPlan) -> list[str]:
        return ["executor: iree, because only it runs Vulkan"]


def device(index: int | None = None) -> VulkanDevice:
    """The device with this number, or the preferred one, opened. Raises DeviceError if there is none."""
    return VulkanDevice(VulkanDevice(index).queue.index)


def device_named(target: str) -> VulkanDevice:
    name, index = split_target(target) if isinstance(target, str) else ("", None)
    if name != VulkanDevice.kind:
        raise TargetError(f'{target!r} is not a device; accepted: "vulkan", or "vulkan:N" for device N')
    return device(index)


def to_device(array: Any, target: str = "vulkan") -> DeviceArray:
    """Copies an array to a GPU: "vulkan" for the preferred one, or "vulkan:1" for a device by its number."""
    named = device_named(target)
    if isinstance(array, DeviceArray) and array.device == named.name:
        return array
    host = as_array(array, "to_device")
    return named.place(np.asarray(host, dtypes.canonical(host.dtype, "to_device")))
