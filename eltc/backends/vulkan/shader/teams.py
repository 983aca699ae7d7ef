"""How the threads of a workgroup share rows, and reduce them in the order of `ops.summation`.

Eight threads take a chunk of 512 elements. Each has four of its 32 lanes, so a step loads 16 bytes of float32 in each
thread and 128 in all, and adds them in registers. A row's team is the threads of up to 16 chunks, and a workgroup has
as many teams as fit. A longer row takes several passes. Nothing depends on the size of a subgroup.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from eltc.backends.vulkan.grouping import HELD_ELEMENTS
from eltc.backends.vulkan.shader.builder import THREAD, WORKGROUP, Array, Builder
from eltc.backends.vulkan.shader.elements import Combiner
from eltc.backends.vulkan.shader.memory import alignment
from eltc.base import symbolic
from eltc.base.dtypes import BOOL, I32, DType
from eltc.base.symbolic import Size
from eltc.ops.summation import LANES, STEPS
from eltc.scalar.values import Value, const, equal, lesser, select

RUN = 4  # lanes of one thread
_CREW = LANES // RUN  # threads of one chunk
_CHUNK = STEPS * LANES
THREADS = STEPS * _CREW  # which every device has
_LEVELS = 5  # of groups of passes, enough for 2**31 elements


class Step(NamedTuple):
    """A thread's run of elements in one of a chunk's 16 rows of lanes."""

    may_be_short: bool  # so that its column may be negative
    is_held: bool  # it is in the first pass, of which the thread holds some arrays in registers
    slot: Value  # its number, which is where the thread holds it
    column: Value  # of its first lane
    skipped: Value  # its first so many lanes repeat elements of the step before, or lie before the row


_Body: TypeAlias = Callable[[Step, Sequence[Value]], Sequence[Value] | None]  # gives the next state


class Teams:
    def __init__(self, builder: Builder, rows: Size, length: Size, *, fits: bool, holds: bool, lanes: int):
        """Shares rows out among threads.

        With `fits`, a row is one pass. With `holds`, threads keep elements of the first pass.
        """
        self._builder, self._fits, self._holds, self.length = builder, fits, holds, length
        chunks = symbolic.maximum(symbolic.minimum(symbolic.ceildiv(length, _CHUNK), STEPS), 1)
        self._chunks = chunks if lanes == LANES else STEPS
        self.steps = min(-(-length // LANES), STEPS) if isinstance(length, int) else STEPS
        teams = STEPS // self._chunks
        self.workgroups = symbolic.ceildiv(rows, teams)
        team, chunk = builder.divided(builder.symbol(THREAD >> 3), self._chunks)
        self._first_crew, self._chunk = builder.value(team * self._chunks), builder.value(chunk)
        row = WORKGROUP * builder.value(teams) + builder.value(team)
        # Threads without a row still meet the barriers. They repeat the last row's values, and store nothing.
        self._is_active = (builder.value(team) < builder.value(teams)) & (row < builder.value(rows))
        self.is_leader = self._is_active & equal(THREAD, self._first_crew * _CREW)
        self.row = builder.symbol(lesser(row, builder.value(rows - 1)))
        builder.compute([self.is_leader, self._chunk, builder.value(self.row)])
        self._is_long_enough = builder.value(length) >= LANES  # which spares the unrolled code the case of short rows
        self._shared: dict[tuple[DType, int], Array] = {}

    def _shared_array(self, dtype: DType, length: int) -> Array:
        if (dtype, length) not in self._shared:
            self._shared[dtype, length] = self._builder.array(dtype, length, is_shared=True)
        return self._shared[dtype, length]

    def _passes(self, length: Size) -> Size:
        return 1 if self._fits else symbolic.ceildiv(length, HELD_ELEMENTS)

    def _pass(self, number: Size, length: Size, body: _Body, state: Sequence[Value]) -> list[Value]:
        """Emits one pass over a row.

        Only an unrolled loop can index registers, so a first pass that holds any has code of its own.
        """
        if self._fits or not self._holds:
            return self._steps(number, length, body, state, is_held=self._holds)
        return self._builder.either(
            equal(self._builder.value(number), 0) & self._is_long_enough,
            lambda: self._steps(0, length, body, state, is_held=True),
            lambda: self._steps(number, length, body, state, is_held=False),
        )

    def _steps(self, number: Size, length: Size, body: _Body, state: Sequence[Value], *, is_held: bool) -> list[Value]:
        """A last row of lanes that is short fills the last lanes, so it starts inside the one before."""
        builder, lane = self._builder, (THREAD & _CREW - 1) * RUN
        first, end = (builder.value(number) * STEPS + self._chunk) * _CHUNK, builder.value(length)
        end_if_active = select(self._is_active, end, 0)
        may_be_short = self._fits or not is_held
        builder.compute([lane, first, end_if_active])

        def step(slot: Size, state: Sequence[Value]) -> list[Value]:
            start = first + builder.value(slot) * LANES
            if length % LANES == 0:
                own = Step(may_be_short, is_held, builder.value(slot), start + lane, const(0, I32))
                is_needed = start < end_if_active
            else:
                column = lesser(start, end - LANES) + lane
                own = Step(may_be_short, is_held, builder.value(slot), column, start - column)
                is_needed = (start < end_if_active) & (own.skipped < RUN)
            return builder.either(is_needed, lambda: body(own, state), lambda: state)

        return builder.repeat(self.steps, step, state, "Unroll" if is_held else "DontUnroll")

    def column(self, step: Step, length: Size) -> Size:
        """A step's column, as a size that shows its alignment."""
        unit = alignment(length, RUN)
        return self._builder.symbol(step.column >> unit.bit_length() - 1) * unit

    def for_each(self, body: Callable[[Step], None]) -> None:
        length = self.length
        self._builder.repeat(self._passes(length), lambda n, _: self._pass(n, length, lambda x, _: body(x), ()))

    def for_each_held(self, body: Callable[[Step], None]) -> None:
        def steps() -> list[Value]:
            return self._steps(0, self.length, lambda step, _: body(step), (), is_held=True)

        self._builder.either(const(True, BOOL) if self._fits else self._is_long_enough, steps)

    def reduce(self, combine: Combiner, length: Size, elements: Callable[[Step], Sequence[Value]]) -> Value:
        """Every thread of the team gets the result."""

        def step(own: Step, totals: Sequence[Value]) -> list[Value]:
            values = elements(own)
            if not combine.ignores_repeats and alignment(length, RUN) < RUN:
                values = [select(own.skipped <= lane, x, combine.identity) for lane, x in enumerate(values)]
            if combine.is_ordered:
                return [*map(combine, totals, values)]
            return [_by_halves(combine, [combine(totals[0], values[0]), *values[1:]])]

        def one_pass(number: Size) -> list[Value]:
            lanes = self._pass(number, length, step, [combine.identity] * (RUN if combine.is_ordered else 1))
            return [self._sum_of_chunks(combine, self._sum_of_lanes(combine, lanes))]

        return one_pass(0)[0] if self._fits else self._in_groups(combine, self._passes(length), one_pass)

    def reduce_totals(self, combine: Combiner, element: Callable[[Size], Value]) -> Value:
        """Combines the totals of a long row's parts, which have one lane. Each thread takes one group of them."""
        builder, shared = self._builder, self._shared_array(combine.identity.dtype, THREADS)

        def one_pass(number: Size) -> list[Value]:
            first = (builder.value(number) * THREADS + THREAD) * STEPS
            count = builder.symbol(lesser(builder.value(self.length) - first, STEPS))
            builder.put(shared, THREAD, self._in_turn(combine, count, lambda k: element(builder.symbol(first + k))))
            builder.barrier()
            starts = range(0, THREADS, STEPS)
            totals = [self._in_turn(combine, STEPS, lambda k, at=at: builder.get(shared, k + at)) for at in starts]
            builder.barrier()
            return totals

        return self._in_groups(combine, symbolic.ceildiv(self.length, THREADS * STEPS), one_pass)

    def _in_turn(self, combine: Combiner, count: Size, element: Callable[..., Value]) -> Value:
        def step(number: Size, total: Sequence[Value]) -> list[Value]:
            return [combine(total[0], element(self._builder.value(number)))]

        return self._builder.repeat(count, step, [combine.identity])[0]

    def _sum_of_lanes(self, combine: Combiner, own: Sequence[Value]) -> Value:
        builder, shared = self._builder, self._shared_array(combine.identity.dtype, THREADS * len(own))
        for lane, total in enumerate(own):
            builder.put(shared, THREAD + lane * THREADS, total)
        builder.barrier()
        places = (thread + lane * THREADS for thread in range(_CREW) for lane in range(len(own)))
        return _by_halves(combine, [builder.get(shared, (THREAD & -_CREW) + place) for place in places])

    def _sum_of_chunks(self, combine: Combiner, own: Value) -> Value:
        builder = self._builder
        if self._chunks == 1:
            builder.barrier()  # before the lanes are put again
            return own
        shared = self._shared_array(own.dtype, 2 * STEPS)  # an idle team may read past the last chunk
        builder.either(equal(THREAD & _CREW - 1, 0), lambda: builder.put(shared, THREAD >> 3, own))
        builder.barrier()
        return self._in_turn(combine, self._chunks, lambda k: builder.get(shared, self._first_crew + k))

    def _in_groups(self, combine: Combiner, passes: Size, totals_of: Callable[[Size], Sequence[Value]]) -> Value:
        """Adds the passes' totals in turn in groups of 16, and so those of the groups, with one open group a level."""

        def step(number: Size, open_groups: Sequence[Value]) -> list[Value]:
            levels, totals = list(open_groups), totals_of(number)
            for place, total in enumerate(totals, 1):
                levels[0] = combine(levels[0], total)
                for level in range(1, len(levels) if place == len(totals) else 0):
                    is_full = equal((self._builder.value(number) + 1) * place & STEPS**level - 1, 0)
                    levels[level] = select(is_full, combine(levels[level], levels[level - 1]), levels[level])
                    levels[level - 1] = select(is_full, combine.identity, levels[level - 1])
            return levels

        total, *higher = self._builder.repeat(passes, step, [combine.identity] * (_LEVELS if combine.is_ordered else 1))
        for level in higher:
            total = combine(level, total)
        return total


def _by_halves(combine: Combiner, lanes: Sequence[Value]) -> Value:
    while half := len(lanes) // 2:
        lanes = [*map(combine, lanes[:half], lanes[half:])]
    return lanes[0]
