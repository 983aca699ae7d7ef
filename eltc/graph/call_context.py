"""What a trace can ask of the call that it is made for. An export has no call."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eltc.base import limits
from eltc.base.traversal import post_order
from eltc.graph.nodes import Node


class Part(NamedTuple):
    """`base[key]`, for a basic key in which a position may be a number's node."""

    base: Node
    key: tuple[Any, ...]


class Patch(NamedTuple):
    """An array's value after an assignment to a part of it."""

    part: Part
    value: Node


def is_of_numbers(node: Node) -> bool:
    """Whether it is computed from Python's numbers and NumPy's scalars alone, so that it needs no kernel."""
    nodes = post_order([node], lambda each: () if each.ndim else each.inputs)
    return all(not each.ndim and (each.number or each.op is not None) for each in nodes)


class CallContext:
    def __init__(
        self, strides: Mapping[Node, tuple[int, ...]], decide: Callable[[Node], bool], earlier_numbers: Sequence[Any]
    ):
        """`earlier_numbers` are the `numbers` of a trace for other shapes."""
        self._strides, self._earlier_numbers = strides, earlier_numbers
        self.decide = decide  # gives the truth of one value
        self.reads_strides = False
        self.accesses: dict[Node, Part | Patch] = {}  # what gave each value that a run-time position was used for
        self.plain_lengths: set[int] = set()  # from len(), whose result Python makes a plain int
        self.numbers: list[Any] = []  # the constant operands since a shape was first read

    def strides_of(self, argument: Node) -> tuple[int, ...] | None:
        """An argument's strides in bytes, if it is a NumPy array. After this, the graph serves only those strides."""
        self.reads_strides = True
        return self._strides.get(argument)

    def follows_lengths(self, value: Any) -> bool:
        """Whether an op's next constant operand seems to come from a length: it is one, or was another before."""
        if type(value) not in (int, float, np.float32, np.float64, np.int64) or not abs(value) < 2**63:
            return False
        earlier = self._earlier_numbers[len(self.numbers) : len(self.numbers) + 1]
        self.numbers.append(value)
        is_a_length = value > limits.MAX_SUMMED_LENGTH and value in self.plain_lengths  # short ones are compiled in
        return is_a_length or any(type(each) is type(value) and each != value for each in earlier)
