"""A function as loop nests over buffers, before any tuning."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eltc.base.dtypes import Array, DType
from eltc.base.layout import Layout
from eltc.base.symbolic import Condition, Shape, Size
from eltc.base.weak import Fit
from eltc.graph.nodes import Node
from eltc.lowering.forms.loops import Loop
from eltc.lowering.forms.steps import Stage
from eltc.runtime.descriptor import Buffer
from eltc.scalar.program import ScalarProgram


class NumberSlot(NamedTuple):
    """A number that the host converts for each call, into the "numbers" buffer of its type."""

    node: Node
    dtype: DType
    how: Fit
    where: str


class LoopNest(NamedTuple):
    loops: Sequence[Loop]  # the outermost first
    stage: Stage
    program: ScalarProgram  # the stage's steps as primitives

    @property
    def extents(self) -> Shape:
        return tuple(loop.extent for loop in self.loops)

    def __str__(self) -> str:
        loops = ", ".join(f"#{axis} < {extent}" for axis, extent in enumerate(self.extents))
        return f"for {loops}:\n{textwrap.indent(str(self.stage), '  ')}"


class Blocking(NamedTuple):
    """How several nests run as one dispatch: a workgroup takes a block of rows through each nest in turn."""

    rows: Size  # it divides the extent of each nest's outermost loop
    block: Size  # the rows of one workgroup
    local: tuple[tuple[Buffer, int], ...]  # scratch that holds only a block, on the stack, and its room in elements


class Group(NamedTuple):
    nests: Sequence[LoopNest]
    blocking: Blocking | None = None  # None for one nest alone

    def __str__(self) -> str:
        text = "\n".join(map(str, self.nests))
        if self.blocking is None:
            return text
        return f"for each {self.blocking.block} of {self.blocking.rows} rows:\n{textwrap.indent(text, '  ')}"


class Nests(NamedTuple):
    groups: Sequence[Group]  # in the order in which they run
    results: Sequence[Layout]
    scratch: Sequence[Layout]
    constants: Sequence[Array]
    slots: Mapping[DType, Sequence[NumberSlot]]
    conditions: Sequence[Condition]

    @property
    def nests(self) -> list[LoopNest]:
        return [nest for group in self.groups for nest in group.nests]

    def check(self) -> None:
        for nest in self.nests:
            nest.stage.check(len(nest.loops))
            nest.program.check()

    def primitives(self) -> str:
        return "\n".join(str(nest.program) for nest in self.nests)

    def __str__(self) -> str:
        return "\n".join(map(str, self.groups))
