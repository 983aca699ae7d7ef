"""The uses of a value: the nests that would compute it if it were inlined, at which index, and how often."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from eltc.base import symbolic
from eltc.base.layout import Order
from eltc.base.symbolic import Shape, Size
from eltc.graph.geometry import TAKEN, Choice, Index, Join, replaced
from eltc.graph.nodes import Node, Shapes
from eltc.lowering.forms.loops import Loop, counters_of, loops_over
from eltc.lowering.plan.regions import MAX_SHARING, Edge, edge_of, possible_choices, share_of

_INDEX_VALUE = "#index"


@dataclass(eq=False)
class PlannedNest:
    """A nest that is still being filled, from its results backwards."""

    depth: int  # it runs before the nests of lower depth
    shape: Shape  # of its loops
    order: Callable[[], Order]  # of its loops, outermost first; it is worked out only if a choice depends on it
    reduces: bool = False  # over its last loop
    roots: list[Node] = field(default_factory=list)
    steps: int = 0
    edges: frozenset[Edge] = frozenset()  # at which it is cut into regions

    @property
    def hoists(self) -> bool:
        """Whether its innermost loop is the one that vectors run along. A reduction across rows has its own inside."""
        return not self.reduces or bool(self.roots[0].attrs["lanes"])

    @functools.cached_property
    def loops(self) -> tuple[Loop, ...]:
        return loops_over(self.shape, self.order())

    @functools.cached_property
    def counters(self) -> list[Size]:
        """Those of `loops`."""
        return [symbolic.symbol(loop.counter, loop.extent) for loop in self.loops]

    @functools.cached_property
    def extents(self) -> Mapping[str, Size]:
        return {str(counter): size for counter, size in zip(counters_of(self.shape), self.shape) if size != 1}


class Use(NamedTuple):
    nest: PlannedNest
    at: Index
    part: Hashable = ()  # the parts of a wide join share no steps

    @property
    def is_gathered(self) -> bool:
        return any(name.startswith(_INDEX_VALUE) for name in symbolic.symbols(*self.at))


Uses: TypeAlias = dict[Use, float]  # how many elements each computes


@functools.lru_cache(maxsize=256)
def element_count(shape: Shape) -> int:
    return symbolic.estimate(symbolic.product(shape))


def whole(nest: PlannedNest) -> Uses:
    """The use that a nest makes of its own results."""
    return {Use(nest, counters_of(nest.shape)): element_count(nest.shape)}


class UseFlow:
    """Carries uses from a node to its operands."""

    def __init__(self, shapes: Shapes, *, cuts_regions: bool):
        self._shapes, self._cuts_regions = shapes, cuts_regions
        self._index_values: dict[tuple[Node, Index], Size] = {}

    def is_cut(self, node: Node) -> bool:
        """Whether this is a join whose parts are computed only where they are chosen."""
        return self._cuts_regions and bool(node.op and isinstance(g := node.op.geometry, Join) and g.has_regions)

    def choices(self, node: Node, use: Use) -> Sequence[Choice]:
        return possible_choices(node, use.at, [self._shapes[x] for x in node.inputs], use.nest.extents)

    def edges(self, nest: PlannedNest, choices: Sequence[Choice]) -> set[Edge | None]:
        """Where the nest must be cut to decide these choices. None stands for a test that no cut decides."""
        tests = [t for choice in choices for t in choice.tests if any(n[0] == "#" for n in symbolic.symbols(t))]
        return {None if nest.reduces else edge_of(test, nest.loops) for test in tests}

    def of_operands(self, node: Node, uses: Uses) -> Iterator[tuple[Node, Use, float]]:
        assert node.op is not None
        shapes = [self._shapes[x] for x in node.inputs]
        for use, count in uses.items():
            if isinstance(node.op.geometry, Join):
                yield from self._of_parts(node, use, count)
                continue
            elements = node.op.geometry.sources(use.at, shapes, node.attrs).elements
            for position, at in elements:
                if TAKEN in at:
                    name = symbolic.symbol(f"{_INDEX_VALUE}{len(self._index_values)}")
                    value = self._index_values.setdefault((node.inputs[elements[0][0]], elements[0][1]), name)
                    at = replaced(at, at.index(TAKEN), value)
                yield node.inputs[position], use._replace(at=at), count

    def _of_parts(self, node: Node, use: Use, count: float) -> Iterator[tuple[Node, Use, float]]:
        choices, taken = self.choices(node, use), 0.0
        is_cut = self.is_cut(node) and None not in self.edges(use.nest, choices)
        for tests, position, at in choices:
            share = 1.0
            if is_cut and len(choices) > 1:
                holds = math.prod(share_of(test, use.nest.loops) for test in tests)
                share, taken = max(holds - taken, 0), max(holds, taken)
            part = (use.part, node, position) if is_cut and len(choices) > MAX_SHARING else use.part
            yield node.inputs[position], Use(use.nest, at, part), count * share
