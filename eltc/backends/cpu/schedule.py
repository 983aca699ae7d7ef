"""How a loop nest is tiled, vectorized and spread over a CPU's threads.

A schedule is chosen from the nest's strides, its body's size and machine primitives, and the target file.
No rule looks at which ops the body has. `tiles.py` chooses the tile.
"""

from __future__ import annotations

import math
from typing import NamedTuple

from eltc.backends.cpu.target import Cpu
from eltc.backends.cpu.tiles import Tile, TileSearch
from eltc.base import symbolic
from eltc.lowering.forms.dispatches import Generic
from eltc.lowering.forms.nests import LoopNest
from eltc.lowering.forms.steps import Reduction, Stage
from eltc.lowering.plan.axes import SMALL_AXIS, is_regular, power_of_two_below
from eltc.ops.summation import STEPS, is_ordered
from eltc.scalar.fusing import exposed_products

_LIGHT = 100  # the weight of a body for which starting a workgroup is a noticeable cost
_SHORT_STEP = 8  # primitives, which leave the registers to the accumulators
_BEYOND_THE_CACHE = 32 << 20  # bytes of results
_MAX_LEVELS = 6  # enough for `limits.MAX_REDUCED_LENGTH`
_LONG_ROW = 256  # elements, from which an unrolled loop pays for its time to compile
_UNROLLED_COSTS = range(6, 64)  # primitives; a shorter body waits for memory, and a longer one has no spare registers
STREAMING_GRAIN = 4  # a workgroup that streams takes so many times the columns, since it ends by waiting for its stores


class Tiled(NamedTuple):
    """The CPU's vector template: each tile is loaded in contiguous pieces and shuffled into place."""

    tile: tuple[int, ...]  # a loop other than the two below is whole in the tile, or has 1
    column: int  # the loop that vectors run along
    row: int | None  # the loop around it in a workgroup
    block: tuple[int, int]  # a workgroup's rows, or 0 for as many as fill it, and columns
    reason: str
    narrower: int = 0  # the columns of a second tile, for rows that the first does not fit
    streams_from: int | None = None  # stores go past the cache if the nest has so many elements
    unrolled: int = 0  # the columns of a wider tile, which takes all that it fills before `tile` takes the rest
    steps_back: bool = False  # the last tile of a row can always overlap its neighbour, so it needs no other loop

    def allows_in_place(self, results: int) -> bool:
        return self.row is None or self.tile[self.row] == 1  # taller tiles always overlap at the edges

    def __str__(self) -> str:
        unrolled = f", unrolled to {self.unrolled} columns" if self.unrolled else ""
        return f"vector tiles of {list(self.tile)}{unrolled}, for {self.reason}"


class Rows(NamedTuple):
    """The vector template for a reduction along rows. The loop around the row is shared out."""

    levels: int  # of the order of summation above its chunks; 0 where a row is one chunk, or any order will do
    may_be_short: bool  # a row may not fill the lanes once

    def allows_in_place(self, results: int) -> bool:
        return False

    def __str__(self) -> str:
        return "a reduction along rows, on vectors"


def choose_schedule(
    nest: LoopNest, compiled: Stage, cpu: Cpu, *, vector_template: bool, is_phase: bool
) -> Generic | Tiled | Rows:
    """`compiled` is the nest's stage as the code will know it, with symbols for most strides."""
    if nest.stage.reduction is not None and nest.stage.reduction.lanes:
        return _along_rows(nest, nest.stage.reduction)
    search = TileSearch(nest, compiled, cpu)
    tile = search.best()
    streams_from = None if tile.small or tile.crossing is not None else _streams_from(nest, cpu, is_phase)
    reason = _why_not_generic(nest, tile, cpu, streams_from is not None, is_phase)
    if reason is None or not vector_template:
        return _generic(nest, search.lanes)
    rank = len(tile.lengths)
    others = [axis for axis in range(rank) if axis != tile.column and axis not in tile.small]
    is_reduced = nest.stage.reduction is not None
    has_second = tile.is_for_bytes and rank > 1 and not tile.small
    narrower = search.best(for_bytes=False).columns if has_second else 0
    if is_reduced:
        unrolled = _for_a_filter(nest, tile, search.register)
    else:
        unrolled = _unrolled(nest, tile, search.register) if is_phase else _doubled(nest, tile, cpu)
    return Tiled(
        (*tile.lengths, *[1] * is_reduced),
        tile.column,
        tile.crossing if tile.crossing is not None else others[-1] if others else None,
        _block(nest, tile),
        reason,
        narrower if narrower < tile.columns else 0,
        streams_from,
        unrolled,
        _can_step_back(nest, tile, is_phase),
    )


def _along_rows(nest: LoopNest, reduction: Reduction) -> Rows:
    """The schedule for a reduction along rows.

    There are few distinct ones, so that other row lengths get the same code.
    """
    (_, length, is_fixed), levels = nest.loops[-1], _MAX_LEVELS
    if not is_ordered(reduction.combine, reduction.identity.dtype):
        levels = 0
    elif symbolic.is_at_most(length, STEPS * STEPS * reduction.lanes):
        levels = 0 if is_fixed and symbolic.is_at_most(length, SMALL_AXIS) and reduction.lanes > 1 else 1
    fills_the_lanes = reduction.left is None and (is_fixed or symbolic.bounds(length)[0] >= reduction.lanes)
    return Rows(levels, reduction.lanes > 1 and not fills_the_lanes)


