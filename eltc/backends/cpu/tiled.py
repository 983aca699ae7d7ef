"""Prepares a nest on vector tiles: what each workgroup takes, and its loops from the widest tile down."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from eltc.backends.cpu.schedule import STREAMING_GRAIN, Tiled
from eltc.backends.cpu.tile_loop import Setting, TileLoop, TileLoops
from eltc.backends.cpu.workgroups import workgroup_digits
from eltc.base import symbolic
from eltc.base.symbolic import Size, ceildiv, maximum, minimum
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.emit.linearize import combining
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.mlir import Combining, IndexStep


class TiledCode(NamedTuple):
    rows: Sequence[str]  # the workgroup's first row, and the end
    loops: Sequence[TileLoop]  # each takes the columns that those before it have left
    spans: Sequence[Sequence[str]]  # each one's first column, and the end
    prologue: Sequence[IndexStep]
    streams: bool  # the stores of its first loop go past the cache
    reduction: Combining | None
    steps: Sequence[str]  # of its loop: the increment, and the end
    template: str = "cpu/tiled"


def emit_tiled(dispatch: Dispatch, schedule: Tiled, setting: Setting) -> tuple[TiledCode, Size]:
    """The code of one workgroup, and how many there are."""
    extents, tile, column, row = dispatch.extents, schedule.tile, schedule.column, schedule.row
    reduction = dispatch.stage.reduction
    others = [axis for axis in range(len(extents) - bool(reduction)) if axis not in (column, row)]
    outside = [axis for axis in others if tile[axis] == 1]
    rows, row_step = (1, 1) if row is None else (extents[row], tile[row])
    columns = extents[column]
    is_large: Size = 0 if schedule.streams_from is None else 1
    if schedule.streams_from:
        is_large = minimum(symbolic.product(extents) // schedule.streams_from, 1)
    # A workgroup's number holds its block of columns, its block of rows, and the loops outside them.
    if setting.is_phase:  # it is one block already
        block_rows, block_columns, counts = rows, columns, list[Size]([1, 1])
    else:
        block_columns = schedule.block[1] * (1 + (STREAMING_GRAIN - 1) * is_large)
        block_rows = 1 if row is None else schedule.block[0] or maximum(block_columns // maximum(columns, 1), 1)
        counts = [ceildiv(columns, block_columns), ceildiv(rows, block_rows)]
    counts += [extents[axis] for axis in outside[::-1]]
    prologue = IndexCode("t", {**setting.sizes, "in place": "in_place"})
    digits = workgroup_digits(counts, prologue)
    block_rows, block_columns = prologue.bind(block_rows), prologue.bind(block_columns)
    start, first_row = prologue.bind(digits[0] * block_columns), prologue.bind(digits[1] * block_rows)
    left = prologue.bind(minimum(columns - start, block_columns))
    row_range = [prologue.emit(first_row), prologue.emit(minimum(first_row + block_rows, rows))]

    origin: dict[int, Size] = dict.fromkeys(others, 0) | dict(zip(outside[::-1], digits[2:]))
    origin |= {len(extents) - 1: symbolic.symbol("step")} if reduction else {}
    maker, loops, spans = TileLoops(dispatch, setting, prologue, tile, row, column, origin), [], []
    # The first loops take all that they fill: one that streams in those calls that are large, and an unrolled one.
    first_loops = [(tile[column], is_large)] * bool(schedule.streams_from)
    for wide, is_taken in first_loops + [(schedule.unrolled, 1)] * bool(schedule.unrolled):
        width = prologue.bind(left // wide * wide * is_taken)
        spans.append([prologue.emit(start), prologue.emit(start + width)])
        loops.append(maker.loop((1, wide), exact=True))
        start, left = prologue.bind(start + width), prologue.bind(left - width)
    for steps in [(row_step, tile[column]), *[(row_step, schedule.narrower)] * bool(schedule.narrower), (1, 1)]:
        # The last tile of a row steps back to overlap its neighbour, which is faster than a scalar remainder.
        # That would read results in place of inputs where they share memory, and needs one whole tile.
        exact = columns % steps[1] == 0 and rows % steps[0] == 0
        fits = minimum(columns // steps[1], 1) * minimum(rows // steps[0], 1)
        ragged = symbolic.symbol("in place") * (left % steps[1])
        is_last = exact or schedule.steps_back
        width = left if is_last else prologue.bind(prologue.bind(fits) * (left - ragged))
        spans.append([prologue.emit(start), prologue.emit(start + width)])
        loops.append(maker.loop(steps, exact))
        if is_last:
            break
        start, left = prologue.bind(start + width), prologue.bind(left - width)
    combined, reduced = (
        (combining(reduction), [prologue.emit(1), prologue.emit(extents[-1])]) if reduction else (None, [])
    )
    code = TiledCode(row_range, loops, spans, prologue.steps, schedule.streams_from is not None, combined, reduced)
    return code, symbolic.product(counts)
