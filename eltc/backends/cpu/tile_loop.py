"""One loop of the vector template: the loads, the body and the stores of a tile."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from eltc.backends.cpu import shuffles
from eltc.backends.cpu.machine.selection import select_instructions, vector_unit
from eltc.backends.cpu.schedule import Tiled
from eltc.backends.cpu.target import Cpu
from eltc.base import symbolic
from eltc.base.symbolic import Size, minimum
from eltc.lowering.backend import Backend
from eltc.lowering.emit.body import emit_body
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.loops import Address
from eltc.lowering.forms.mlir import Body, IndexStep
from eltc.lowering.forms.steps import Access
from eltc.scalar.machine import BYTE_PRIMITIVES

_MAX_REPEATED_CODE = 1000  # primitives

Lane: TypeAlias = tuple[int, ...]  # its place in the tile
# How often a load runs. LLVM cannot hoist one by itself, since it cannot tell that no store changes it.
Level: TypeAlias = Literal["workgroup", "row", "tile"]


class Transfer(NamedTuple):
    """The load or store of one operand's tile."""

    name: str
    binding: int
    type: str
    pieces: Sequence[tuple[str, int, int]]  # each one's address, length, and start in the concatenation of all
    total: int
    masks: Sequence[Sequence[int]]  # the shuffle from that concatenation for each part, or into each piece of a store
    level: Level
    itemsize: int


class TileLoop(NamedTuple):
    body: Body
    lanes: int
    part: int  # the lanes that the body takes at a time
    steps: Sequence[str]  # along rows and columns
    span: Sequence[str]  # the first column, and the end
    loads: Sequence[Transfer]
    stores: Sequence[Transfer]
    counters: Mapping[int, tuple[str, Sequence[int]]]  # a counter at the tile's start, and each lane's from there
    addresses: Mapping[Level, Sequence[IndexStep]]


@dataclass
class TileLoops:
    """Makes the loops of one dispatch."""

    dispatch: Dispatch
    schedule: Tiled
    backend: Backend
    cpu: Cpu
    sizes: Mapping[str, str]
    prologue: IndexCode
    origin: Mapping[int, Size]  # the counters of all loops but the row and the column

    def loop(self, steps: tuple[int, int], span: Sequence[str], exact: bool) -> TileLoop:
        """Unless it is `exact`, a tile that would pass the end of a loop steps back."""
        stage, (shape, column, row) = self.dispatch.stage, (list(self.schedule.tile), *self.schedule[1:3])
        names = {**self.prologue.names, "row": "row", "column": "column"}
        codes: dict[Level, IndexCode] = {
            "workgroup": IndexCode("w", names),
            "row": IndexCode("r", names),
            "tile": IndexCode("u", names),
        }
        at = dict(self.origin)
        for axis, name, step in zip((row, column), ("row", "column"), steps):
            if axis is not None:
                here, last = symbolic.symbol(name), self.dispatch.extents[axis] - step
                at[axis] = here if exact or step == 1 else codes["tile"].bind(minimum(here, last))
                shape[axis] = step
        table_axes = sorted({axis for read in stage.tables for axis in stage.reads[read].address.axes})
        lanes = shuffles.lanes(shape, slowest=table_axes)
        part = self._part(len(lanes))
        parts = [lanes[start : start + part] for start in range(0, len(lanes), part)]
        body, computed = self._body(parts)

        def level_of(address: Address) -> Level:
            if address.strides[column] == 0 and (row is None or address.strides[row] == 0):
                return "workgroup"
            return "row" if address.strides[column] == 0 and steps[0] == 1 else "tile"

        def transfer(name: str, access: Access, groups: Sequence[Sequence[Lane]], entries: int = 0) -> Transfer:
            """A store has no `groups`. A table has one lane in each, and loads its `entries` for that lane."""
            (buffer, address), level = access, level_of(access.address) if groups else "tile"
            wanted = [(*lane, entry) for group in groups or [lanes] for lane in group for entry in range(entries or 1)]
            pieces, places = shuffles.pieces(wanted, (*address.strides, 1), gaps=bool(groups))
            if groups:
                length = len(places) // len(groups)
                masks = [places[start : start + length] for start in range(0, len(places), length)]
            else:
                order = sorted(range(len(places)), key=places.__getitem__)
                masks = [order[start : start + length] for _, length, start in pieces]
            base = codes[level].bind(address.offset + sum(at[axis] * s for axis, s in enumerate(address.strides)))
            placed = [(codes[level].emit(base + offset), length, start) for offset, length, start in pieces]
            assert buffer is not None
            binding = stage.buffers.index(buffer)
            total = sum(piece.length for piece in pieces)
            return Transfer(name, binding, body.bindings[binding], placed, total, masks, level, buffer.dtype.itemsize)

        loads = [
            transfer(
                f"x{i}", read, [part[:1] for part in parts] if i in stage.tables else parts, stage.tables.get(i, 0)
            )
            for i, read in enumerate(stage.reads)
            if i not in computed
        ]
        return TileLoop(
            body,
            len(lanes),
            part,
            steps=[self.prologue.emit(step) for step in steps],
            span=span,
            loads=loads,
            stores=[transfer(f"y{i}", write, ()) for i, write in enumerate(stage.writes)],
            counters={
                axis: (codes["tile"].emit(at[axis]), [lane[axis] for lane in lanes]) for axis in body.int_counters
            },
            addresses={level: code.steps for level, code in codes.items()},
        )

    def _part(self, lanes: int) -> int:
        program = self.dispatch.program
        if lanes % self.cpu.vector_bytes == 0 and not program.machine_primitives.isdisjoint(BYTE_PRIMITIVES):
            return self.cpu.vector_bytes
        # LLVM picks its best instructions only for vectors whose length is a power of two.
        part = lanes & -lanes
        return lanes if part < 8 or lanes // part * program.cost > _MAX_REPEATED_CODE else part

    def _body(self, parts: Sequence[Sequence[Lane]]) -> tuple[Body, list[int]]:
        """The instructions for one part, and the reads that they gather."""
        stage, unit, lanes = self.dispatch.stage, vector_unit(self.cpu), len(parts[0])
        varying = {axis for part in parts for axis, places in enumerate(zip(*part)) if len(set(places)) > 1}
        splats = [i for i, read in enumerate(stage.reads) if varying.isdisjoint(read.address.axes)]
        in_registers = splats if unit.has_byte_primitives and lanes == unit.lanes else []
        computed = [
            i
            for i, (buffer, address) in enumerate(stage.reads)
            if buffer is None or address.irregular != 0 or (i in stage.tables and i not in in_registers)
        ]
        select = functools.partial(select_instructions, unit=unit, lanes=lanes, splats={f"x{i}" for i in splats})
        return emit_body(self.dispatch, self.backend, computed, self.sizes, select_instructions=select), computed
