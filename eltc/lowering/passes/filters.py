"""Lays out a filter along one axis: `filter_windows`, and the `sum_in_turn` over them.

Neighbouring results read their windows at uneven distances. So a CPU's vectors must run along another axis, and where
memory has the filtered axis fastest, they run on a transposed copy.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.base import symbolic
from eltc.base.layout import Order
from eltc.base.symbolic import Shape, Size
from eltc.base.traversal import post_order
from eltc.graph.nodes import Node, Shapes
from eltc.graph.tracing import Tracer
from eltc.lowering.passes.memory_order import MemoryOrders
from eltc.ops.filtering import filter_windows, is_evenly_spaced
from eltc.ops.indexing import index
from eltc.ops.layout import transpose
from eltc.ops.shapes import broadcast
from eltc.ops.summation_levels import accumulate

_MAX_UNROLLED = 4  # taps
_SHORT_RUN = 15  # elements, which are not worth a vector


class Filters:
    """`store` puts a value in memory in C order, for a reason."""

    def __init__(self, shapes: Shapes, orders: MemoryOrders, store: Callable[[Tracer, str], Tracer], transposes: bool):
        self._shapes, self._orders, self._store, self._transposes = shapes, orders, store, transposes
        self._of_copies: dict[Node, Order] = {}  # the windows that read a transposed copy, and the order of that

    def windows(self, x: Tracer, axis: int, count: Size, taps: Size, starts: Sequence[Size]) -> Any:
        shape, order = self._shapes[x.node], self._orders.order(x.node)
        is_plain = taps == 1 or (_is_unrolled(taps) and is_evenly_spaced(shape[axis], count, taps, starts))
        if is_plain or not self._transposes or (new_order := _with_long_rows(shape, order, axis)) == order:
            return filter_windows(x, axis, count, taps, starts)
        if not _is_in_memory(x.node):  # or its computation would get the small tiles of a transposition
            x = self._stored_in(order, x, "it is transposed next")
        x = self._stored_in(new_order, x, "a filter's vectors must run along another axis")
        taken = filter_windows(x, axis, count, taps, starts)
        self._of_copies[taken.node] = new_order
        return taken

    def sum_in_turn(self, x: Tracer) -> Any:
        *kept, taps = shape = self._shapes[x.node]
        if 0 in shape:
            return broadcast(np.zeros((), x.dtype), kept)
        terms = post_order([x.node], lambda node: node.inputs if node.ndim == x.ndim else ())
        copied = next((self._of_copies[node] for node in terms if node in self._of_copies), None)
        order = copied or tuple(axis for axis in self._orders.order(x.node) if axis != len(kept))
        if not _is_unrolled(taps):
            total = accumulate(transpose(x, [*order, len(kept)]), "add")
            return _restored(order, self._store(total, "it is a reduction"))
        total = functools.reduce(operator.add, (index(x, (..., i)) for i in range(symbolic.estimate(taps)))) + 0
        return self._stored_in(order, total, "it is computed transposed") if copied else total

    def _stored_in(self, order: Order, x: Tracer, why: str) -> Any:
        return _restored(order, self._store(transpose(x, order), why))


def _is_unrolled(taps: Size) -> bool:
    return isinstance(taps, int) and taps <= _MAX_UNROLLED


def _restored(order: Order, x: Tracer) -> Any:
    return transpose(x, np.argsort(order).tolist())


def _is_in_memory(node: Node) -> bool:
    while node.op is not None and node.op.traits.only_moves:
        node = node.inputs[0]
    return node.op is None


def _with_long_rows(shape: Shape, order: Order, axis: int) -> Order:
    """An order in which a long run of elements is faster than `axis`. It is `order` if that has one, or none does."""

    def is_long(axes: Order) -> bool:
        return not symbolic.is_at_most(symbolic.product(shape[each] for each in axes), _SHORT_RUN)

    at = order.index(axis)
    if not is_long(order[at + 1 :]):
        for start in reversed(range(at)):
            if is_long(order[start:at]):
                return *order[:start], *order[at:], *order[start:at]
    return order
