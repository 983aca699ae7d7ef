"""Counts the reads that a reshape turns into gathers.

An index into a reshaped array divides the loops' counters. The divisions cancel in the address of an array that lies in
C order, and mostly a loop can be split to be rid of them. Where neither holds, as in `(x + row).ravel()[1:]`, each lane
would divide and load by itself.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from eltc.base import symbolic
from eltc.base.layout import Layout
from eltc.base.symbolic import Size
from eltc.graph.nodes import Node
from eltc.lowering.forms.loops import Loop, is_intricate
from eltc.lowering.forms.request import Request
from eltc.lowering.passes.placement.uses import PlannedNest, Use, UseFlow, Uses, element_count, whole
from eltc.lowering.plan.axes import SMALL_AXIS
from eltc.lowering.plan.loops import affine, split

_MAX_WALK = 48  # values; what lies further back is looked at when its turn comes


class ReshapedReads:
    def __init__(self, request: Request, flow: UseFlow, stored: Container[Node]):
        self._shapes, self._flow, self._stored = request.shapes, flow, stored
        self._arguments = dict(zip(request.graph.arguments, request.arguments))
        self._zeros = [condition.zero for condition in request.conditions]

    def spared(self, node: Node, uses: Uses) -> float:
        """How many such loads it spares to store the node in C order."""
        is_reshape = node.op is not None and node.op.name == "reshape"
        inlined = sum(
            count * self._gathers(node, use)
            for use, count in uses.items()
            if (is_reshape or any(self._is_divided(place, use) for place in use.at))
            and not use.is_gathered
            and not self._is_divided(self._address(node, use), use)
        )
        if not inlined:
            return 0
        (own,) = whole(PlannedNest(0, self._shapes[node], lambda: tuple(range(node.ndim))))
        return inlined - element_count(self._shapes[node]) * self._gathers(node, own)

    def _gathers(self, root: Node, use: Use) -> int:
        """The gathers for one element, if the node is inlined."""
        found, pending = 0, [(root, use)]
        seen = set(pending)
        while pending and len(seen) <= _MAX_WALK:
            node, use = pending.pop()
            if any(map(is_intricate, use.at)):  # it will be stored for that, and further indexes would double in length
                found += 1
            elif node.op is None or node in self._stored:
                found += not use.is_gathered and self._is_divided(self._address(node, use), use)
            elif not node.op.traits.is_size:
                operands = dict.fromkeys(each[:2] for each in self._flow.of_operands(node, {use: 1}))
                pending += [each for each in operands if each not in seen and not each[0].number]
                seen.update(operands)
        return found

    def _address(self, node: Node, use: Use) -> Size:
        return (self._arguments.get(node) or Layout.dense(node.dtype, self._shapes[node])).address(use.at)

    def _is_divided(self, address: Size, use: Use) -> bool:
        """Whether it divides a counter that differs between the lanes of a vector."""
        if not any(atom.function == "floordiv" for atom in symbolic.atoms(address)):
            return False
        loops, (address,) = split(list(use.nest.loops[: None if use.nest.hoists else -1]), [address], self._zeros)
        divisions = (atom for atom in symbolic.atoms(affine(address, loops).irregular) if atom.function == "floordiv")
        return not _in_a_vector(loops).isdisjoint(symbolic.symbols(*(atom.args[0] for atom in divisions)))


def _in_a_vector(loops: Sequence[Loop]) -> set[str]:
    """The counters of the innermost long loop, and of the short ones inside it."""
    long = [axis for axis, loop in enumerate(loops) if not symbolic.is_likely_at_most(loop.extent, SMALL_AXIS)]
    return {loop.counter for loop in loops[max(long, default=0) :]}
