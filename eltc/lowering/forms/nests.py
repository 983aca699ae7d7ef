"""A function as loop nests over buffers, before any tuning."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from eltc.base import symbolic
from eltc.base.dtypes import Array, DType
from eltc.base.inequalities import exact_quotient
from eltc.base.layout import Layout
from eltc.base.symbolic import Condition, Shape, Size
from eltc.base.weak import Fit
from eltc.graph.nodes import Node
from eltc.lowering.forms.loops import Address, Loop, counter
from eltc.lowering.forms.steps import Stage
from eltc.runtime.descriptor import Buffer
from eltc.scalar.program import ScalarProgram


class NumberSlot(NamedTuple):
    """A number that the host converts for each call, into the "numbers" buffer of its type."""

    node: Node
    dtype: DType
    how: Fit
    where: str


_NOT_DECOMPOSED = ScalarProgram((), 0, 0, 0, False, frozenset(), {})


class LoopNest(NamedTuple):
    loops: Sequence[Loop]  # the outermost first
    stage: Stage
    program: ScalarProgram = _NOT_DECOMPOSED  # the stage's steps as primitives, once a pass has made them

    @property
    def extents(self) -> Shape:
        return tuple(loop.extent for loop in self.loops)

    def steps_per_row(self, rows: Size) -> Size:
        """Iterations of the outermost loop for each of `rows`, which divides it."""
        steps = exact_quotient(self.extents[0], rows)
        assert steps is not None
        return steps

    def row_stride(self, address: Address, rows: Size) -> Size | None:
        """How far each of `rows` moves the address, if all move it equally far."""
        is_even = str(counter(0)) not in symbolic.symbols(address.irregular)
        return address.strides[0] * self.steps_per_row(rows) if is_even else None

    def __str__(self) -> str:
        loops = ", ".join(f"#{axis} < {extent}" for axis, extent in enumerate(self.extents))
        return f"for {loops}:\n{textwrap.indent(str(self.stage), '  ')}"


# What a `Move` depends on: the row at which its phase starts, that row counted from the phase's own first, and the
# block's first row, or the workgroup's number where the block slides.
ROW, OWN_ROW, BLOCK = map(symbolic.symbol, ("#row", "#own_row", "#block"))


class Move(NamedTuple):
    """`rows * length` is added to an address."""

    rows: Size
    length: Size


class Span(NamedTuple):
    """Which rows one nest has, in a group with halos."""

    first: Size
    rows: Size
    steps: Size  # of its outermost loop, for each row
    need: tuple[int, int]  # a block takes them from its own first row plus the one, to its last plus the other
    moves: tuple[Move, ...]  # for each access


class Blocking(NamedTuple):
    """How several nests run as one dispatch: a workgroup takes a block of rows through each nest in turn."""

    rows: Size  # without `spans`, it divides the extent of each nest's outermost loop
    block: Size  # the rows of one workgroup
    local: tuple[tuple[Buffer, int], ...]  # scratch that holds only a block, on the stack, and its room in elements
    spans: tuple[Span, ...] = ()  # for each nest, where they need other rows than the block's own
    halos: tuple[tuple[Buffer, int], ...] = ()  # scratch that such a group keeps to itself, and its rows beyond a block
    slides: bool = False  # each nest is that of one row, and all take their next row in turn
    by_teams: bool = False  # a GPU's threads share out the rows whatever `rows` says, and `local` is in registers

    def runs_whole(self, number: int) -> bool:
        """Whether this nest has only one row, so that a block runs all of it or nothing."""
        return bool(self.spans) and (self.slides or self.spans[number].rows == 1)

    def repeats(self, number: int) -> Size:
        """How often this nest's loops run in all, leaving out the halos."""
        return self.spans[number].rows if self.slides else 1

    def with_buffers(self, renamed: Callable[[Buffer], Buffer]) -> Blocking:
        local, halos = (tuple((renamed(buffer), n) for buffer, n in each) for each in (self.local, self.halos))
        return self._replace(local=local, halos=halos)

    def __str__(self) -> str:
        if self.by_teams:
            return "for each row"
        return f"for each {self.block} of {self.rows} rows" + ", one at a time" * self.slides


class Group(NamedTuple):
    nests: Sequence[LoopNest]
    blocking: Blocking | None = None  # None for one nest alone

    @property
    def buffers(self) -> list[Buffer]:
        return list(dict.fromkeys(buffer for nest in self.nests for buffer in nest.stage.buffers))

    @property
    def homes(self) -> dict[Buffer, str]:
        """Where it keeps each buffer that it does not store whole, in words."""
        if self.blocking and self.blocking.by_teams:
            return dict.fromkeys(dict(self.blocking.local), "kept in registers")
        halos = {**dict.fromkeys(dict(self.blocking.local), 0), **dict(self.blocking.halos)} if self.blocking else {}
        return {b: "computed for each block" + f", with a halo of {n} rows" * bool(n) for b, n in halos.items()}

    def __str__(self) -> str:
        text = "\n".join(map(str, self.nests))
        if self.blocking is None:
            return text
        return f"{self.blocking}:\n{textwrap.indent(text, '  ')}"


class Temporary(NamedTuple):
    """A value that the placement stores, for `.explain`."""

    label: str  # the op that the user called
    layout: Layout
    why: str
    buffer: Buffer
    where: str = "stored whole"


class Nests(NamedTuple):
    groups: Sequence[Group]  # in the order in which they run
    results: Sequence[Layout]
    scratch: Sequence[Layout]
    constants: Sequence[Array]
    slots: Mapping[DType, Sequence[NumberSlot]]
    conditions: Sequence[Condition]
    fast: bool
    temporaries: Sequence[Temporary]

    @property
    def nests(self) -> list[LoopNest]:
        return [nest for group in self.groups for nest in group.nests]

    def with_nests(self, nests: Iterable[LoopNest]) -> Nests:
        """The function with other nests, each in a group of its own."""
        return self._replace(groups=[Group([nest]) for nest in nests])

    def primitives(self) -> str:
        return "\n".join(str(nest.program) for nest in self.nests)

    def __str__(self) -> str:
        return "\n".join(map(str, self.groups))
