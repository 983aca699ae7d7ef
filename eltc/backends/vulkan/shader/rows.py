"""Shaders that take each row through a reduction and the nests around it, with the row in registers if it fits."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from eltc.backends.vulkan.grouping import MAX_HELD_WORDS, held_words
from eltc.backends.vulkan.schedule import InRows
from eltc.backends.vulkan.shader.builder import Array
from eltc.backends.vulkan.shader.counters import counters_of, counters_of_run
from eltc.backends.vulkan.shader.elements import Combiner, Context, Elements, Point
from eltc.backends.vulkan.shader.memory import alignment
from eltc.backends.vulkan.shader.teams import RUN, Step, Teams
from eltc.backends.vulkan.widening import widened_type
from eltc.base import symbolic
from eltc.base.dtypes import storage_type
from eltc.base.symbolic import Size
from eltc.lowering.forms.dispatches import Dispatch
from eltc.ops.summation import LANES
from eltc.runtime.descriptor import Buffer
from eltc.scalar.values import Value, greater


def build_rows(context: Context, phases: Sequence[Dispatch], local: Collection[Buffer]) -> Size:
    """Gives the number of workgroups. The buffers `local` exist only in registers."""
    row = _Row(context, phases, local)
    for phase in phases:
        _Phase(row, phase).run()
    return row.teams.workgroups


def _schedule(phase: Dispatch) -> InRows:
    assert isinstance(phase.schedule, InRows)
    return phase.schedule


def _worth_holding(phases: Sequence[Dispatch], *, is_held: bool) -> tuple[list[Buffer], list[Buffer]]:
    """What one phase writes for a later one, and while there is room, the dense operands that several phases read."""
    along = [phase for phase in phases if _schedule(phase).loops < len(phase.extents)]
    written = {buffer: None for phase in along if not phase.stage.reduction for buffer, _ in phase.stage.writes}
    readers = Counter(buffer for phase in along for buffer in dict(phase.stage.reads))
    others = {
        buffer
        for phase in along
        for buffer, address in phase.stage.reads
        if address != (0, symbolic.dense_strides(phase.extents), 0)
    }
    passed_on = [buffer for buffer in written if buffer and readers[buffer] and is_held]
    operands: list[Buffer] = []
    for buffer in (b for b, count in readers.items() if b and count > 1 and b not in others and b not in written):
        if sum(map(held_words, [*passed_on, *operands, buffer])) <= MAX_HELD_WORDS:
            operands.append(buffer)
    return passed_on, operands


class _Row:
    """What a thread has of its row. Of one that may not fit its team's registers, it holds the first pass."""

    def __init__(self, context: Context, phases: Sequence[Dispatch], local: Collection[Buffer]):
        self.context, self.local, builder = context, local, context.builder
        leader, reduction = next((phase, phase.stage.reduction) for phase in phases if phase.stage.reduction)
        self.length, self._may_be_short = leader.extents[-1], _schedule(leader).may_be_short
        rows, is_held = symbolic.product(leader.extents[:-1]), _schedule(leader).is_held
        self.values: dict[Buffer | None, Value] = {}  # the row's own, from earlier phases
        passed_on, operands = _worth_holding(phases, is_held=is_held)
        holds = bool(passed_on or operands)
        self.teams = Teams(builder, rows, self.length, fits=is_held, holds=holds, lanes=reduction.lanes)
        self.held: dict[Buffer | None, Sequence[Array]] = {  # for each of the thread's lanes, its elements
            buffer: [builder.array(widened_type(storage_type(buffer.dtype)), self.teams.steps) for _ in range(RUN)]
            for buffer in (*passed_on, *operands)
        }

        def load(step: Step) -> None:
            for buffer in operands:
                self.keep(buffer, step, self.on_run(step, self.length, functools.partial(self._read, buffer)))

        if operands:  # in a loop of their own, so that all the loads are under way at once
            self.teams.for_each_held(load)

    def _read(self, buffer: Buffer, columns: Sequence[Size]) -> list[Value]:
        addresses = [self.teams.row * self.length + column for column in columns]
        return [*map(self.context.memory.read(buffer, addresses).__getitem__, addresses)]

    def keep(self, buffer: Buffer | None, step: Step, values: Sequence[Value]) -> None:
        for array, value in zip(self.held.get(buffer, ()), values):
            self.context.builder.put(array, step.slot, value)

    def clamped(self, step: Step) -> list[Size]:
        """The step's columns. Lanes before the start of a short row repeat its first element."""
        return [self.context.builder.symbol(greater(step.column + lane, 0)) for lane in range(RUN)]

    def on_run(
        self, step: Step, length: Size, access: Callable[[Sequence[Size]], Sequence[Value] | None]
    ) -> list[Value]:
        """Has `access` load or store the step's columns, as one run wherever they are all in the row."""
        first = self.teams.column(step, length)
        run = [first + lane for lane in range(RUN)]
        if not (self._may_be_short and step.may_be_short) or alignment(length, RUN) == RUN:
            return list(access(run) or ())
        return self.context.builder.either(step.column >= 0, lambda: access(run), lambda: access(self.clamped(step)))


