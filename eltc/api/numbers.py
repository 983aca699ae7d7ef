"""A call's Python numbers and NumPy scalars, as the buffers that its code reads."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.api.call import Call
from eltc.base import weak
from eltc.base.dtypes import Array
from eltc.base.traversal import post_order
from eltc.graph import reference
from eltc.lowering.forms.nests import NumberSlot


class Numbers:
    """Converts the numbers of a call into the buffers that its code reads, again only when they change."""

    def __init__(self, call: Call, buffers: Sequence[Sequence[NumberSlot]], place: Callable[[Array], Any]):
        self._buffers, self._place = buffers, place
        self._wanted = [slot.node for slots in buffers for slot in slots]
        self._nodes = post_order(self._wanted, lambda node: node.inputs)
        self._arguments = [node for node in self._nodes if node.is_argument]
        position = dict(zip(call.graph.arguments, call.positions))
        self._positions = [position[node] for node in self._arguments]
        # A slot that takes an argument as it is, with that argument's position, its buffer, and its place there.
        self.direct = [
            (position[slot.node], slot, buffer, element)
            for buffer, slots in enumerate(buffers)
            for element, slot in enumerate(slots)
            if slot.node.is_argument
        ]
        # The positions of the arguments that Python computes other numbers from.
        self.computed_from = {position[x] for node in self._nodes for x in node.inputs if x.is_argument}
        self._last: tuple[list[Any], list[Any]] | None = None

    def arrays(self, values: Sequence[Any]) -> list[Any]:
        numbers = [*map(values.__getitem__, self._positions)]
        last, arrays = self._last or (None, [])
        if last is None or not all(map(operator.is_, numbers, last)):
            known = reference.evaluate_nodes(self._nodes, dict(zip(self._arguments, numbers)), self._wanted)
            remaining = iter(known)
            fitted = ([weak.fit(next(remaining), *slot[1:]) for slot in slots] for slots in self._buffers)
            arrays = [self._place(np.array(column)) for column in fitted]
            self._last = numbers, arrays
        return arrays
