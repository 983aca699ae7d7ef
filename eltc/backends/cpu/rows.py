"""Prepares a nest that reduces rows on vectors, in the order of `ops.summation`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from eltc.backends.cpu.costs import BLOCK_ELEMENTS
from eltc.backends.cpu.schedule import Rows
from eltc.backends.cpu.tile_loop import Setting, TileLoop, TileLoops, address_at
from eltc.backends.cpu.workgroups import workgroup_digits
from eltc.base import symbolic
from eltc.base.symbolic import Size, ceildiv, maximum, minimum
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.emit.linearize import combining
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.mlir import Combining, IndexStep
from eltc.ops.summation import STEPS

_STRIP_REGISTERS = 4
_SHORT = 8  # primitives


class RowsCode(NamedTuple):
    rows: Sequence[str]  # the workgroup's first row, and the end
    loops: Sequence[TileLoop]  # for whole vectors, or for the one of a short row; and for single elements, if needed
    prologue: Sequence[IndexStep]
    reduction: Combining
    lanes: int
    has_remainder: bool
    spans: Sequence[str]  # the elements of a chunk, and of each level's group but the highest
    each_row: Sequence[IndexStep]
    columns: str
    address: str  # of the row's result
    strip: TileLoop | None  # for some lanes of the whole vectors, where each chunk is walked once for each strip
    streams: bool = False
    template: str = "cpu/rows"


def emit_rows(dispatch: Dispatch, schedule: Rows, setting: Setting) -> tuple[RowsCode, Size]:
    """The code of one workgroup, and how many there are."""
    (*outside, rows, columns), stage, reduction = dispatch.extents, dispatch.stage, dispatch.stage.reduction
    assert reduction is not None
    row, column, lanes = len(outside), len(outside) + 1, reduction.lanes
    block = rows if setting.is_phase else maximum(BLOCK_ELEMENTS // maximum(columns, 1), 1)
    counts = [1 if setting.is_phase else ceildiv(rows, block), *outside[::-1]]
    prologue = IndexCode("t", setting.sizes)
    digits = workgroup_digits(counts, prologue)
    first = prologue.bind(digits[0] * (block := prologue.bind(block)))
    row_range = [prologue.emit(first), prologue.emit(minimum(first + block, rows))]

    origin = dict(enumerate(digits[:0:-1]))
    maker = TileLoops(dispatch, setting, prologue, [1] * (column + 1), row, column, origin)
    width = min(columns, lanes) if isinstance(columns, int) else lanes
    loops = [maker.loop((1, each), exact=True) for each in (width, *[1] * schedule.may_be_short)]
    spans = [prologue.emit(lanes * STEPS ** (level + 1)) for level in range(schedule.levels)]

    each_row, at = IndexCode("a", {**prologue.names, "row": "row"}), {**origin, row: symbolic.symbol("row")}
    if reduction.left is not None:
        columns = minimum(columns, address_at(stage.reads[reduction.left].address, at))
    length, address = each_row.emit(columns), each_row.emit(address_at(stage.writes[0].address, at))
    # A long body has no registers for the totals of all lanes. The lanes are independent, so the order is the same.
    strip = _STRIP_REGISTERS * setting.cpu.vector_bytes // dispatch.program.widest
    is_long = dispatch.program.cost > _SHORT and not dispatch.program.functions
    in_strips = is_long and strip < width == lanes and schedule.levels > 0  # a chunk stays in the cache
    has_remainder = columns % width != 0
    code = RowsCode(
        row_range,
        loops,
        prologue.steps,
        combining(reduction),
        lanes,
        has_remainder,
        spans,
        each_row.steps,
        length,
        address,
        maker.loop((1, strip), exact=True) if in_strips else None,
    )
    return code, symbolic.product(counts)
