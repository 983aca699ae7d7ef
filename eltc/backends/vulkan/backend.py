"""A Vulkan target as a `Backend`."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from eltc.backends.vulkan.legalize import legalize
from eltc.backends.vulkan.schedule import split_and_schedule
from eltc.backends.vulkan.target import Vulkan
from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.base.symbolic import Shape
from eltc.lowering.backend import Backend, Costs
from eltc.lowering.emit.generic import emit_generic
from eltc.lowering.forms.dispatches import Dispatch, Fused, Generic
from eltc.lowering.forms.mlir import DispatchCode, Executable
from eltc.lowering.forms.nests import LoopNest
from eltc.lowering.forms.steps import Stage
from eltc.runtime.device import Device
from eltc.runtime.manifest import Requirements
from eltc.runtime.vulkan import discovery
from eltc.runtime.vulkan.gpu import VulkanDevice
from eltc.scalar.machine import Abilities
from eltc.scalar.values import Value

# By a roofline, a GPU has 10 to 16 instructions for each byte moved, and a dispatch takes some microseconds.
_COSTS = Costs(near_byte=24, far_byte=96, nest=2e7, spare_ops=8, hoisted_lanes=0, row_elements=0, cache_bytes=0)


@dataclass(frozen=True)
class VulkanBackend(Backend):
    name: str
    gpu: Vulkan
    costs: Costs = _COSTS

    kind = VulkanDevice.kind
    index_type = dtypes.I32
    max_size_symbols = 12  # Vulkan promises 32 words of push constants, and a size may be passed as an extent too

    @property
    def max_bindings(self) -> int:
        return self.gpu.max_bindings

    @property
    def writes_any_strides(self) -> bool:
        return False

    @property
    def features(self) -> Sequence[str]:
        return self.gpu.features

    @property
    def abilities(self) -> Abilities:
        """A branch would keep IREE from loading vectors, and a GPU's arithmetic is cheaper than its look-ups."""
        return Abilities(integer_lanes=(dtypes.I32,))

    def features_for(self, dtype: DType) -> set[str]:
        """Halves and narrower floats are integers in a shader, and float64 is guarded with integer ops."""
        if dtype == dtypes.F64:
            return {"float64", "int64"}
        return set() if dtype.itemsize == 4 else {f"int{8 * dtype.itemsize}"}

    def schedule(self, nest: LoopNest, extents: Shape, stage: Stage, *, is_phase: bool) -> list[Dispatch]:
        return [Dispatch(*part, nest.program) for part in split_and_schedule(extents, stage, nest.program, self.gpu)]

    def legalize(self, roots: Sequence[Value], uniform: Collection[Value]) -> list[Value]:
        return legalize(roots, uniform, self.gpu, self.name)

    def emit(self, dispatch: Dispatch | Fused) -> Executable:
        assert isinstance(dispatch, Dispatch) and isinstance(dispatch.schedule, Generic)
        return emit_generic(dispatch, dispatch.schedule, self)

    def template_options(self) -> object:
        return None

    def compiler_flags(self) -> list[str]:
        return []  # the module states the target

    def requirements(self, executables: Sequence[DispatchCode]) -> Requirements:
        features = sorted({name for executable in executables for name in executable.body.features})
        bindings = max((len(executable.body.bindings) for executable in executables), default=0)
        return Requirements(self.kind, tuple(features), self.gpu.workgroup_size, bindings)

    def device(self, index: int | None) -> VulkanDevice:
        return VulkanDevice(index)

    def for_device(self, device: Device) -> Backend:
        assert isinstance(device, VulkanDevice)
        if not discovery.available():  # the code can still be planned and printed
            return self
        return VulkanBackend(self.name, self.gpu.within(device.abilities))
