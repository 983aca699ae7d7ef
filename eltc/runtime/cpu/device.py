"""The CPU as a `Device`. It reads and writes NumPy's own memory."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from eltc.base.dtypes import Array
from eltc.runtime.arrays import OperandAccess
from eltc.runtime.cpu import processor
from eltc.runtime.cpu.launch import CpuLaunch, hal_device, threads_for
from eltc.runtime.device import Device, Launch
from eltc.runtime.manifest import Requirements
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.pool import empty_results
from eltc.runtime.program import Program


@dataclass(frozen=True)
class CpuDevice(Device):
    kind = "cpu"
    has_own_memory = False
    elementary_error_factor = 1

    @property
    def name(self) -> str:
        return self.kind

    def check_exists(self) -> None:
        pass

    def why_unsupported(self, needs: Requirements) -> str | None:
        return processor.why_unsupported(needs.architecture, needs.features)

    def access(self, array: Any, *, c_order: bool = False) -> OperandAccess:
        return OperandAccess.of(array, c_order=c_order)

    def place(self, array: Array) -> Array:
        return array

    def load(self, program: Program) -> None:
        program.context(hal_device(1))

    def prepare(
        self,
        program: Callable[[], Program],
        plan: LaunchPlan,
        inputs: Sequence[OperandAccess],
        outs: Sequence[Any],
        resident: bool,
    ) -> Launch:
        if plan.is_empty:
            return lambda inputs, outs: empty_results(plan.results, outs)
        return CpuLaunch(program(), plan, inputs, outs).run

    def describe(self, plan: LaunchPlan) -> list[str]:
        return [f"threads: {threads_for(plan.work)}"]
