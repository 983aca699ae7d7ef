"""Rewrites each reduction into loops that the target runs well. All combine floats in the order of `ops.summation`.

A short axis is unrolled. On a CPU, a row that lies along memory is one loop on vectors. Any other axis is reduced in
levels, each a loop of up to 16 steps for every element of its result, which leaves the most work to run in parallel.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from eltc.base import dtypes, limits, symbolic
from eltc.base.layout import Layout, Order
from eltc.base.symbolic import Shape, Size
from eltc.graph import tracing
from eltc.graph.nodes import Node, Shapes
from eltc.graph.op import OPS
from eltc.graph.tracing import Tracer
from eltc.lowering.backend import Backend
from eltc.lowering.forms.loops import Loop, counter
from eltc.lowering.forms.request import Request
from eltc.lowering.plan.result_order import cheapest_order
from eltc.lowering.plan.storing import Stored, cost_of
from eltc.lowering.plan.unfold import Unfolder
from eltc.ops.indexing import along, index
from eltc.ops.layout import transpose
from eltc.ops.reductions import from_order_key, order_key
from eltc.ops.shapes import broadcast, reshape
from eltc.ops.summation import LANES, STEPS, identity_of, is_ordered
from eltc.ops.summation_levels import accumulate, window
from eltc.runtime.descriptor import Buffer

_MAX_UNROLLED_ROW = 8
_MAX_UNROLLED_COST = 128  # ops, in all copies of the operand
_MAX_ROW_STRIDE = 4  # as for the channels of an image
_PART = STEPS * STEPS * LANES  # of a row that threads share: one group of the order's second level
_LONG_ROW = 4 * _PART
_FEW_ROWS = 15  # more are enough for the threads


class _Reading(NamedTuple):
    """How an operand reads memory."""

    order: Order
    buffers: int
    is_irregular: bool  # along the reduced axis


def expand_reductions(request: Request, shapes: Shapes, backend: Backend) -> tuple[list[Node], Stored]:
    """The request's results, rewritten, and what that needs in memory."""
    expansion, new = _Expansion(request, shapes, backend), dict[Node, Node]()
    if not any(node.op and node.op.traits.reduces for node in request.graph.nodes):
        return list(request.graph.results), expansion.stored
    alike: dict[Hashable, Node] = {}  # so that `x.mean()` and `x.var()` share a sum
    for node in request.graph.nodes:
        inputs = tuple(new[x] for x in node.inputs)
        if (key := _computation(node, inputs)) in alike:
            new[node] = alike[key]
        elif node.op is not None and node.op.traits.reduces:
            with tracing.building(shapes), tracing.labelled(node.label):
                new[node] = expansion.reduce(Tracer(inputs[0]), shapes[node], **node.attrs).node
            expansion.stored.reduced.add(new[node])
        else:
            new[node] = node if inputs == node.inputs else dataclasses.replace(node, inputs=inputs)
            shapes[new[node]] = shapes[node]
        alike[key] = new[node]
    return [new[node] for node in request.graph.results], expansion.stored


def _computation(node: Node, inputs: tuple[Node, ...]) -> Hashable:
    if node.op is not None and not node.number:
        return node.op.name, inputs, repr(node.attrs)
    return repr(node.constant) if type(node.constant) in (int, float) and abs(node.constant) < 2**64 else node


