"""A CPU target as a `Backend`."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace

from eltc.backends.common import MAX_BINDINGS
from eltc.backends.cpu.costs import COSTS, reduction_method
from eltc.backends.cpu.flags import COMPILER_FLAGS
from eltc.backends.cpu.grouping import group
from eltc.backends.cpu.legalize import legalize
from eltc.backends.cpu.llvm import llvm_target
from eltc.backends.cpu.machine.selection import vector_unit
from eltc.backends.cpu.schedule import choose_schedule
from eltc.backends.cpu.target import Cpu
from eltc.backends.cpu.terms import with_terms_in_their_sums
from eltc.backends.cpu.vector_dispatch import emit_on_vectors
from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.base.layout import Layout
from eltc.base.symbolic import Shape
from eltc.lowering.backend import Backend, Costs, ReducedAxis, ReductionMethod
from eltc.lowering.emit.generic import emit_generic
from eltc.lowering.forms.dispatches import Dispatch, Fused, Generic
from eltc.lowering.forms.mlir import DispatchCode, Executable
from eltc.lowering.forms.nests import Group, LoopNest
from eltc.lowering.forms.steps import Stage
from eltc.runtime.cpu.device import CpuDevice, why_not_native
from eltc.runtime.cpu.threads import thread_limit
from eltc.runtime.device import Device
from eltc.runtime.manifest import Requirements
from eltc.scalar.machine import Abilities
from eltc.scalar.values import Value


@dataclass(frozen=True)
class CpuBackend(Backend):
    name: str
    cpu: Cpu
    vector_template: bool = field(default_factory=lambda: os.environ.get("ELTC_VECTOR_TEMPLATE") != "0")
    library: str = ""  # a C identifier, if it builds an object file
    costs: Costs = COSTS

    kind = CpuDevice.kind
    index_type = dtypes.I64
    has_slow_gathers = True
    max_size_symbols = 28  # IREE passes up to 64 words, of which a size takes two

    @property
    def max_bindings(self) -> int:
        return MAX_BINDINGS

    @property
    def writes_any_strides(self) -> bool:
        return self.vector_template

    @property
    def features(self) -> Sequence[str]:
        return self.cpu.features

    @property
    def abilities(self) -> Abilities:
        lanes = (dtypes.I16, dtypes.I32)
        if not self.vector_template:
            return Abilities(integer_lanes=lanes)
        unit = vector_unit(self.cpu)
        return Abilities(
            has_byte_primitives=unit.has_byte_primitives,
            picks=unit.picks,
            has_float_maximum=self.cpu.architecture == "aarch64",
            fast_sum_lanes=64,
            has_high_product=unit.has_high_product,
            branches=True,
            has_fma=self.cpu.has_fma,
            integer_lanes=lanes,
            lookup_weights=unit.lookup_weights,
            calls=True,
        )

    def features_for(self, dtype: DType) -> set[str]:
        return set()

    def reduction_method(self, axis: ReducedAxis) -> ReductionMethod:
        return reduction_method(axis) if self.vector_template else super().reduction_method(axis)

    def group(self, nests: Sequence[LoopNest], scratch: list[Layout], results: Sequence[Layout]) -> list[Group]:
        return group(nests, scratch, results, self) if self.vector_template else super().group(nests, scratch, results)

    def schedule(self, nest: LoopNest, extents: Shape, stage: Stage, *, is_phase: bool) -> list[Dispatch]:
        chosen = choose_schedule(nest, stage, self.cpu, vector_template=self.vector_template, is_phase=is_phase)
        return [Dispatch(extents, stage, chosen, nest.program)]

    def legalize(self, roots: Sequence[Value], uniform: Collection[Value]) -> list[Value]:
        return legalize(roots, uniform, self.cpu, self.name, on_vectors=self.vector_template)

    def emit(self, dispatch: Dispatch | Fused) -> Executable:
        if isinstance(dispatch, Dispatch) and isinstance(dispatch.schedule, Generic):
            generic = replace(self, vector_template=False)
            return emit_generic(dispatch, dispatch.schedule, generic, block=dispatch.schedule.group_tile[0])
        if isinstance(dispatch, Fused) and self.cpu.architecture == "aarch64":  # AVX2 would spill the totals
            dispatch = with_terms_in_their_sums(dispatch)
        return emit_on_vectors(dispatch, self, self.cpu)

    def template_options(self) -> object:
        return llvm_target(self.cpu, self.library)

    def compiler_flags(self) -> list[str]:
        return [*COMPILER_FLAGS]

    def library_compilers(self) -> int:
        return 0 if why_not_native() else thread_limit()

    def requirements(self, executables: Sequence[DispatchCode]) -> Requirements:
        return Requirements(self.cpu.architecture, self.cpu.features)

    def device(self, index: int | None) -> CpuDevice:
        return CpuDevice()

    def for_device(self, device: Device) -> Backend:
        return self  # a target that this machine lacks is refused, and never narrowed
