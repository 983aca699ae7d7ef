"""Searches for the widest range in which a kernel keeps the code of one call."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import NamedTuple

from eltc.api.ranges.symbols import EIGHTH, Place, Reach, Symbols, measures
from eltc.api.specialize import Specialization
from eltc.base import symbolic
from eltc.base.errors import Error
from eltc.base.layout import Layout
from eltc.base.symbolic import Expr, Shape
from eltc.base.traversal import post_order
from eltc.graph.nodes import Graph
from eltc.lowering.forms.nests import Nests
from eltc.lowering.plan.axes import SMALL_AXIS
from eltc.runtime.family import Bound, Family

_OCTAVES_UP, _OCTAVES_DOWN = (3, 6, 12), 3  # the steps by which a range is widened, for all its symbols together
_ALL_THE_WAY = 64
_LONG = SMALL_AXIS + 1  # a shorter inner axis is compiled in


class Found(NamedTuple):
    specialization: Specialization
    family: Family
    reach: Reach
    symbols: Mapping[str, int]  # their values in this call


class Search:
    def __init__(
        self, exact: Specialization, varied: frozenset[Place], graph_for: Callable[[Sequence[Shape]], Graph | None]
    ):
        """`graph_for` gives the kernel's graph for arguments of these shapes, if it has one."""
        self._exact, self._varied, self._graph_for = exact, varied, graph_for
        self.tries = self._limit = 0

    def widest(self, tries: int) -> Found | None:
        """Starts from one octave, or a part of one, and widens that up and then down, in at most `tries` lowerings."""
        has_short = any(place in self._varied and 2 <= n < _LONG for place, n in measures(self._exact.request))
        starts = [Reach(shortest, each, each) for each in (0, EIGHTH) for shortest in (2, _LONG)[: 1 + has_short]]
        if (found := next(filter(None, map(self._within, starts)), None)) is None:
            return None
        self._limit, count, reach = self.tries + tries, len(found.symbols), found.reach
        ups = sorted({0, *(octaves // count for octaves in _OCTAVES_UP)})
        found = self._widened(found, [reach._replace(up=up, probes="up") for up in ups if up > reach.up])
        downs = (0, 2), (max(_OCTAVES_DOWN // count, 1), _LONG), (_ALL_THE_WAY, _LONG), (_ALL_THE_WAY, 2)
        reach = found.reach._replace(probes="down")
        return self._widened(found, [reach._replace(down=n, floor=floor) for n, floor in downs if n > reach.down])

    def _widened(self, found: Found, steps: Sequence[Reach]) -> Found:
        """The last step mostly holds, so it is tried first. The others are taken in turn, while they hold."""
        distinct = {step.ends(found.symbols): step for step in steps}
        distinct.pop(found.reach.ends(found.symbols), None)
        if distinct and (widest := self._try(distinct.popitem()[1])):
            return widest
        for step in distinct.values():
            if (wider := self._try(step)) is None:
                break
            found = wider
        return found

    def _try(self, reach: Reach) -> Found | None:
        return self._within(reach) if self.tries < self._limit else None

    def _within(self, reach: Reach) -> Found | None:
        """The family with this reach, if it has the exact call's code and sizes."""
        self.tries += 1
        exact, symbols = self._exact, Symbols(self._varied, reach)
        arguments = [symbols.layout(i, x, symbols.shape(i, x)) for i, x in enumerate(exact.request.arguments)]
        if not symbols.values or (graph := self._graph_for([layout.shape for layout in arguments])) is None:
            return None
        try:
            shapes, _ = graph.shapes([layout.shape for layout in arguments])
            results = [
                symbols.layout(i, given, shapes[node]) if isinstance(given, Layout) else given
                for i, (node, given) in enumerate(zip(graph.results, exact.request.results), len(arguments))
            ]
            general = exact.with_layouts(graph, arguments, results, symbols.values)
        except Error:  # as for an op that needs a length as a number
            return None
        _, nests, scheduled, launch = general.function
        bounds = [*symbols.bounds, *(Bound(zero, 0, 0) for zero, _ in nests.conditions)]
        bounds += [Bound(length, 1) for layout in launch.results for length in layout.shape]
        belongs = all(low <= symbolic.evaluate(size, symbols.values) <= high for size, low, high in bounds)
        if not belongs or _python_computes_with_lengths(nests) or _summary(general) != _summary(exact):
            return None
        family = Family(dict(zip(exact.call.positions, arguments)), launch.results, scheduled.values, bounds)
        return Found(general, family, reach, symbols.values)


def _summary(each: Specialization) -> Hashable:
    """All that decides what a call computes, how fast, and how its results are laid out."""
    plan, (request, nests, _, launch) = each.plan, each.function
    inputs = (*request.added.values(), *each.numbers().arrays(each.call.values), *nests.constants)
    data = tuple(array.tobytes() for array in inputs)
    return each.lowered.key, tuple(plan.sizes), tuple(plan.results), launch.overwrites, tuple(each.watched), data


def _python_computes_with_lengths(nests: Nests) -> bool:
    """Whether a number that the code reads follows from a length that varies, as in `x / x.shape[0]`."""
    nodes = post_order([slot.node for slots in nests.slots.values() for slot in slots], lambda node: node.inputs)
    return any(isinstance(value, Expr) for node in nodes for value in node.attrs.values())
