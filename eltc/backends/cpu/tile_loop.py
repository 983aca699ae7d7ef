"""One loop of the vector template: the loads, the body and the stores of a tile."""

from __future__ import annotations

import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

from eltc.backends.cpu import shuffles
from eltc.backends.cpu.machine.selection import select_instructions, vector_unit
from eltc.backends.cpu.target import Cpu
from eltc.base import symbolic
from eltc.base.symbolic import Size, minimum
from eltc.lowering.backend import Backend
from eltc.lowering.emit.body import emit_body
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.loops import Address, counter
from eltc.lowering.forms.mlir import Body, IndexStep
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import Buffer
from eltc.scalar.machine import BYTE_PRIMITIVES

_MAX_REPEATED_CODE = 1000  # primitives
_CACHE_LINE = 64  # bytes
_MAX_INTERLEAVING = 8  # elements between writes that are stored together

Lane: TypeAlias = tuple[int, ...]  # its place in the tile
# How often a load runs. LLVM cannot hoist one by itself, since it cannot tell that no store changes it.
# A step is one of a reduced loop inside the tile.
Level: TypeAlias = Literal["workgroup", "row", "tile", "step"]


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
    prefetched: Sequence[str] = ()  # addresses
    results: Sequence[int] = ()  # those of the body that a store takes; several where they interleave in memory
    steps: Sequence[Sequence[int]] = ()  # shuffles of a load's whole concatenation, which come before `masks`


class TileLoop(NamedTuple):
    body: Body
    lanes: int
    part: int  # the lanes that the body takes at a time
    steps: Sequence[str]  # along rows and columns
    loads: Sequence[Transfer]
    stores: Sequence[Transfer]
    counters: Mapping[int, tuple[str, Sequence[int]]]  # a counter at the tile's start, and each lane's from there
    addresses: Mapping[Level, Sequence[IndexStep]]


def address_at(address: Address, counters: Mapping[int, Size]) -> Size:
    irregular = symbolic.substitute(address.irregular, {str(counter(axis)): at for axis, at in counters.items()})
    return address.offset + irregular + sum(counters[axis] * s for axis, s in enumerate(address.strides) if s != 0)


class Setting(NamedTuple):
    """What the dispatch around a nest decides."""

    backend: Backend
    cpu: Cpu
    sizes: Mapping[str, str]  # each symbol's name in the MLIR
    is_phase: bool = False  # its loops are those of one block
    ahead: Mapping[Buffer, Size] = {}  # it prefetches these buffers, so many elements past what it reads


