"""The seam between the lowering and a kind of hardware. `eltc.backends` implements it for each."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Sequence
from typing import ClassVar, Literal, NamedTuple, TypeAlias

from eltc.base.dtypes import DType
from eltc.base.layout import Layout
from eltc.base.symbolic import Shape, Size
from eltc.lowering.forms.dispatches import Dispatch, Fused
from eltc.lowering.forms.mlir import DispatchCode, Executable
from eltc.lowering.forms.nests import Group, LoopNest
from eltc.lowering.forms.steps import Stage
from eltc.ops.summation import LANES
from eltc.runtime.device import Device
from eltc.runtime.manifest import Requirements
from eltc.scalar.machine import Abilities
from eltc.scalar.values import Value


class Costs(NamedTuple):
    """The constants of the cost model. Time has the unit of `ScalarProgram.weight`: a float32 sum takes 4."""

    near_byte: float  # to write a byte and read it back, while it stays in a block or a cache
    far_byte: float  # the same through memory
    nest: float  # to start one more loop nest
    spare_ops: float  # for each element, which a nest can do while it waits for memory
    hoisted_lanes: int  # what the inner loop does not change is computed once for a row, in so many lanes; 0 if not
    row_elements: int  # the longest row that a block can keep between its nests
    cache_bytes: int  # of temporaries that stay near: whole ones, or the rows that a halo needs
    divided_load: float = 0  # for a lane to divide its counter and load by itself; 0 where all lanes work that way
    # These keep the time to compile in proportion to the program.
    max_copies: int = 128  # steps that a nest may repeat to spare storing one value
    max_steps: int = 512  # in one nest
    max_regions: int = 32  # that a nest is cut into for its joins, beyond the parts of the first


class ReducedAxis(NamedTuple):
    length: Size
    stride: Size  # the elements of the axes that are faster in memory
    results: Size  # the elements of all other axes
    is_ordered: bool  # the order of summation applies


# Straight-line code; a loop on vectors along each row; the same for parts of a row, and then for their totals;
# or levels, each a loop of up to 16 steps for every element of its result.
ReductionMethod: TypeAlias = Literal["unrolled", "row", "parts", "levels"]


class Backend(ABC):
    """All that differs between targets. Two that are equal build the same code."""

    kind: ClassVar[str]  # as `Device.kind`; also the folder of its templates
    index_type: ClassVar[DType]  # for addresses that a body computes
    has_slow_gathers: ClassVar[bool] = False  # a load for each lane, where a GPU's threads each load anyway
    word_bytes: ClassVar[int] = 1  # its code touches memory in units of so many
    name: str  # the target's
    costs: Costs

    @property
    @abstractmethod
    def max_size_symbols(self) -> int:
        """The most symbols for sizes that a call's dispatch may have. Each is passed as a constant."""

    @property
    @abstractmethod
    def max_bindings(self) -> int:
        """Buffers in one dispatch."""

    @property
    def max_buffer_bytes(self) -> int | None:
        """How much of one buffer a dispatch can bind, where there is a limit."""
        return None

    @property
    @abstractmethod
    def writes_any_strides(self) -> bool:
        """Whether a nest may write with gaps or backwards, as to a strided `out=` or to one part of a join."""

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

    def reduction_method(self, axis: ReducedAxis) -> ReductionMethod:
        """How to reduce this axis. Any back end can run the two that this default chooses from."""
        return "unrolled" if isinstance(axis.length, int) and axis.length <= LANES else "levels"

    def group(self, nests: Sequence[LoopNest], scratch: list[Layout], results: Sequence[Layout]) -> list[Group]:
        """Divides the nests, in their order, into groups that each run as one dispatch.

        `scratch` has the layout of each scratch buffer. A group that keeps less of one changes its entry.
        """
        return [Group([nest]) for nest in nests]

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

    def for_arguments(self, nbytes: int) -> Backend:
        """This back end, for a call whose largest argument has so many bytes."""
        return self

    @abstractmethod
    def for_device(self, device: Device) -> Backend:
        """This back end, less what `device` lacks, for code that runs only there."""
