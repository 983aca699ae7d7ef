"""Rewrites each reduction into loops, by the method that the back end chooses for it.

All methods combine floats in the order of `ops.summation`. With `fast=True`, a long row may have more lanes.
"""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, limits, symbolic
from eltc.base.symbolic import Shape
from eltc.graph import tracing
from eltc.graph.nodes import Node
from eltc.graph.op import OPS
from eltc.graph.tracing import Tracer
from eltc.lowering.backend import Backend, ReducedAxis, ReductionMethod
from eltc.lowering.forms.request import Request, Stored
from eltc.lowering.passes.common_values import with_inputs
from eltc.lowering.passes.filters import Filters
from eltc.lowering.passes.memory_order import MemoryOrders
from eltc.ops.filtering import filter_windows, sum_in_turn
from eltc.ops.indexing import along, index
from eltc.ops.layout import transpose
from eltc.ops.reductions import by_order_keys
from eltc.ops.shapes import broadcast, reshape
from eltc.ops.summation import LANES, STEPS, identity_of, is_ordered
from eltc.ops.summation_levels import PART, accumulate, window

_LONG_ENOUGH_FOR_MORE_LANES = 256  # elements of a row


def expand_reductions(request: Request, backend: Backend) -> Request:
    expansion, new, shapes = _Expansion(request, backend), dict[Node, Node](), request.shapes
    if not any(map(expansion.rewrite_of, request.graph.nodes)):
        return request
    for node in request.graph.nodes:
        inputs = tuple(new[x] for x in node.inputs)
        if rewrite := expansion.rewrite_of(node):
            with tracing.building(shapes), tracing.labelled(node.label):
                new[node] = rewrite(Tracer(inputs[0]), **node.attrs).node
        else:
            new[node] = with_inputs(node, inputs, shapes)
    expanded = request.with_results([new[node] for node in request.graph.results])
    return dataclasses.replace(expanded, stored=expansion.stored)


class _Expansion:
    def __init__(self, request: Request, backend: Backend):
        self._shapes, self._backend, self._orders = request.shapes, backend, MemoryOrders(request)
        self.stored, self._fast = dict(request.stored), request.fast
        filters = Filters(request.shapes, self._orders, self._store, backend.has_slow_gathers)
        self._of_filters: dict[str, Callable[..., Any]] = {
            filter_windows.__name__: filters.windows,
            sum_in_turn.__name__: filters.sum_in_turn,
        }

    def rewrite_of(self, node: Node) -> Callable[..., Any] | None:
        """The function of its operand and its attributes that replaces a node, if there is one."""
        if node.op is None:
            return None
        reduce = functools.partial(self.reduce, result=self._shapes[node]) if node.op.traits.reduces else None
        return self._of_filters.get(node.op.name, reduce)

    def reduce(self, x: Tracer, result: Shape, combine: str, axes: Sequence[int]) -> Any:
        shape, first, end = self._shapes[x.node], axes[0], axes[-1] + 1
        if 0 in shape:
            return broadcast(np.zeros((), x.dtype) if 0 in result else identity_of(combine, x.dtype), result)
        if dtypes.is_float(x.dtype) and not is_ordered(combine, x.dtype) and not self._compares_floats(x, axes):
            return by_order_keys(x, combine, lambda keys: self.reduce(keys, result, "maximum", axes))
        if len(axes) == 1:
            return self._along(x, combine, first)
        merged = reshape(x, (*[None] * first, symbolic.product(shape[first:end]), *shape[end:]))
        if is_ordered(combine, x.dtype) or not self._orders.is_irregular(merged.node, first):
            return self._along(merged, combine, first)
        for axis in reversed(axes):
            x = self._along(x, combine, axis)
        return x

    def _store(self, x: Tracer, why: str = "it is a reduction") -> Tracer:
        self.stored[x.node] = Stored(why, "C")
        self._orders.store(x.node)
        return x

    def _compares_floats(self, x: Tracer, axes: Sequence[int]) -> bool:
        """Whether a maximum or a minimum needs no integers in place of the floats."""
        is_one_row = len(axes) == 1 and self._method(x, axes[0], ordered=False) in ("row", "parts")
        return is_one_row and self._backend.abilities.has_float_maximum

    def _method(self, x: Tracer, axis: int, *, ordered: bool) -> ReductionMethod:
        shape, order = self._shapes[x.node], list(self._orders.order(x.node))
        stride = symbolic.product(shape[each] for each in order[order.index(axis) + 1 :])
        results = symbolic.product(shape[:axis] + shape[axis + 1 :])
        return self._backend.reduction_method(ReducedAxis(shape[axis], stride, results, ordered))

    def _along(self, x: Tracer, combine: str, axis: int) -> Any:
        """Reduces one axis. It works with the axes in the order in which they lie in memory."""
        shape, order = self._shapes[x.node], list(self._orders.order(x.node))
        length, ordered = shape[axis], is_ordered(combine, x.dtype)
        method = self._method(x, axis, ordered=ordered)
        is_free = self._fast and ordered and symbolic.estimate(length) >= _LONG_ENOUGH_FOR_MORE_LANES
        lanes = max(LANES, self._backend.abilities.fast_sum_lanes * is_free)
        is_row = method in ("row", "parts")
        must_store = is_row and self._orders.is_irregular(x.node, axis)
        if is_row:
            order.append(order.pop(order.index(axis)))
        x, at = transpose(x, order), order.index(axis)
        if must_store:
            self._store(x, "a reduction needs its rows in order")
        if method == "unrolled":
            result = _by_halves(x, combine, at, symbolic.estimate(length))
            result = result + 0 if ordered and combine == "add" else result  # -0.0 becomes 0.0
        elif method == "row":
            result = self._store(accumulate(x, combine, lanes))
        elif method == "parts":
            result = self._store(accumulate(self._store(accumulate(x, combine, lanes, PART)), combine, 1))
        else:
            result = self._by_levels(x, combine, at)
        return transpose(result, np.argsort([each for each in order if each != axis]).tolist())

    def _by_levels(self, x: Tracer, combine: str, axis: int) -> Any:
        length, identity = self._shapes[x.node][axis], identity_of(combine, x.dtype)
        lanes = LANES if is_ordered(combine, x.dtype) or axis == x.ndim - 1 else 1  # neighbouring threads, on a GPU
        most = int(min(symbolic.bounds(length)[1], limits.MAX_REDUCED_LENGTH))
        while True:
            most = max(-(-most // (STEPS * lanes)), 1)
            level = self._store(accumulate(window(x, identity, axis, lanes, is_last=most == 1), combine))
            x, lanes = _by_halves(level, combine, axis + 1, lanes), 1
            if most == 1:
                return index(x, along(axis, 0))


def _by_halves(x: Tracer, combine: str, axis: int, length: int) -> Any:
    """The axis fills the last lanes, and the upper half of those is combined with the lower until one is left."""
    lanes: list[Any] = [None] * (LANES - length) + [index(x, along(axis, i)) for i in range(length)]
    while half := len(lanes) // 2:
        lanes = [b if a is None else OPS[combine].function(a, b) for a, b in zip(lanes[:half], lanes[half:])]
    return lanes[0]
