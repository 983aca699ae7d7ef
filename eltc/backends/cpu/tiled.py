"""Prepares a CPU dispatch on vector tiles."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eltc.backends.cpu import shuffles
from eltc.backends.cpu.schedule import Tiled
from eltc.base import symbolic
from eltc.base.symbolic import Size, ceildiv, maximum, minimum
from eltc.lowering.backend import Backend
from eltc.lowering.emit.body import emit_body, parameter_names
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.mlir import Body, Executable, IndexStep
from eltc.lowering.forms.steps import Access

_MAX_REPEATED_CODE = 1000  # instructions


class Transfer(NamedTuple):
    """The load or store of one operand's tile."""

    name: str
    binding: int
    type: str
    pieces: Sequence[tuple[str, int, int]]  # each one's address, length, and start in the concatenation of all
    total: int
    mask: Sequence[int]  # the shuffle between that concatenation and the lanes
    hoisted: bool  # it is loaded once for each row


class TileLoop(NamedTuple):
    lanes: int
    part: int  # the lanes that the body takes at a time
    steps: Sequence[str]  # along rows and columns
    span: Sequence[str]  # the first column, and the end
    loads: Sequence[Transfer]
    stores: Sequence[Transfer]
    counters: Mapping[
        int, tuple[str, Sequence[int]]
    ]  # a loop's counter at the tile's start, and each lane's from there
    addresses: Sequence[IndexStep]
    row_addresses: Sequence[IndexStep]


class TiledCode(NamedTuple):
    body: Body
    parameters: int
    rows: Sequence[str]  # the workgroup's first row, and the end
    loops: Sequence[TileLoop]  # whole tiles, and then single elements
    prologue: Sequence[IndexStep]
    template: str = "cpu/tiled"


def emit_tiled(dispatch: Dispatch, schedule: Tiled, backend: Backend, fast: bool) -> Executable:
    extents, reads, writes = dispatch.extents, dispatch.stage.reads, dispatch.stage.writes
    buffers = dispatch.stage.buffers
    tile, column, row = schedule.tile, schedule.column, schedule.row
    sizes = parameter_names(*extents, *(access.address.expression() for access in reads + writes))
    computed = [i for i, read in enumerate(reads) if read.buffer is None or read.address.irregular != 0]
    inside = [axis for axis in range(len(extents)) if axis not in (column, row) and tile[axis] > 1]
    outside = [axis for axis in range(len(extents)) if axis not in (column, row, *inside)]
    rows, row_step = (1, 1) if row is None else (extents[row], tile[row])
    columns, column_step = extents[column], tile[column]
    block_columns = schedule.block[1]
    block_rows = schedule.block[0] or maximum(block_columns // maximum(columns, 1), 1)

    # A workgroup's number holds its block of columns, its block of rows, and the loops outside them.
    counts = [
        ceildiv(columns, block_columns),
        ceildiv(rows, block_rows),
        *(extents[a] for a in outside[::-1]),
    ]
    prologue = IndexCode("t", {**sizes, "workgroup": "workgroup", "in place": "in_place"})
    digits: list[Size] = []
    number: Size = symbolic.symbol("workgroup")
    for count in map(prologue.bind, counts):
        digits.append(prologue.bind(number % count))
        number = prologue.bind(number // count)
    block_rows = prologue.bind(block_rows)
    first_column, first_row = prologue.bind(digits[0] * block_columns), prologue.bind(digits[1] * block_rows)
    width = prologue.bind(minimum(columns - first_column, block_columns))
    origin: dict[int, Size] = dict.fromkeys(inside, 0) | dict(zip(outside[::-1], digits[2:]))

    # The last tile of a row steps back to overlap its neighbour, which is faster than a scalar remainder.
    # That would read results in place of inputs where they share memory, and needs one whole tile.
    exact = columns % column_step == 0 and rows % row_step == 0
    fits = minimum(columns // column_step, 1) * minimum(rows // row_step, 1)
    tiled_width = (
        width if exact else prologue.bind(fits) * (width - symbolic.symbol("in place") * (width % column_step))
    )
    bounds = [first_column, first_column + tiled_width, first_column + width]
    edges = [prologue.emit(bound) for bound in bounds]
    row_range = [prologue.emit(first_row), prologue.emit(minimum(first_row + block_rows, rows))]

    def loop(steps: tuple[int, int], span: list[str]) -> TileLoop:
        code = IndexCode("u", {**prologue.names, "row": "row", "column": "column"})
        row_code = IndexCode("r", {**prologue.names, "row": "row"})
        at = dict(origin)
        shape = list(tile)
        for axis, name, step in zip((row, column), ("row", "column"), steps):
            if axis is not None:
                here = symbolic.symbol(name)
                at[axis] = here if exact or step == 1 else code.bind(minimum(here, extents[axis] - step))
                shape[axis] = step

        def transfer(name: str, access: Access, *, load: bool) -> Transfer:
            address = access.address
            # LLVM cannot tell that no store changes such a load. A tile of several rows may not fit where none runs.
            hoisted = load and address.strides[column] == 0 and steps[0] == 1 < steps[1]
            own = row_code if hoisted else code
            base = own.bind(address.offset + sum(at[axis] * s for axis, s in enumerate(address.strides)))
            pieces, places = shuffles.pieces(shape, address.strides, gaps=load)
            mask = places if load else sorted(range(len(places)), key=places.__getitem__)
            assert access.buffer is not None
            binding = buffers.index(access.buffer)
            placed = [(own.emit(base + offset), length, start) for offset, length, start in pieces]
            total = pieces[-1].start + pieces[-1].length
            return Transfer(name, binding, body.bindings[binding], placed, total, mask, hoisted)

        lanes = math.prod(shape)
        # LLVM picks its best instructions only for vectors whose length is a power of two.
        part = lanes & -lanes
        if part < 8 or lanes // part * len(body.instructions) > _MAX_REPEATED_CODE:
            part = lanes
        return TileLoop(
            lanes,
            part,
            steps=[prologue.emit(step) for step in steps],
            span=span,
            loads=[transfer(f"x{i}", read, load=True) for i, read in enumerate(reads) if i not in computed],
            stores=[transfer(f"y{i}", write, load=False) for i, write in enumerate(writes)],
            counters={
                axis: (code.emit(at[axis]), [lane[axis] for lane in shuffles.lanes(shape)])
                for axis in body.int_counters
            },
            addresses=code.steps,
            row_addresses=row_code.steps,
        )

    body = emit_body(dispatch, backend, computed, sizes, fast=fast, distinct_results=False)
    loops = [loop((row_step, column_step), edges[:2]), *([] if exact else [loop((1, 1), edges[1:])])]
    tiled = TiledCode(body, len(sizes), row_range, loops, prologue.steps)
    return Executable(tiled, buffers, [symbolic.product(counts)], [*map(symbolic.symbol, sizes)])