def _why_not_generic(nest: LoopNest, tile: Tile, cpu: Cpu, streams: bool, is_phase: bool) -> str | None:
    """The first thing in the nest that IREE would vectorize badly in a `linalg.generic`, if there is one."""
    _, stage, program = nest
    reasons = {
        "a reduction": stage.reduction is not None,
        "machine primitives": bool(program.machine_primitives),
        "a branch or loop in the body": program.has_control_flow,
        "a small inner axis": bool(tile.small),
        "a transposed operand": tile.crossing is not None,
        "strided, reversed or packed operands": not is_regular(stage, nest.extents),
        "rows that may be short": len(tile.lengths) > 1,  # IREE's scalar remainder can cost more than the rest of one
        "results that may be beyond the cache": streams,
        "several results": len(stage.writes) > 1,  # which may then be written over the inputs
        "a block of rows": is_phase,
        "a short body that widens bytes": _waits_for_its_bytes(nest, cpu),
        "a single element": nest.loops[0].fixed and nest.extents == (1,),
        # What keeps one apart in a linalg.generic is free on x86, but on Arm it takes a move and rules out float16.
        "a product that must not fuse into a sum": cpu.architecture == "aarch64"
        and bool(exposed_products(program.results, roots_are_added=False, native_halves="fullfp16" in cpu.features)),
    }
    return next((reason for reason, holds in reasons.items() if holds), None)


def _generic(nest: LoopNest, lanes: int) -> Generic:
    whole = [0] * (nest.stage.reduction is not None)
    rank = len(nest.loops) - len(whole)
    group = [8, *[0] * (rank - 1)] if rank > 1 else [_grain(nest)]
    vectorized = not whole and is_regular(nest.stage, nest.extents) and not nest.program.has_control_flow
    return Generic((*group, *whole), (*[1] * (rank - 1), lanes if vectorized else 1, *whole), vectorized=vectorized)


def _grain(nest: LoopNest) -> int:
    """The elements of one workgroup."""
    grain = power_of_two_below(min(max(2**17 // nest.program.cost, 1024), 8192))
    return grain // STEPS if nest.stage.reduction else grain


def _block(nest: LoopNest, tile: Tile) -> tuple[int, int]:
    grain = _grain(nest) * (4 if tile.is_for_bytes and nest.program.weight < _LIGHT else 1)
    columns = max(power_of_two_below(grain // math.prod(tile.lengths[axis] for axis in tile.small)), tile.columns)
    # Runs of 1,024 let the prefetcher work, and 64 of them still fit a core's cache.
    return (0, columns) if tile.crossing is None else (64, min(columns, 1024))


def _for_a_filter(nest: LoopNest, tile: Tile, register: int) -> int:
    """Each step of a filter works out an address and loads a weight, which many accumulators then share."""
    rank, addresses = len(tile.lengths), [address for buffer, address in nest.stage.reads if buffer]
    is_filter = any(address.is_irregular_along(rank) and address.strides[tile.column] == 1 for address in addresses)
    is_row = math.prod(tile.lengths) == tile.columns and not any(x.is_irregular_along(tile.column) for x in addresses)
    columns = min(8 * register, 64)
    is_short = symbolic.is_at_most(nest.extents[tile.column], columns - 1)
    return columns if is_filter and is_row and not is_short and nest.program.cost <= _SHORT_STEP else 0


def _unrolled(nest: LoopNest, tile: Tile, register: int) -> int:
    """A phase finds its operands in the first cache, so it waits for its own instructions, which unrolling overlaps."""
    is_row = math.prod(tile.lengths) == tile.columns and is_regular(nest.stage, nest.extents)
    pays = symbolic.estimate(nest.extents[tile.column]) >= _LONG_ROW and nest.program.cost in _UNROLLED_COSTS
    return 4 * register if is_row and pays and tile.columns < 4 * register else 0


def _can_step_back(nest: LoopNest, tile: Tile, is_phase: bool) -> bool:
    """Whether each row holds a tile, and no input can lie under what it writes. That halves the code to compile."""
    is_cut = is_phase and tile.column == 0  # into blocks of any length
    is_long = symbolic.bounds(nest.extents[tile.column])[0] >= tile.columns and not is_cut and tile.crossing is None
    return is_long and all(buffer is not None and buffer.role == "scratch" for buffer, _ in nest.stage.writes)


def _doubled(nest: LoopNest, tile: Tile, cpu: Cpu) -> int:
    """The columns of a tile twice as wide, or 0 where that gains nothing.

    In a light body on bytes, counting and stepping back at the end would take a sixth of the instructions.
    """
    is_light = (tile.is_for_bytes and nest.program.weight < _LIGHT) or _waits_for_its_bytes(nest, cpu)
    return 2 * tile.columns if is_light and len(tile.lengths) == 1 else 0


def _waits_for_its_bytes(nest: LoopNest, cpu: Cpu) -> bool:
    """Arm's small cores run in order. Where a short body widens bytes, it has too few loads to hide their latency."""
    _, stage, program = nest
    sizes = {buffer.dtype.itemsize for buffer, address in stage.reads if buffer and address.strides[-1] != 0}
    return cpu.architecture == "aarch64" and program.cost <= _SHORT_STEP and program.widest == 4 and sizes == {1}


def _streams_from(nest: LoopNest, cpu: Cpu, is_phase: bool) -> int | None:
    """x86 reads a cache line before it writes to it, unless the store is non-temporal. Arm's cores need no hint."""
    written = sum(buffer.dtype.itemsize for buffer, _ in nest.stage.writes if buffer and buffer.role == "result")
    if cpu.architecture != "x86_64" or not written or nest.program.weight >= _LIGHT:
        return None
    elements, least = symbolic.product(nest.extents), _BEYOND_THE_CACHE // written
    if symbolic.has_likely_value(elements):
        return 0 if symbolic.estimate(elements) >= least else None
    return None if is_phase else least  # an export's code decides in each call
