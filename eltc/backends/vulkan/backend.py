"""A Vulkan target as a `Backend`."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from eltc.backends.vulkan.costs import GENERIC_COSTS, LOOKUP_WEIGHT, SHADER_COSTS, reduction_method
from eltc.backends.vulkan.generic_schedule import generic_schedule
from eltc.backends.vulkan.grouping import group_rows, is_row_reduction
from eltc.backends.vulkan.legalize import legalize_generic
from eltc.backends.vulkan.schedule import ShortRows, schedule_rows, schedule_tiles
from eltc.backends.vulkan.shader.emit import ShaderCode, emit_shader
from eltc.backends.vulkan.shader.memory import WORD
from eltc.backends.vulkan.short_rows import group_short_rows, has_short_rows
from eltc.backends.vulkan.target import Vulkan
from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.base.layout import Layout
from eltc.base.symbolic import Shape
from eltc.lowering.backend import Backend, Costs, ReducedAxis, ReductionMethod
from eltc.lowering.emit.generic import emit_generic
from eltc.lowering.forms.dispatches import Dispatch, Fused, Generic, Schedule
from eltc.lowering.forms.mlir import DispatchCode, Executable
from eltc.lowering.forms.nests import Group, LoopNest
from eltc.lowering.forms.steps import Stage
from eltc.runtime.device import Device
from eltc.runtime.manifest import Requirements
from eltc.runtime.vulkan import discovery, query
from eltc.runtime.vulkan.gpu import VulkanDevice
from eltc.scalar.machine import Abilities
from eltc.scalar.values import Value


def _uses_the_shader_template() -> bool:
    return os.environ.get("ELTC_VECTOR_TEMPLATE") != "0"


@dataclass(frozen=True)
class VulkanBackend(Backend):
    name: str
    gpu: Vulkan
    shader_template: bool = field(default_factory=_uses_the_shader_template)
    costs: Costs = field(default_factory=lambda: SHADER_COSTS if _uses_the_shader_template() else GENERIC_COSTS)
    unrolls: bool = True  # which keeps a row in registers, and takes a software driver seconds to compile
    buffer_range: int = query.MAX_BUFFER_RANGE
    cuts_joins: bool = False  # into a dispatch for each part, in place of one that reads all parts and selects

    kind = VulkanDevice.kind
    index_type = dtypes.I32
    word_bytes = WORD

    @property
    def max_size_symbols(self) -> int:
        """Vulkan promises 32 words of push constants. A `linalg.generic` may pass a size as an extent too."""
        return 31 if self.shader_template else 12

    @property
    def max_bindings(self) -> int:
        return self.gpu.max_bindings

    @property
    def max_buffer_bytes(self) -> int | None:
        return self.buffer_range if self.shader_template else None  # a `linalg.generic` cannot write a piece

    @property
    def writes_any_strides(self) -> bool:
        return self.cuts_joins

    @property
    def features(self) -> Sequence[str]:
        return self.gpu.features

    @property
    def abilities(self) -> Abilities:
        if not self.shader_template:
            return Abilities(integer_lanes=(dtypes.I32,))
        return Abilities(has_byte_primitives=True, integer_lanes=(dtypes.I32,), lookup_weights=(LOOKUP_WEIGHT,) * 2)

    def features_for(self, dtype: DType) -> set[str]:
        """A shader holds narrow types in words, and a `linalg.generic` in integers. float64 is worked on as int64."""
        if dtype.itemsize == 8:
            return {"int64", "float64"} if dtype == dtypes.F64 else {"int64"}
        is_free = self.shader_template or dtype.itemsize == 4 or dtype == dtypes.BOOL
        return set() if is_free else {f"int{8 * dtype.itemsize}"}

    def reduction_method(self, axis: ReducedAxis) -> ReductionMethod:
        return reduction_method(axis) if self.shader_template else super().reduction_method(axis)

    def group(self, nests: Sequence[LoopNest], scratch: list[Layout], results: Sequence[Layout]) -> list[Group]:
        if not self.shader_template:
            return super().group(nests, scratch, results)
        return group_short_rows(group_rows(nests, self.max_bindings), self.max_bindings)

    def schedule(self, nest: LoopNest, extents: Shape, stage: Stage, *, is_phase: bool) -> list[Dispatch]:
        chosen: Schedule
        if not self.shader_template:
            chosen = generic_schedule(extents, stage, self.gpu)
        elif has_short_rows(nest):
            chosen = ShortRows(self.gpu.workgroup_size)
        elif is_phase or is_row_reduction(nest):
            chosen = schedule_rows(nest)
        else:
            chosen = schedule_tiles(extents, stage, nest.program, self.gpu.workgroup_size)
        return [Dispatch(extents, stage, chosen, nest.program)]

    def legalize(self, roots: Sequence[Value], uniform: Collection[Value]) -> list[Value]:
        return legalize_generic(roots, self.gpu, self.name)

    def emit(self, dispatch: Dispatch | Fused) -> Executable:
        if isinstance(dispatch, Dispatch) and isinstance(dispatch.schedule, Generic):
            return emit_generic(dispatch, dispatch.schedule, self)
        return emit_shader(dispatch, self.gpu, self.name, unrolls=self.unrolls)

    def template_options(self) -> object:
        return {"shader_template": self.shader_template}

    def compiler_flags(self) -> list[str]:
        return []  # the module states the target

    def requirements(self, executables: Sequence[DispatchCode]) -> Requirements:
        features = sorted({name for executable in executables for name in executable.body.features})
        bindings = max((len(executable.body.bindings) for executable in executables), default=0)
        threads = (code.threads if isinstance(code, ShaderCode) else self.gpu.workgroup_size for code in executables)
        return Requirements(self.kind, tuple(features), max(threads, default=self.gpu.workgroup_size), bindings)

    def device(self, index: int | None) -> VulkanDevice:
        return VulkanDevice(index)

    def for_arguments(self, nbytes: int) -> Backend:
        """The parts of a join may lie further apart than a dispatch can bind."""
        return replace(self, cuts_joins=True) if self.shader_template and nbytes > self.buffer_range else self

    def for_device(self, device: Device) -> Backend:
        assert isinstance(device, VulkanDevice)
        if not discovery.available():  # the code can still be planned and printed
            return self
        own = device.abilities
        return replace(self, gpu=self.gpu.on(own), unrolls=own.kind != "software", buffer_range=own.max_buffer_range)
