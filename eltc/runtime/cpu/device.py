"""The CPU as a `Device`. It reads and writes NumPy's own memory, through one of two executors."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from eltc.base.dtypes import Array
from eltc.base.errors import ArgumentError, DeviceError, warn
from eltc.runtime import launcher
from eltc.runtime.arrays import OperandAccess
from eltc.runtime.cpu import iree_executor, launch, native_executor, processor
from eltc.runtime.device import Device
from eltc.runtime.launch import EmptyLaunch, Launch
from eltc.runtime.manifest import Requirements
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.program import Program


def why_not_native() -> str | None:
    """Why IREE's runtime executes CPU code, or None if the C launcher does."""
    asked = os.environ.get("ELTC_EXECUTOR", "")
    if asked not in ("", "native", "iree"):
        raise ArgumentError(f"ELTC_EXECUTOR is {asked!r}; accepted: native, iree")
    if asked == "native" and launcher.WHY_UNAVAILABLE:
        raise DeviceError(f"ELTC_EXECUTOR is native, but {launcher.WHY_UNAVAILABLE}")
    return "ELTC_EXECUTOR is iree" if asked == "iree" else launcher.WHY_UNAVAILABLE


def describe_executor() -> str:
    reason = why_not_native()
    return f"iree, because {reason}" if reason else "native, because the C launcher is built"


@dataclass(frozen=True)
class CpuDevice(Device):
    kind = "cpu"
    has_own_memory = False
    keeps_subnormals = True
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
        program.load(iree_executor.hal_device(1))

    def prepare(
        self,
        program: Callable[[], Program],
        plan: LaunchPlan,
        inputs: Sequence[OperandAccess],
        outs: Sequence[Any],
        resident: bool,
    ) -> Launch:
        if plan.is_empty:
            return EmptyLaunch(plan, self.place)
        code = program()
        if why_not_native() is None and plan.descriptor.dispatches is not None:
            try:
                libraries = code.libraries()
            except ValueError as error:
                warn(f"{plan.name} runs on IREE's executor, whose calls are slower, because {error}", RuntimeWarning)
            else:
                return native_executor.NativeLaunch(libraries, plan, inputs, outs)
        return iree_executor.IreeLaunch(code, plan, inputs)

    def why_indirect(self, plan: LaunchPlan, inputs: Sequence[Any], key: int, out: Any) -> str | None:
        return launch.why_indirect(plan, inputs, key, out)

    def describe(self, plan: LaunchPlan) -> list[str]:
        executor = iree_executor if why_not_native() else native_executor
        return [f"threads: {executor.thread_count(plan)}", f"executor: {describe_executor()}"]
