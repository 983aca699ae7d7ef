"""Chooses a nest's vector tile: lists the candidates, drops those that would be slow to compile, takes the cheapest."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from eltc.backends.cpu import shuffles
from eltc.backends.cpu.target import Cpu
from eltc.base import symbolic
from eltc.base.symbolic import Shape
from eltc.lowering.forms.nests import LoopNest
from eltc.lowering.forms.steps import MAX_INTERLEAVED_TABLES, Stage
from eltc.lowering.plan.axes import SMALL_AXIS, crossing_axis, parallel_part, small_axes
from eltc.scalar.machine import BYTE_PRIMITIVES
from eltc.scalar.program import ScalarProgram

_HEAVY = 800  # the weight from which registers matter more than how the result is rounded
_LIGHT_BODY = 16  # primitives
_SHORT = 8  # primitives
_MAX_ARM_INVARIANTS = 16  # of 32 registers, beside four vectors of about four live values
_MAX_TILE_CODE = 6000  # primitives times registers in one tile
# An operand's tile is joined from its contiguous pieces. Past these limits, that takes seconds to compile.
_MAX_JOINS = 256
_MAX_JOINS_TIMES_LANES = 40_000
_MAX_DROPPED_BYTES = 8192  # of all operands, which are loaded only since they lie in gaps
_MAX_GATHERED = 512  # elements of all operands, each of which is a load of its own


class Tile(NamedTuple):
    lengths: tuple[int, ...]  # along each loop that is not reduced
    column: int  # the loop that vectors run along
    small: tuple[int, ...]  # the short loops that it holds whole
    crossing: int | None  # the fastest loop of a transposed operand
    is_for_bytes: bool = False  # it fills whole registers of bytes, as the byte primitives need

    @property
    def columns(self) -> int:
        return self.lengths[self.column]

    def with_columns(self, columns: int) -> Tile:
        return self._replace(lengths=(*self.lengths[: self.column], columns, *self.lengths[self.column + 1 :]))


class Cost(NamedTuple):
    """What a tile loses, the worst first."""

    has_short_vectors: bool  # they run along a short loop
    has_portable_bytes: bool  # the byte primitives cannot use their instructions
    iterations: float  # for each column


class TileSearch:
    def __init__(self, nest: LoopNest, compiled: Stage, cpu: Cpu):
        """`compiled` is the nest's stage as the code will know it, with symbols for most strides."""
        self._nest, self._cpu, program = nest, cpu, nest.program
        self._extents, self._addresses = parallel_part(nest.extents, nest.stage)
        self._strides = tuple(address.strides for address in parallel_part(nest.extents, compiled)[1])
        rank = len(self._extents)
        self._loads = [(buffer.dtype.itemsize, address.strides[:rank]) for buffer, address in compiled.reads if buffer]
        self.register = max(cpu.vector_bytes // program.widest, 1)  # its lanes
        # Several registers at once hide latency, and let narrow types fill theirs. But IREE's masked remainder
        # costs time to compile for each lane.
        self.lanes = min(self.register * _registers_at_once(program, cpu), max(cpu.vector_bytes, 32))

    def best(self, *, for_bytes: bool = True) -> Tile:
        candidates = (tile for tile in self.candidates() if for_bytes or not tile.is_for_bytes)
        return next(filter(self.is_legal, sorted(candidates, key=self.cost)))

    def candidates(self) -> Iterator[Tile]:
        """The tiles to try, with the short loops held whole and without, from their best width down to one column."""
        small, column = small_axes(self._extents, self._addresses)
        for held, along in dict.fromkeys([(tuple(small), column), ((), len(self._extents) - 1)]):
            tile = self._widest(held, along)
            if columns := self._columns_for_bytes(tile):
                yield tile.with_columns(columns)._replace(is_for_bytes=True)
            yield from (tile.with_columns(tile.columns >> halvings) for halvings in range(tile.columns.bit_length()))

    def is_legal(self, tile: Tile) -> bool:
        """Whether it compiles quickly, and can be of use. One column with no short loop always is."""
        if tile.columns == 1 and not tile.small:
            return True
        loop, program, lanes = self._nest.loops[tile.column], self._nest.program, math.prod(tile.lengths)
        if loop.fixed and loop.extent == 1 and tile.columns > 1:
            return False
        is_long = lanes * program.cost > _MAX_TILE_CODE * self.register and not program.functions
        if is_long and tile.columns > 1 and not tile.is_for_bytes:
            return False
        in_tile = [axis for axis, length in enumerate(tile.lengths) if length > 1]
        gathers = sum(address.is_irregular_along(*in_tile) for address in self._addresses)
        dropped = sum(itemsize * _dropped(tile.lengths, strides) for itemsize, strides in self._loads)
        is_quick = gathers * lanes <= _MAX_GATHERED and dropped <= _MAX_DROPPED_BYTES
        return is_quick and not _is_scattered(tile.lengths, self._strides)

    def cost(self, tile: Tile) -> Cost:
        return Cost(not tile.small, not tile.is_for_bytes, 1 / tile.columns)

    def _widest(self, small: tuple[int, ...], column: int) -> Tile:
        """The tile that keeps the vector units busy. A wider one would only run out of registers."""
        lengths = [symbolic.estimate(extent) if axis in small else 1 for axis, extent in enumerate(self._extents)]
        crossing, lanes = crossing_axis(self._addresses, small, column), min(self.lanes, SMALL_AXIS)
        if crossing is not None and not small and self._moves_many_bytes(column, crossing):
            lengths[column], lengths[crossing] = min(self._cpu.vector_bytes, 32), shuffles.BYTE_SQUARE
        elif crossing is not None and not small:
            # Rows that are a power of two apart share a cache set, and 8 of each operand would overflow it.
            lengths[column], lengths[crossing] = 8, 4 if self._nest.program.widest >= 4 else 8
        elif any(axis < column for axis in small):
            lengths[column] = lanes  # each plane of the result gets whole vectors
        elif small and self._copies_rows_apart(column, math.prod(lengths)):
            lengths[column] = 1  # joining such rows into whole vectors would save nothing, and is slow to compile
        elif small:
            wanted = max(self.register, lanes // 2)
            lengths[column] = wanted // math.gcd(wanted, math.prod(lengths))
        else:
            lengths[column] = min(lanes, max(self.register, 16)) if len(lengths) > 1 else lanes  # rows may be short
        return Tile(tuple(lengths), column, small, crossing)

    def _copies_rows_apart(self, column: int, folded: int) -> bool:
        """Whether a light body takes short rows that fill a register, and some operand has gaps between them."""
        has_gaps = any(not isinstance(strides[column], int) for strides in self._strides)
        return has_gaps and folded >= self.register and self._nest.program.cost <= _LIGHT_BODY

    def _moves_many_bytes(self, *axes: int) -> bool:
        """Whether it does little but copy bytes, along loops that may be long."""
        program = self._nest.program
        is_short = any(symbolic.is_at_most(self._extents[axis], 4 * shuffles.BYTE_SQUARE - 1) for axis in axes)
        return program.widest == 1 and program.cost <= _SHORT and not is_short

    def _columns_for_bytes(self, tile: Tile) -> int:
        """The columns that make a tile whole registers of bytes. 0 if that does not pay."""
        (_, stage, program), width = self._nest, self._cpu.vector_bytes
        tables = [stage.reads[read].address for read in stage.tables]
        if program.machine_primitives.isdisjoint(BYTE_PRIMITIVES) or (program.weight > _HEAVY and not tables):
            return 0
        others = [axis for axis, length in enumerate(tile.lengths) if axis != tile.column and length > 1]
        # Each plane of the result gets whole registers, and so does each table.
        shared = [axis for axis in others if axis > tile.column and not any(axis in table.axes for table in tables)]
        columns = width // math.gcd(width, math.prod(tile.lengths[axis] for axis in shared))
        registers = columns * math.prod(tile.lengths[axis] for axis in others) // width
        if registers > MAX_INTERLEAVED_TABLES:
            return 0
        return columns * 2 if registers == 1 and width == 16 else columns


def _registers_at_once(program: ScalarProgram, cpu: Cpu) -> int:
    """Arm's small cores run in order, so a short body needs many. Its constants all need registers, or they spill."""
    if cpu.architecture == "aarch64" and program.cost <= _SHORT:
        return 8
    if cpu.architecture == "aarch64" and program.invariants > _MAX_ARM_INVARIANTS:
        return 2
    if cpu.architecture == "x86_64" and program.divisions > 1:
        return 2  # the divider is the limit, and would idle while the queue fills with steps that wait for it
    return 4 if program.cost <= 40 else 2


@functools.lru_cache(maxsize=256)
def _is_scattered(tile: tuple[int, ...], strides: tuple[Shape, ...]) -> bool:
    lanes = shuffles.lanes(tile)
    joins = sum(len(shuffles.pieces(lanes, each, gaps=True)[0]) - 1 for each in strides)
    return joins > _MAX_JOINS or joins * len(lanes) > _MAX_JOINS_TIMES_LANES


@functools.lru_cache(maxsize=256)
def _dropped(tile: tuple[int, ...], strides: Shape) -> int:
    """The elements that are loaded with an operand's tile, and that no lane takes."""
    pieces, places = shuffles.pieces(shuffles.lanes(tile), strides, gaps=True)
    return sum(piece.length for piece in pieces) - len(set(places))
