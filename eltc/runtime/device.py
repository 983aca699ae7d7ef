"""The seam between a call and the hardware that runs it. `cpu/` and `vulkan/` each implement it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from eltc.base.dtypes import Array
from eltc.runtime.arrays import OperandAccess
from eltc.runtime.launch import Launch
from eltc.runtime.manifest import Requirements
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.program import Program


class Device(ABC):
    """A light handle. Only `place`, `load` and `prepare` open the hardware."""

    kind: ClassVar[str]  # the name of its general target
    has_own_memory: ClassVar[bool]  # so that a NumPy array is copied there and back
    keeps_subnormals: ClassVar[bool]
    elementary_error_factor: ClassVar[int]  # how many times an op's error bound it may be off by

    @property
    @abstractmethod
    def name(self) -> str: ...

    @abstractmethod
    def check_exists(self) -> None:
        """Raises DeviceError if this machine does not have the device."""

    @abstractmethod
    def why_unsupported(self, needs: Requirements) -> str | None:
        """Why code with these requirements cannot run here, or None if it can."""

    @abstractmethod
    def access(self, array: Any, *, c_order: bool = False) -> OperandAccess:
        """How a kernel on this device reads arrays like this one."""

    @abstractmethod
    def place(self, array: Array) -> Any:
        """`array` in this device's memory."""

    @abstractmethod
    def load(self, program: Program) -> None:
        """Raises RuntimeError or ValueError if IREE cannot load the code here."""

    @abstractmethod
    def prepare(
        self,
        program: Callable[[], Program],
        plan: LaunchPlan,
        inputs: Sequence[OperandAccess],
        outs: Sequence[Any],
        resident: bool,
    ) -> Launch:
        """`outs` only show the layout of later ones. With `resident`, new results stay in the device's memory.

        `program` compiles, so it is not called for a plan whose results are empty.
        """

    @abstractmethod
    def why_indirect(self, plan: LaunchPlan, inputs: Sequence[Any], key: int, out: Any) -> str | None:
        """Why result `key` reaches `out` through a copy in this device's memory, or None if it is written there."""

    @abstractmethod
    def describe(self, plan: LaunchPlan) -> list[str]:
        """Lines for `.explain` on how the plan runs here."""