class _Expansion:
    def __init__(self, request: Request, shapes: Shapes, backend: Backend):
        self._shapes, self._backend = shapes, backend
        self._probe = Unfolder(request, shapes, backend.index_type)
        self.stored = Stored({}, set(), [])

    def reduce(self, x: Tracer, result: Shape, combine: str, axes: Sequence[int]) -> Any:
        shape, first, end = self._shapes[x.node], axes[0], axes[-1] + 1
        if 0 in shape:
            return broadcast(np.zeros((), x.dtype) if 0 in result else identity_of(combine, x.dtype), result)
        if dtypes.is_float(x.dtype) and not is_ordered(combine, x.dtype):
            return from_order_key(self.reduce(order_key(x, combine), result, combine, axes), x.dtype)
        if len(axes) == 1:
            return self._along(x, combine, first)
        merged = reshape(x, (*[None] * first, symbolic.product(shape[first:end]), *shape[end:]))
        if is_ordered(combine, x.dtype) or not self._reading(merged, first).is_irregular:
            return self._along(merged, combine, first)
        for axis in reversed(axes):
            x = self._along(x, combine, axis)
        return x

    def _store(self, x: Tracer) -> Tracer:
        buffer = Buffer("scratch", len(self.stored.orders), x.dtype)
        self.stored.orders[x.node] = "C"
        self._probe.in_memory[x.node] = buffer, Layout.dense(x.dtype, self._shapes[x.node])
        return x

    def _reading(self, x: Tracer, axis: int) -> _Reading:
        shape = self._shapes[x.node]
        counters = tuple(0 if size == 1 else counter(each, size) for each, size in enumerate(shape))
        body = self._probe.unfold([(x.node, counters)], [Loop(str(counter(a)), n) for a, n in enumerate(shape)])
        reads = [(source.dtype.itemsize, address) for source, address in body.addresses if source is not None]
        in_calls = (size for _, address in reads for atom in symbolic.atoms(address) for size in atom.args)
        is_irregular = str(counter(axis)) in symbolic.symbols(*in_calls, *body.undecided)
        # Each read of a constant may get a copy of its own.
        buffers = {(source, isinstance(source, Node) and address) for source, address in body.addresses if source}
        return _Reading(cheapest_order(shape, counters, reads), len(buffers), is_irregular)

    def _along(self, x: Tracer, combine: str, axis: int) -> Any:
        """It works with the axes in the order in which they lie in memory."""
        shape, reading = self._shapes[x.node], self._reading(x, axis)
        length, order = shape[axis], list(reading.order)
        stride = symbolic.product(shape[each] for each in order[order.index(axis) + 1 :])
        is_short = _is_at_most(length, LANES)
        is_row = self._backend.works_by_rows and _is_at_most(stride, 1 if is_short else _MAX_ROW_STRIDE)
        if is_row:
            order.append(order.pop(order.index(axis)))
        is_unrolled = is_short and (not is_row or _is_at_most(length, _MAX_UNROLLED_ROW))
        if is_unrolled:
            must_store = cost_of(x.node, self.stored.orders) * symbolic.estimate(length) > _MAX_UNROLLED_COST
        else:
            must_store = reading.buffers >= self._backend.max_bindings or (is_row and reading.is_irregular)
        x, at = transpose(x, order), order.index(axis)
        x = self._store(x) if must_store else x
        if is_unrolled:
            result = _by_halves(x, combine, at, symbolic.estimate(length))
            result = result + 0 if is_ordered(combine, x.dtype) and combine == "add" else result  # -0.0 becomes 0.0
        else:
            result = self._by_rows(x, combine) if is_row else self._by_levels(x, combine, at)
        self.stored.lengths.append(length if is_row else None)
        return transpose(result, np.argsort([each for each in order if each != axis]).tolist())

    def _by_rows(self, x: Tracer, combine: str) -> Any:
        *kept, length = self._shapes[x.node]
        if _is_at_most(length, _LONG_ROW) or not _is_at_most(symbolic.product(kept), _FEW_ROWS):
            return self._store(accumulate(x, combine, LANES))
        parts = self._store(accumulate(x, combine, LANES, _PART))
        return self._store(accumulate(parts, combine, 1))

    def _by_levels(self, x: Tracer, combine: str, axis: int) -> Any:
        length, identity = self._shapes[x.node][axis], identity_of(combine, x.dtype)
        lanes = LANES if is_ordered(combine, x.dtype) or axis == x.ndim - 1 else 1  # neighbouring threads, on a GPU
        most = int(min(symbolic.bounds(length)[1], limits.MAX_REDUCED_LENGTH))
        while True:
            most = -(-most // (STEPS * lanes))
            level = self._store(accumulate(window(x, identity, axis, lanes, is_last=most == 1), combine))
            x, lanes = _by_halves(level, combine, axis + 1, lanes), 1
            if most == 1:
                return index(x, along(axis, 0))


def _is_at_most(size: Size, limit: int) -> bool:
    return isinstance(size, int) and size <= limit


def _by_halves(x: Tracer, combine: str, axis: int, length: int) -> Any:
    """The axis fills the last lanes, and the upper half of those is combined with the lower until one is left."""
    lanes: list[Any] = [None] * (LANES - length) + [index(x, along(axis, i)) for i in range(length)]
    while half := len(lanes) // 2:
        lanes = [b if a is None else OPS[combine].function(a, b) for a, b in zip(lanes[:half], lanes[half:])]
    return lanes[0]