@dataclass
class TileLoops:
    """Makes the loops of one nest."""

    dispatch: Dispatch
    setting: Setting
    prologue: IndexCode
    tile: Sequence[int]
    row: int | None
    column: int
    origin: Mapping[int, Size]  # the counters of all loops but the row and the column

    def loop(self, steps: tuple[int, int], exact: bool) -> TileLoop:
        """The loop over tiles of these steps.

        Unless it is `exact`, a tile that would pass the end of a loop steps back.
        """
        stage, shape, column, row = self.dispatch.stage, list(self.tile), self.column, self.row
        names = {**self.prologue.names, "row": "row", "column": "column", "step": "step"}
        codes: dict[Level, IndexCode] = {
            level: IndexCode(prefix, names) for level, prefix in zip(get_args(Level), "wrus")
        }
        at = dict(self.origin)
        for axis, name, step in zip((row, column), ("row", "column"), steps):
            if axis is not None:
                here, last = symbolic.symbol(name), self.dispatch.extents[axis] - step
                at[axis] = here if exact or step == 1 else codes["tile"].bind(minimum(here, last))
                shape[axis] = step
        codes["step"].names = codes["tile"].names
        innermost: Level = "step" if stage.reduction and not stage.reduction.lanes else "tile"
        tables, buffers = stage.tables, stage.buffers
        table_axes = sorted({axis for read in tables for axis in stage.reads[read].address.axes})
        lanes = shuffles.lanes(shape, slowest=table_axes)
        part = self._part(len(lanes))
        parts = [lanes[start : start + part] for start in range(0, len(lanes), part)]
        body, computed = self._body(parts, [axis for axis, length in enumerate(shape) if length > 1])

        def level_of(address: Address) -> Level:
            if innermost == "step" and address.moves_along(len(shape) - 1):
                return "step"
            if not address.moves_along(column) and (row is None or not address.moves_along(row)):
                return "workgroup"
            return "row" if not address.moves_along(column) and steps[0] == 1 else "tile"

        def transfer(name: str, access: Access, level: Level, wanted: Sequence[Lane]) -> tuple[Transfer, list[int]]:
            """The transfer for an access, and where each wanted lane is in it.

            Such a lane ends with an offset in memory.
            """
            buffer, address = access
            assert buffer is not None
            pieces, places = shuffles.pieces(wanted, (*address.strides, 1), gaps=name.startswith("x"))
            base, binding = codes[level].bind(address_at(address, at)), buffers.index(buffer)
            placed = [(codes[level].emit(base + offset), length, start) for offset, length, start in pieces]
            total, itemsize = sum(piece.length for piece in pieces), buffer.dtype.itemsize
            ahead = self.setting.ahead.get(buffer) if level == "tile" and total * itemsize * 4 >= _CACHE_LINE else None
            lines = [offset + i for offset, length, _ in pieces for i in range(0, length, _CACHE_LINE // itemsize)]
            later = [] if ahead is None else [codes[level].emit(base + ahead + line) for line in lines]
            found = Transfer(name, binding, body.bindings[binding], placed, total, (), level, itemsize, later)
            if name.startswith("x") and itemsize == 1 and (steps := shuffles.transposing_steps(pieces, places)):
                return found._replace(steps=steps), list(range(total))
            return found, places

        def load(number: int, read: Access) -> Transfer:
            """A table has one lane in each part, and loads all its entries for that lane."""
            entries = tables.get(number, 0)
            wanted = [
                (*lane, i) for each in parts for lane in each[: 1 if entries else None] for i in range(entries or 1)
            ]
            (found, places), length = transfer(f"x{number}", read, level_of(read.address), wanted), entries or part
            return found._replace(masks=[places[start : start + length] for start in range(0, len(places), length)])

        def store(offsets: Mapping[int, int]) -> Transfer:
            wanted = [(*lane, offset) for each in parts for offset in offsets.values() for lane in each]
            found, places = transfer(f"y{min(offsets)}", stage.writes[min(offsets)], "tile", wanted)
            order = sorted(range(len(places)), key=places.__getitem__)
            masks = [order[start : start + length] for _, length, start in found.pieces]
            return found._replace(total=len(wanted), masks=masks, results=list(offsets))

        if stage.reduction and stage.reduction.lanes:  # whose template stores one value for a row
            total = len(body.bindings) - body.written
            stores = [Transfer("y0", total, body.bindings[total], (), len(lanes), (), "row", 0, (), [0])]
            stores += [store({number: 0}) for number in range(1, len(stage.writes))]  # the terms themselves
        else:
            stores = [*map(store, _interleaved(stage.writes))]
        return TileLoop(
            body,
            len(lanes),
            part,
            steps=[self.prologue.emit(step) for step in steps],
            loads=[load(i, read) for i, read in enumerate(stage.reads) if i not in computed],
            stores=stores,
            counters={a: (codes[innermost].emit(at[a]), [lane[a] for lane in lanes]) for a in body.int_counters},
            addresses={level: code.steps for level, code in codes.items()},
        )

    def _part(self, lanes: int) -> int:
        program, register = self.dispatch.program, self.setting.cpu.vector_bytes
        if lanes % register == 0 and not program.machine_primitives.isdisjoint(BYTE_PRIMITIVES):
            return register
        # LLVM picks its best instructions only for vectors whose length is a power of two.
        part = lanes & -lanes
        return lanes if part < 8 or lanes // part * program.cost > _MAX_REPEATED_CODE else part

    def _body(self, parts: Sequence[Sequence[Lane]], in_tile: Collection[int]) -> tuple[Body, list[int]]:
        """The instructions for one part, and the reads that they gather."""
        backend, cpu, sizes, *_ = self.setting
        stage, unit, lanes = self.dispatch.stage, vector_unit(cpu), len(parts[0])
        varying = {axis for part in parts for axis, places in enumerate(zip(*part)) if len(set(places)) > 1}
        splats = [i for i, read in enumerate(stage.reads) if varying.isdisjoint(read.address.axes)]
        in_registers = splats if unit.has_byte_primitives and lanes == unit.lanes else []
        gathered_tables = stage.tables.keys() - in_registers
        computed = [
            i
            for i, (buffer, address) in enumerate(stage.reads)
            if buffer is None or address.is_irregular_along(*in_tile) or i in gathered_tables
        ]
        select = functools.partial(select_instructions, unit=unit, lanes=lanes, splats={f"x{i}" for i in splats})
        rows = stage.row_gathers(self.column) if varying == {self.column} else ()
        body = emit_body(self.dispatch, backend, computed, sizes, consecutive=rows, select_instructions=select)
        return body, computed


def _interleaved(writes: Sequence[Access]) -> list[dict[int, int]]:
    """Writes that are stored as one, such as those of a stack on the last axis: each one's offset from the first."""
    groups: list[dict[int, int]] = []
    for number, (buffer, address) in enumerate(writes):
        for group in groups:
            first = writes[min(group)]
            offset = address.offset - first.address.offset
            is_near = isinstance(offset, int) and abs(offset) < _MAX_INTERLEAVING
            if is_near and (buffer, address.strides) == (first.buffer, first.address.strides):
                group[number] = symbolic.estimate(offset)
                break
        else:
            groups.append({number: 0})
    return groups
