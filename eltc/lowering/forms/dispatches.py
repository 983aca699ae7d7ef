"""A function as scheduled dispatches, whose sizes are symbols."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from eltc.base import symbolic
from eltc.base.symbolic import Shape, Size
from eltc.lowering.forms.nests import Blocking
from eltc.lowering.forms.steps import Stage
from eltc.runtime.descriptor import Buffer, Piece, Slabs
from eltc.scalar.program import ScalarProgram


class Schedule(Protocol):
    """How a back end tiles, vectorizes and spreads a loop nest. It is hashable, and `str` describes it."""

    def allows_in_place(self, results: int) -> bool:
        """Whether each of so many results may be written over an input that is read at the same address."""


class Generic(NamedTuple):
    """One `linalg.generic`, tiled by IREE. A tile size of 0 leaves a loop whole."""

    group_tile: tuple[int, ...]
    thread_tile: tuple[int, ...]
    workgroup: tuple[int, ...] = ()  # its threads along x, y and z, where it has several
    vectorized: bool = True

    def allows_in_place(self, results: int) -> bool:
        return results == 1  # IREE may store one result before it has loaded all that the next needs

    def __str__(self) -> str:
        if self.workgroup:
            return f"linalg.generic, workgroups of {list(self.workgroup)} threads"
        return f"linalg.generic, blocks of {list(self.group_tile)}, vectors of {self.thread_tile[-1]}"


@dataclass(frozen=True)
class Dispatch:
    extents: Shape
    stage: Stage
    schedule: Schedule
    program: ScalarProgram = field(compare=False)  # it follows from the stage

    @property
    def phases(self) -> tuple[Dispatch, ...]:
        return (self,)

    @property
    def buffers(self) -> list[Buffer]:
        return self.stage.buffers

    @property
    def sizes(self) -> list[Size]:
        """All that its code needs to know."""
        return [*self.extents, *(access.address.expression() for access in self.stage.accesses)]

    @property
    def work(self) -> Size:
        """An estimate of its time on one core, in primitives and bytes."""
        streamed = [a.buffer for a in self.stage.accesses if a.buffer and not a.address.is_uniform]
        each = self.program.cost * self.program.widest // 8 + sum(buffer.dtype.itemsize for buffer in streamed)
        return symbolic.product(self.extents) * each

    def __str__(self) -> str:
        accesses = ", ".join(map(str, self.stage.accesses))
        return f"loops {list(self.extents)}: {self.schedule}\n  {accesses}"


@dataclass(frozen=True)
class Fused:
    """One dispatch that runs several phases on each block of rows."""

    phases: tuple[Dispatch, ...]
    steps: tuple[Size, ...]  # of each phase's outermost loop, for one row
    blocking: Blocking

    @property
    def buffers(self) -> list[Buffer]:
        """Those that it binds, with the written ones last."""
        written = {access.buffer for phase in self.phases for access in phase.stage.writes}
        used = dict.fromkeys(buffer for phase in self.phases for buffer in phase.buffers)
        return sorted((buffer for buffer in used if buffer not in dict(self.blocking.local)), key=written.__contains__)

    @property
    def sizes(self) -> list[Size]:
        spans = (size for x in self.blocking.spans for size in (x.first, x.rows, *(move.length for move in x.moves)))
        return [*self.blocking[:2], *self.steps, *spans, *(size for phase in self.phases for size in phase.sizes)]

    @property
    def work(self) -> Size:
        return sum(phase.work * self.blocking.repeats(number) for number, phase in enumerate(self.phases))

    def __str__(self) -> str:
        phases = textwrap.indent("\n".join(map(str, self.phases)), "  ")
        return f"{self.blocking}:\n{phases}"


class Code(NamedTuple):
    """All that decides a function's MLIR. Calls with equal code share one compilation."""

    buffers: tuple[Buffer, ...]
    sizes: tuple[str, ...]
    dispatches: tuple[Dispatch | Fused, ...]
    fast: bool


class Scheduled(NamedTuple):
    code: Code
    values: Mapping[str, Size]  # of a call's sizes, perhaps by ranged lengths; an export's come with each call
    in_place: frozenset[tuple[int, int]]  # the keys of a result and of an argument that it may be written over
    slabs: Slabs | None  # with a step for each of the code's buffers
    pieces: tuple[Piece, ...] = ()

    @property
    def likely_values(self) -> dict[str, int]:
        return {name: symbolic.estimate(value) for name, value in self.values.items()}

    def __str__(self) -> str:
        values = [f"{name} = {value}" for name, value in self.values.items()]
        return "\n".join([*values, *map(str, self.code.dispatches)])
