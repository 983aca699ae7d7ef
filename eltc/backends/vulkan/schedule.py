"""Chooses which elements of a loop nest each thread of a shader takes. No rule looks at which ops the body has."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from eltc.backends.vulkan.grouping import HELD_ELEMENTS, row_loops
from eltc.backends.vulkan.shader.memory import VECTOR, WORD
from eltc.base import symbolic
from eltc.base.symbolic import Shape
from eltc.lowering.forms.loops import Address
from eltc.lowering.forms.nests import LoopNest
from eltc.lowering.forms.steps import Stage
from eltc.lowering.plan.axes import crossing_axis, parallel_part, power_of_two_below, small_axes
from eltc.ops.summation import LANES
from eltc.scalar.program import ScalarProgram, always_run

_MAX_CODE = 1000  # primitives for all the elements of one thread; they take about a second to compile
_EMULATED_COST = 32  # of an exact division or square root
_MAX_WORDS = 64  # that a thread loads and stores, and so holds in registers
_MAX_RUNS = 16  # elements in the runs of one thread; more would leave a small array too few threads


class _OneThreadEach:
    def allows_in_place(self, results: int) -> bool:
        return results == 1  # a driver may store one result before it has loaded all that the next needs


@dataclass(frozen=True)
class Runs(_OneThreadEach):
    """A thread takes `count` runs of `length` elements, in the order of the loops and across the ends of rows.

    Neighbouring threads take neighbouring runs, so a dense array moves in aligned vectors whatever its shape.
    """

    threads: int
    length: int
    count: int

    def __str__(self) -> str:
        return f"workgroups of {self.threads} threads, each with {self.count} x {self.length} elements"


@dataclass(frozen=True)
class Boxes(_OneThreadEach):
    """A thread takes a box with a side along each loop, which it transposes in its registers."""

    threads: int
    shape: tuple[int, ...]
    crossing: int | None  # the loop that is fastest in a transposed operand

    def __str__(self) -> str:
        return f"workgroups of {self.threads} threads, each with a box of {list(self.shape)}"


@dataclass(frozen=True)
class InRows:
    """A team of threads takes each row. The first `loops` count the rows, and the others run along one."""

    loops: int
    is_held: bool  # a row fits its team's registers
    may_be_short: bool  # of less than the lanes of a sum

    def allows_in_place(self, results: int) -> bool:
        return False  # two threads may take an element near the end of a row

    def __str__(self) -> str:
        return "a team of threads for each row" + ", which stays in registers" * self.is_held


@dataclass(frozen=True)
class ShortRows:
    """One thread takes each row."""

    threads: int

    def allows_in_place(self, results: int) -> bool:
        return False  # a driver may store one result before it has loaded all that the next needs

    def __str__(self) -> str:
        return f"workgroups of {self.threads} threads, each with a row"


def schedule_rows(nest: LoopNest) -> InRows:
    loops, reduction = row_loops(nest), nest.stage.reduction
    length = symbolic.product(nest.extents[loops:])
    is_known = isinstance(length, int)
    is_whole = reduction is None or reduction.left is None
    is_held = is_known and symbolic.estimate(length) <= HELD_ELEMENTS and (reduction is None or reduction.lanes > 1)
    return InRows(loops, is_held, not (is_known and is_whole and symbolic.estimate(length) >= LANES))


def schedule_tiles(extents: Shape, stage: Stage, program: ScalarProgram, threads: int) -> Runs | Boxes:
    extents, addresses = parallel_part(extents, stage)
    accesses = [access for access in (*stage.writes, *stage.reads) if access.buffer]
    sizes = [a.buffer.dtype.itemsize for a, address in zip(accesses, addresses) if a.buffer and address.axes] or [WORD]
    written = min(sizes[: len(stage.writes)])
    least = max(WORD // written, 1)  # elements that fill a word, and so need no atomic store
    most = _most_elements(program, sizes, least)
    if isinstance(total := symbolic.product(extents), int) and total <= threads:
        return Runs(threads, 1, 1)
    length = min(max(VECTOR // max(sizes), WORD // min(sizes)), power_of_two_below(most))

    small, column = small_axes(extents, addresses)
    folded = math.prod(symbolic.estimate(extents[axis]) for axis in small)
    crossing = crossing_axis(addresses, small, column)
    is_flat = all(address.strides == symbolic.dense_strides(extents) for address in addresses[: len(stage.writes)])
    is_flat = is_flat and crossing is None and all(axis > column for axis in small)
    if not is_flat or (written >= WORD and not small and _has_gaps(addresses, extents)):
        shape = [1] * len(extents)
        if folded * min(least, length) <= most:
            for axis in small:
                shape[axis] = symbolic.estimate(extents[axis])
        room = most // math.prod(shape)
        shape[column] = min(length, power_of_two_below(room if crossing is None else max(math.isqrt(room), least)))
        if crossing is not None:
            shape[crossing] = min(length, power_of_two_below(room // shape[column]))
        return Boxes(threads, tuple(shape), crossing)

    most = min(most, _MAX_RUNS)
    whole_groups = [math.lcm(n, folded) for n in (length, least) if math.lcm(n, folded) <= most]
    length = next(iter(whole_groups), length)  # so that the counters of the small axes are constants
    return Runs(threads, length, power_of_two_below(most // length))


def _most_elements(program: ScalarProgram, sizes: Sequence[int], least: int) -> int:
    emulated = sum(x.primitive in ("div", "sqrt") and x.rounding == "exact" for x in always_run(program.results))
    cost = program.cost + _EMULATED_COST * emulated + len(sizes)
    most = min(_MAX_CODE // cost, _MAX_WORDS * WORD // sum(sizes))
    if program.has_control_flow:  # the rare branches are long, and not in the cost
        most = 1
    return max(most, least if cost * least <= 2 * _MAX_CODE else 1)


def _has_gaps(addresses: Sequence[Address], extents: Shape) -> bool:
    """Whether an operand has rows of its own, as a slice has. Runs that cross rows would load it word by word."""
    dense = symbolic.dense_strides(extents)
    moves = [[address.moves_along(axis) for axis in range(len(extents))] for address in addresses]
    return len(extents) > 1 and any(
        along[-1] and along[0] and (address.strides != dense or address.irregular != 0)
        for address, along in zip(addresses, moves)
    )
