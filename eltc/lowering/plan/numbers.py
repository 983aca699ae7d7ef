"""The nodes that Python computes, and no kernel: now if they are constant, or else for each call."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eltc.base import weak
from eltc.base.dtypes import Array, DType
from eltc.base.traversal import post_order
from eltc.graph import reference
from eltc.graph.nodes import Node
from eltc.lowering.forms.nests import NumberSlot
from eltc.runtime.descriptor import Buffer


class HostNumbers:
    def __init__(self, *, for_each_call: bool):
        """An export has no Python around it, so it computes all but constants itself."""
        self._for_each_call = for_each_call
        self._seen: set[Node] = set()
        self._known: dict[Node, Any] = {}
        self.slots: dict[DType, dict[NumberSlot, int]] = {}

    def find(self, roots: Sequence[Node]) -> None:
        """Computes the constants that `roots` depend on."""
        new: dict[Node, None] = {}
        for node in post_order(roots, lambda x: () if x in self._seen else x.inputs):
            varies = node.is_argument or (node.op is not None and node.op.traits.is_size)
            is_new = node.number and not varies and node not in self._seen
            if is_new and all(x in new or x in self._known for x in node.inputs):
                new[node] = None
            self._seen.add(node)
        given = {x: self._known[x] for node in new for x in node.inputs if x in self._known}
        self._known.update(zip(new, reference.evaluate_nodes(list(new), given, new)))

    def __contains__(self, node: Node) -> bool:
        return node in self._known or (node.number and self._for_each_call)

    def constant(self, slot: NumberSlot) -> Array | None:
        return weak.fit(self._known[slot.node], *slot[1:]) if slot.node in self._known else None

    def place(self, slot: NumberSlot) -> tuple[Buffer, int]:
        """Where each call puts the number."""
        slots = self.slots.setdefault(dtype := weak.fitted_type(slot.dtype, slot.how), {})
        return Buffer("numbers", 0, dtype), slots.setdefault(slot, len(slots))
