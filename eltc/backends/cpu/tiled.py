"""Prepares a CPU dispatch on vector tiles: what each workgroup takes, and its loops from the widest tile down."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from eltc.backends.cpu.schedule import Tiled
from eltc.backends.cpu.target import Cpu
from eltc.backends.cpu.tile_loop import TileLoop, TileLoops
from eltc.base import symbolic
from eltc.base.symbolic import Size, ceildiv, maximum, minimum
from eltc.lowering.backend import Backend
from eltc.lowering.emit.body import parameter_names
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.mlir import Body, Executable, Function, IndexStep


class TiledCode(NamedTuple):
    body: Body  # that of the first loop
    parameters: int
    rows: Sequence[str]  # the workgroup's first row, and the end
    loops: Sequence[TileLoop]  # each takes the columns that those before it have left
    prologue: Sequence[IndexStep]
    streams: bool
    template: str = "cpu/tiled"

    @property
    def functions(self) -> Sequence[tuple[Function, int]]:
        return list({(f.name, loop.part): (f, loop.part) for loop in self.loops for f in loop.body.functions}.values())


def emit_tiled(dispatch: Dispatch, schedule: Tiled, backend: Backend, cpu: Cpu) -> Executable:
    extents, tile, column, row = dispatch.extents, schedule.tile, schedule.column, schedule.row
    sizes = parameter_names(*extents, *(access.address.expression() for access in dispatch.stage.accesses))
    inside = [axis for axis in range(len(extents)) if axis not in (column, row) and tile[axis] > 1]
    outside = [axis for axis in range(len(extents)) if axis not in (column, row, *inside)]
    rows, row_step = (1, 1) if row is None else (extents[row], tile[row])
    columns, block_columns = extents[column], schedule.block[1]
    block_rows = schedule.block[0] or maximum(block_columns // maximum(columns, 1), 1)

    # A workgroup's number holds its block of columns, its block of rows, and the loops outside them.
    counts = [ceildiv(columns, block_columns), ceildiv(rows, block_rows), *(extents[a] for a in outside[::-1])]
    prologue = IndexCode("t", {**sizes, "workgroup": "workgroup", "in place": "in_place"})
    digits: list[Size] = [0] * len(counts)
    number: Size = symbolic.symbol("workgroup")
    varying = [place for place, count in enumerate(counts) if count != 1]
    for place in varying:  # the last is in range already, which saves a division
        count = prologue.bind(counts[place])
        digits[place] = number if place == varying[-1] else prologue.bind(number % count)
        number = number if place == varying[-1] else prologue.bind(number // count)
    block_rows = prologue.bind(block_rows)
    start, first_row = prologue.bind(digits[0] * block_columns), prologue.bind(digits[1] * block_rows)
    left = prologue.bind(minimum(columns - start, block_columns))
    row_range = [prologue.emit(first_row), prologue.emit(minimum(first_row + block_rows, rows))]
    origin: dict[int, Size] = dict.fromkeys(inside, 0) | dict(zip(outside[::-1], digits[2:]))

    maker, loops = TileLoops(dispatch, schedule, backend, cpu, sizes, prologue, origin), []
    for steps in [(row_step, tile[column]), *[(row_step, schedule.narrower)] * bool(schedule.narrower), (1, 1)]:
        # The last tile of a row steps back to overlap its neighbour, which is faster than a scalar remainder.
        # That would read results in place of inputs where they share memory, and needs one whole tile.
        exact = columns % steps[1] == 0 and rows % steps[0] == 0
        fits = minimum(columns // steps[1], 1) * minimum(rows // steps[0], 1)
        ragged = symbolic.symbol("in place") * (left % steps[1])
        width = left if exact else prologue.bind(prologue.bind(fits) * (left - ragged))
        loops.append(maker.loop(steps, [prologue.emit(start), prologue.emit(start + width)], exact))
        if exact:
            break
        start, left = prologue.bind(start + width), prologue.bind(left - width)
    tiled = TiledCode(loops[0].body, len(sizes), row_range, loops, prologue.steps, schedule.streams)
    return Executable(tiled, dispatch.stage.buffers, [symbolic.product(counts)], [*map(symbolic.symbol, sizes)])
