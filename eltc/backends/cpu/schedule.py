"""How a loop nest is tiled, vectorized and spread over a CPU's threads.

A schedule is chosen from the nest's strides, its body's size and machine primitives, and the target file.
No rule looks at which ops the body has.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

from eltc.backends.cpu import shuffles
from eltc.backends.cpu.target import Cpu
from eltc.base import symbolic
from eltc.base.symbolic import Shape
from eltc.lowering.forms.dispatches import Generic
from eltc.lowering.forms.nests import LoopNest
from eltc.lowering.forms.steps import MAX_INTERLEAVED_TABLES, Reduction, Stage
from eltc.lowering.plan.axes import (
    SMALL_AXIS,
    crossing_axis,
    is_regular,
    parallel_part,
    power_of_two_below,
    small_axes,
)
from eltc.ops.summation import STEPS, is_ordered
from eltc.scalar.machine import BYTE_PRIMITIVES

_LIGHT = 100  # the weight of a body for which starting a workgroup is a noticeable cost
_HEAVY = 800  # the weight from which registers matter more than how the result is rounded
_BEYOND_THE_CACHE = 32 << 20  # bytes of results
_MAX_LEVELS = 6  # enough for `limits.MAX_REDUCED_LENGTH`
_LONG_ROW = 256  # elements, from which an unrolled loop pays for its time to compile
_UNROLLED_COSTS = range(8, 64)  # primitives; a shorter body waits for memory, and a longer one has no spare registers
_MAX_TILE_CODE = 6000  # primitives times registers in one tile
# An operand's tile is joined from its contiguous pieces. Past these limits, that takes seconds to compile.
_MAX_JOINS = 256
_MAX_JOINS_TIMES_LANES = 40_000
_MAX_GATHERED = 512  # elements of all operands, each of which is a load of its own


class Tiled(NamedTuple):
    """The CPU's vector template: each tile is loaded in contiguous pieces and shuffled into place."""

    tile: tuple[int, ...]  # a loop other than the two below is whole in the tile, or has 1
    column: int  # the loop that vectors run along
    row: int | None  # the loop around it in a workgroup
    block: tuple[int, int]  # a workgroup's rows, or 0 for as many as fill it, and columns
    reason: str
    narrower: int = 0  # the columns of a second tile, for rows that the first does not fit
    streams: bool = False  # stores go past the cache
    unrolled: int = 0  # the columns of a wider tile, which takes all that it fills before `tile` takes the rest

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


def _along_rows(nest: LoopNest, reduction: Reduction) -> Rows:
    """There are few distinct ones, so that other row lengths get the same code."""
    length, levels = nest.extents[-1], _MAX_LEVELS
    if not is_ordered(reduction.combine, reduction.identity.dtype):
        levels = 0
    elif isinstance(length, int) and length <= STEPS * STEPS * reduction.lanes:
        levels = int(length > SMALL_AXIS or reduction.lanes == 1)
    return Rows(levels, reduction.lanes > 1 and (reduction.left is not None or not isinstance(length, int)))