class _Phase:
    """One nest, on one row."""

    def __init__(self, row: _Row, nest: Dispatch):
        self._row, self._builder, self._stage = row, row.context.builder, nest.stage
        self._elements = elements = Elements(row.context, nest)
        loops, reads = _schedule(nest).loops, nest.stage.reads
        self._outer = counters_of(self._builder, row.teams.row, nest.extents[:loops])
        self._inner = nest.extents[loops:]
        self._start = Point((*self._outer, *[0] * len(self._inner)), {loops: row.teams.row})
        along = range(loops, len(nest.extents))
        moving = [read for read in elements.reads if any(map(reads[read].address.moves_along, along))]
        self._held = {read: row.held[reads[read].buffer] for read in moving if reads[read].buffer in row.held}
        self._streamed = [read for read in moving if read not in self._held]
        self._fixed = {r: row.values[reads[r].buffer] for r in elements.reads if reads[r].buffer in row.values}
        others = [read for read in elements.reads if read not in moving and read not in self._fixed]
        self._fixed |= {read: value for read, (value,) in elements.load(others, [self._start]).items()}
        self._length = row.length
        if (reduction := nest.stage.reduction) and reduction.left is not None:
            left = elements.address(reads[reduction.left].address, self._start)
            self._length = self._builder.symbol(self._builder.value(symbolic.minimum(left, row.length)))

    def run(self) -> None:
        teams, reduction = self._row.teams, self._stage.reduction
        if not self._inner:
            self._finish(self._one_element(self._start))
            return
        self._elements.hoist(self._fixed)
        if reduction is None:
            teams.for_each(self._compute_and_store)
            return
        combine = Combiner(self._row.context, reduction)
        if reduction.lanes == LANES:
            self._finish([teams.reduce(combine, self._length, lambda step: self._compute(step)[0])])
        else:
            self._finish([teams.reduce_totals(combine, lambda column: self._one_element(*self._points([column]))[0])])

    def _points(self, columns: Sequence[Size]) -> list[Point]:
        first, row, loops = columns[0], self._row.teams.row, len(self._outer)
        if [*columns] == [first + lane for lane in range(RUN)] and first % RUN == 0:
            counters = counters_of_run(self._builder, first // RUN, RUN, self._inner)
        else:
            counters = [counters_of(self._builder, column, self._inner) for column in columns]
        return [
            Point((*self._outer, *own), {loops: row, loops + len(own): row * self._row.length + column})
            for own, column in zip(counters, columns)
        ]

    def _one_element(self, point: Point) -> list[Value]:
        reads = {read: [value] for read, value in self._fixed.items()} | self._elements.load(self._streamed, [point])
        return [value for (value,) in self._elements.compute(reads, [point])]

    def _load(self, step: Step, reads: Collection[int]) -> list[Value]:
        def at(columns: Sequence[Size]) -> list[Value]:
            return [value for values in self._elements.load(reads, self._points(columns)).values() for value in values]

        return self._row.on_run(step, self._length, at)

    def _compute(self, step: Step) -> list[list[Value]]:
        loaded = self._streamed if step.is_held else [*self._streamed, *self._held]
        values = self._load(step, loaded) if loaded else []
        reads = {read: [value] * RUN for read, value in self._fixed.items()}
        reads |= {read: values[RUN * i : RUN * (i + 1)] for i, read in enumerate(loaded)}
        for read, arrays in self._held.items() if step.is_held else ():
            reads[read] = [self._builder.get(array, step.slot) for array in arrays]
        return self._elements.compute(reads, self._points(self._row.clamped(step)))

    def _leaving(self, results: Sequence[Sequence[Value]]) -> dict[int, Sequence[Value]]:
        """Those that are needed outside the shader."""
        return {i: results[i] for i, write in enumerate(self._stage.writes) if write.buffer not in self._row.local}

    def _compute_and_store(self, step: Step) -> None:
        results = self._compute(step)
        for (buffer, _), values in zip(self._stage.writes, results):
            self._builder.compute(values)
            self._row.keep(buffer, step, values)
        if stored := self._leaving(results):
            self._row.on_run(step, self._length, lambda columns: self._elements.store(stored, self._points(columns)))

    def _finish(self, results: Sequence[Value]) -> None:
        """Every thread of the team has these values of its row, and one stores them."""
        self._builder.compute(results)
        self._row.values.update(zip((buffer for buffer, _ in self._stage.writes), results))
        if stored := self._leaving([[value] for value in results]):
            self._builder.either(self._row.teams.is_leader, lambda: self._elements.store(stored, [self._start]))
