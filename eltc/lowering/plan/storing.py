"""Decides which values around reductions are stored, so that they are not computed many times, and in what order."""

from __future__ import annotations

from collections.abc import Container, Hashable, Sequence
from typing import Literal, NamedTuple

from eltc.base import symbolic
from eltc.base.symbolic import Size
from eltc.base.traversal import post_order
from eltc.graph.geometry import Join
from eltc.graph.nodes import Node, Shapes
from eltc.lowering.plan.fusion import BLOCK_ELEMENTS

_ELEMENTARY_COST = 16  # in plain ops
_WORTH_STORING = 8


class Stored(NamedTuple):
    orders: dict[Node, Literal["K", "C"]]  # the nodes that go to scratch
    reduced: set[Node]  # the results of reductions
    lengths: list[Size | None]  # of each reduced axis, where that is a row


def _own_cost(node: Node) -> int:
    if node.op is None or node.op.lower is None or node.number:
        return 0
    return _ELEMENTARY_COST if node.op.ulp else 1


def cost_of(node: Node, stored: Container[Node]) -> int:
    """About how many ops compute one element from what is in memory."""
    return sum(_own_cost(x) for x in post_order([node], lambda x: () if x in stored else x.inputs) if x not in stored)


def store_repeated_values(results: Sequence[Node], shapes: Shapes, stored: Stored) -> None:
    nodes = post_order(results, lambda node: node.inputs)
    _store_before_broadcast(nodes, shapes, stored)
    if stored.lengths and all(isinstance(n, int) and n <= BLOCK_ELEMENTS for n in stored.lengths):  # on the stack
        _store_shared(nodes, results, shapes, stored)


def _elements(node: Node, shapes: Shapes) -> int:
    return symbolic.estimate(symbolic.product(shapes[node]))


def _store_before_broadcast(nodes: Sequence[Node], shapes: Shapes, stored: Stored) -> None:
    """What follows from a reduction's result is computed once for a row, and not for each of its elements."""
    follows = set(stored.reduced)
    for node in nodes:
        if node.op is None or node.op.traits.is_size or follows.isdisjoint(node.inputs):
            continue
        follows.add(node)
        for x in node.inputs if node.op.lower and not isinstance(node.op.geometry, Join) else ():
            if x in follows:
                while x.op is not None and x.op.traits.only_moves and x not in stored.orders:
                    x = x.inputs[0]
                if _own_cost(x) and _elements(x, shapes) < _elements(node, shapes):
                    stored.orders.setdefault(x, "K")


def _store_shared(nodes: Sequence[Node], results: Sequence[Node], shapes: Shapes, stored: Stored) -> None:
    """A costly value that several nests need, such as the powers in a softmax."""
    costs: dict[Node, int] = {}
    for node in nodes:  # along the costliest path
        costs[node] = 0 if node in stored.orders else _own_cost(node) + max((costs[x] for x in node.inputs), default=0)
    nests: dict[Node, set[Hashable]] = {node: {shapes[node]} for node in results}
    for node in reversed(nodes):
        if len(nests.setdefault(node, set())) > 1 and costs[node] >= _WORTH_STORING and _own_cost(node):
            stored.orders.setdefault(node, "K")
        if node.op is not None and not node.op.traits.is_size:
            for x in node.inputs:
                nests.setdefault(x, set()).update([node] if node in stored.orders else nests[node])


def in_batches(results: Sequence[Node], shapes: Shapes, stored: Stored) -> list[list[Node]]:
    """The stored nodes, each after those that it needs. Those of one batch can share a nest."""
    depths: dict[Node, int] = {}
    batches: dict[tuple[int, Hashable], list[Node]] = {}
    for node in post_order(results, lambda node: node.inputs):
        depths[node] = max((depths[x] for x in node.inputs), default=0) + (node in stored.orders)
        if node.op is not None and node in stored.orders:
            batches.setdefault((depths[node], node if node.op.traits.reduces else shapes[node]), []).append(node)
    return [batches[key] for key in sorted(batches, key=lambda key: key[0])]