def choose_schedule(
    nest: LoopNest, compiled: Stage, cpu: Cpu, *, vector_template: bool, is_phase: bool
) -> Generic | Tiled | Rows:
    """`compiled` is the nest's stage as the code will know it, with symbols for most strides."""
    _, stage, program = nest
    if stage.reduction is not None and stage.reduction.lanes:
        return _along_rows(nest, stage.reduction)
    extents, addresses = parallel_part(nest.extents, stage)
    strides = tuple(address.strides for address in parallel_part(nest.extents, compiled)[1])
    reduced = [1] * (stage.reduction is not None)
    small, column = small_axes(extents, addresses)

    def is_slow_to_compile(tile: Sequence[int]) -> bool:
        in_tile = [axis for axis, length in enumerate(tile) if length > 1]
        gathers = sum(address.is_irregular_along(*in_tile) for address in addresses)
        return gathers * math.prod(tile) > _MAX_GATHERED or _is_scattered(tuple(tile), strides)

    if is_slow_to_compile(_whole(small, extents)):
        small, column = [], len(extents) - 1
    crossing = crossing_axis(addresses, small, column)
    register = max(cpu.vector_bytes // program.widest, 1)
    # Several registers at once hide latency, and let narrow types fill theirs.
    lanes = register * (4 if program.cost <= 40 else 2)
    lanes = min(lanes, max(cpu.vector_bytes, 32))  # IREE's masked remainder costs compile time for each lane
    grain = power_of_two_below(min(max(2**17 // program.cost, 1024), 8192))
    grain //= STEPS if reduced else 1
    short_rows = len(extents) > 1  # on which IREE's scalar remainder can cost more than the rest of the row
    streams = _streams(nest, cpu) and not small and crossing is None
    reasons = {
        "a reduction": bool(reduced),
        "machine primitives": bool(program.machine_primitives),
        "a branch or loop in the body": program.has_control_flow,
        "a small inner axis": bool(small),
        "a transposed operand": crossing is not None,
        "strided, reversed or packed operands": not is_regular(stage, nest.extents),
        "rows that may be short": short_rows,
        "results beyond the cache": streams,
        "several results": len(stage.writes) > 1,  # which may then be written over the inputs
        "a block of rows": is_phase,
    }
    if not (vector_template and any(reasons.values())):
        whole = [0] * len(reduced)
        group = [8, *[0] * (len(extents) - 1)] if len(extents) > 1 else [grain]
        vectorized = not reduced and is_regular(stage, extents) and not program.has_control_flow
        thread = [*[1] * (len(extents) - 1), lanes if vectorized else 1]
        return Generic((*group, *whole), (*thread, *whole), vectorized=vectorized)

    tile = _whole(small, extents)
    folded = math.prod(tile)
    lanes = min(lanes, SMALL_AXIS)
    if crossing is not None and not small:
        # Rows that are a power of two apart share a cache set, and 8 of each operand would overflow it.
        tile[column], tile[crossing] = 8, 4 if program.widest >= 4 else 8
    elif any(axis < column for axis in small):
        tile[column] = lanes  # each plane of the result gets whole vectors
    elif small:
        tile[column] = max(register, lanes // 2) // math.gcd(max(register, lanes // 2), folded)
    else:
        tile[column] = min(lanes, max(register, 16)) if short_rows else lanes
    while tile[column] > 1 and math.prod(tile) * program.cost > _MAX_TILE_CODE * register and not program.functions:
        tile[column] //= 2
    while tile[column] > 1 and is_slow_to_compile(tile):
        tile[column] //= 2
    narrower, wide = 0, _columns_for_bytes(nest, tile, column, cpu)
    if wide and not is_slow_to_compile([*tile[:column], wide, *tile[column + 1 :]]):
        narrower = tile[column] if short_rows and tile[column] < wide and not small else 0
        tile[column] = wide
        grain *= 4 if program.weight < _LIGHT else 1
    grain *= 4 if streams else 1  # each workgroup ends by waiting for its stores
    others = [axis for axis in range(len(extents)) if axis != column and axis not in small]
    row = crossing if crossing is not None else others[-1] if others else None
    columns = max(power_of_two_below(grain // folded), tile[column])
    # Runs of 1,024 let the prefetcher work, and 64 of them still fit a core's cache.
    block = (64, min(columns, 1024)) if crossing is not None else (0, columns)
    reason = next(reason for reason, holds in reasons.items() if holds)
    # A phase finds its operands in the first cache, so it waits for its own instructions, which unrolling overlaps.
    is_plain_row = short_rows and not reduced and math.prod(tile) == tile[column] and is_regular(stage, nest.extents)
    pays = is_phase and symbolic.estimate(extents[column]) >= _LONG_ROW and program.cost in _UNROLLED_COSTS
    unrolled = 4 * register if is_plain_row and pays and tile[column] < 4 * register else 0
    return Tiled((*tile, *reduced), column, row, block, reason, narrower, streams, unrolled)


def _whole(axes: Sequence[int], extents: Shape) -> list[int]:
    """The least tile that holds all of these axes."""
    return [symbolic.estimate(extent) if axis in axes else 1 for axis, extent in enumerate(extents)]


@functools.lru_cache(maxsize=256)
def _is_scattered(tile: tuple[int, ...], strides: tuple[Shape, ...]) -> bool:
    lanes = shuffles.lanes(tile)
    joins = sum(len(shuffles.pieces(lanes, each, gaps=True)[0]) - 1 for each in strides)
    return joins > _MAX_JOINS or joins * len(lanes) > _MAX_JOINS_TIMES_LANES


def _streams(nest: LoopNest, cpu: Cpu) -> bool:
    """x86 reads a cache line before it writes to it, unless the store is non-temporal. Arm's cores need no hint."""
    written = sum(buffer.dtype.itemsize for buffer, _ in nest.stage.writes if buffer and buffer.role == "result")
    is_large = symbolic.estimate(symbolic.product(nest.extents)) * written >= _BEYOND_THE_CACHE
    is_known = all(isinstance(extent, int) for extent in nest.extents)
    return cpu.architecture == "x86_64" and is_large and is_known and nest.program.weight < _LIGHT


def _columns_for_bytes(nest: LoopNest, tile: Sequence[int], column: int, cpu: Cpu) -> int:
    """The columns that make a tile whole registers of bytes, as the byte primitives need. 0 if that does not pay."""
    program, tables = nest.program, [nest.stage.reads[read].address for read in nest.stage.tables]
    if program.machine_primitives.isdisjoint(BYTE_PRIMITIVES) or (program.weight > _HEAVY and not tables):
        return 0
    others = [axis for axis, length in enumerate(tile) if axis != column and length > 1]
    # Each plane of the result gets whole registers, and so does each table.
    shared = [axis for axis in others if axis > column and not any(axis in table.axes for table in tables)]
    columns = cpu.vector_bytes // math.gcd(cpu.vector_bytes, math.prod(tile[axis] for axis in shared))
    registers = columns * math.prod(tile[axis] for axis in others) // cpu.vector_bytes
    if registers > MAX_INTERLEAVED_TABLES:
        return 0
    return columns * 2 if registers == 1 and cpu.vector_bytes == 16 else columns
