"""The seam between the lowering and a kind of hardware. `eltc.backends` implements it for each."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar

from eltc.base.dtypes import DType
from eltc.base.symbolic import Shape
from eltc.lowering.forms.dispatches import Dispatch, Fused
from eltc.lowering.forms.mlir import DispatchCode, Executable
from eltc.lowering.forms.nests import LoopNest
from eltc.lowering.forms.steps import Stage
from eltc.runtime.device import Device
from eltc.runtime.manifest import Requirements
from eltc.scalar.machine import Abilities
from eltc.scalar.values import Value


class Backend(ABC):
    """All that differs between targets. Two that are equal build the same code."""

    kind: ClassVar[str]  # as `Device.kind`; also the folder of its templates
    index_type: ClassVar[DType]  # for addresses that a body computes
    max_size_symbols: ClassVar[int]  # of a call's dispatch, each of which is passed as a constant
    name: str  # the target's

    @property
    @abstractmethod
    def max_bindings(self) -> int:
        """Buffers in one dispatch."""

    @property
    @abstractmethod
    def writes_any_strides(self) -> bool:
        """Whether a result may have gaps or run backwards."""

    @property
    @abstractmethod
    def works_by_rows(self) -> bool:
        """Whether one thread reduces a whole row, and takes a block of rows through several nests."""

    @property
    @abstractmethod
    def features(self) -> Sequence[str]:
        """The optional features that the target has."""

    @property
    @abstractmethod
    def abilities(self) -> Abilities: ...

    @abstractmethod
    def features_for(self, dtype: DType) -> set[str]:
        """The optional features that code needs to hold this type."""

    @abstractmethod
    def schedule(self, nest: LoopNest, extents: Shape, stage: Stage, *, is_phase: bool) -> list[Dispatch]:
        """The dispatches for `nest`, or one phase. They use `extents` and `stage`: the nest's, with symbolic sizes."""

    @abstractmethod
    def legalize(self, roots: Sequence[Value], uniform: Collection[Value]) -> list[Value]:
        """Rewrites primitives into those that the target has. `uniform` leaves are the same along the inner loop."""

    @abstractmethod
    def emit(self, dispatch: Dispatch | Fused) -> Executable: ...

    @abstractmethod
    def template_options(self) -> object:
        """What its templates get as `module.target`."""

    @abstractmethod
    def compiler_flags(self) -> list[str]: ...

    def library_compilers(self) -> int:
        """How many compilers may build a call's code side by side, as ELF libraries. 0 if its device needs bytecode."""
        return 0

    @abstractmethod
    def requirements(self, executables: Sequence[DispatchCode]) -> Requirements:
        """What a machine needs to run these."""

    @abstractmethod
    def device(self, index: int | None) -> Device:
        """The device that runs its code. `index` picks one of several."""

    @abstractmethod
    def for_device(self, device: Device) -> Backend:
        """This back end, less what `device` lacks, for code that runs only there."""
