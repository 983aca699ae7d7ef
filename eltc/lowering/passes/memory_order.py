"""Tells how a value walks through memory when it is computed from what is there, without unfolding it."""

from __future__ import annotations

import functools
from collections import Counter
from typing import TypeAlias

from eltc.base import symbolic
from eltc.base.layout import Layout, Order
from eltc.base.symbolic import Size
from eltc.base.traversal import post_order
from eltc.graph.geometry import Index, Join
from eltc.graph.nodes import Node
from eltc.lowering.forms.loops import counter, counters_of, is_intricate
from eltc.lowering.forms.request import Request
from eltc.lowering.plan.result_order import cheapest_order

_MAX_READS = 16  # that are followed for one value

Reads: TypeAlias = list[tuple[Node, Size]]  # arrays, and their addresses by the counters of the value's shape


class MemoryOrders:
    def __init__(self, request: Request):
        self._shapes = request.shapes
        self._layouts = dict(zip(request.graph.arguments, request.arguments))
        self._reads: dict[Node, Reads] = {}
        for node, stored in request.stored.items():
            if stored.order == "C":
                self.store(node)

    def store(self, node: Node) -> None:
        """Records that the node is in memory, in C order, from now on."""
        self._reads[node] = self._in_memory(node)

    def order(self, node: Node) -> Order:
        """The cheapest order in which to compute its elements."""
        return self._cheapest(node, self._reads_of(node))

    def is_irregular(self, node: Node, axis: int) -> bool:
        """Whether this axis moves some address by other than a stride."""
        atoms = (atom for _, address in self._reads_of(node) for atom in symbolic.atoms(address))
        return str(counter(axis)) in symbolic.symbols(*(size for atom in atoms for size in atom.args))

    def _cheapest(self, node: Node, reads: Reads) -> Order:
        shape = self._shapes[node]
        weights: Counter[Size] = Counter()
        for x, address in reads:
            weights[address] += x.dtype.itemsize
        return cheapest_order(shape, counters_of(shape), [(weight, address) for address, weight in weights.items()])

    def _in_memory(self, node: Node, order: Order | None = None) -> Reads:
        shape = self._shapes[node]
        layout = self._layouts.get(node) or Layout.dense(node.dtype, shape, order)
        return [(node, layout.address(counters_of(shape)))] if node.ndim else []

    def _reads_of(self, root: Node) -> Reads:
        for node in post_order([root], lambda x: () if x in self._reads else x.inputs):
            if node not in self._reads:
                self._reads[node] = self._through(node)
        return self._reads[root]

    def _through(self, node: Node) -> Reads:
        shape = self._shapes[node]
        if node.op is None or node.op.traits.reduces or not node.ndim or 0 in shape:
            return self._in_memory(node)
        found: dict[tuple[Node, Size], None] = {}
        shapes = [self._shapes[x] for x in node.inputs]
        for position, index in node.op.geometry.sources(counters_of(shape), shapes, node.attrs).elements[:_MAX_READS]:
            reads = self._reads[node.inputs[position]]
            if reads and index != counters_of(shapes[position]):
                reads = [(x, _at(address, index)) for x, address in reads]
            found.update(dict.fromkeys(reads))
        reads = list(found)
        if len(reads) > _MAX_READS:  # those with the most axes say the most
            reads = sorted(reads, key=lambda read: -len(symbolic.symbols(read[1])))[:_MAX_READS]
        if isinstance(node.op.geometry, Join) or any(is_intricate(address) for _, address in reads):
            return self._in_memory(node, self._cheapest(node, reads))  # where the placement will put it
        return reads


@functools.lru_cache(maxsize=256)
def _at(address: Size, index: Index) -> Size:
    """The address of the element at this index, less its constant, so that the taps of a stencil count as one read."""
    moved = symbolic.substitute(address, {str(counter(axis)): place for axis, place in enumerate(index)})
    return symbolic.polynomial(term for term in symbolic.terms(moved) if term[0])
