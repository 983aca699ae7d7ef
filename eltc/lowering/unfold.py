"""Turns a graph into the steps that compute one element of the results.

Layout ops and broadcasting leave no step behind: they are pushed down into the addresses that are read.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from eltc import dtypes, limits, reference, weak
from eltc.dtypes import DType
from eltc.errors import TraceError
from eltc.geometry import Index, Sources
from eltc.graph import Graph, Node, post_order
from eltc.runtime.arrays import View
from eltc.symbolic import Shape, Size, dense_strides
from eltc.weak import Fit


class Step(NamedTuple):
    """An op, or one of: "read", "position", "constant" and "fit". Equal steps compile to equal code."""

    kind: str
    inputs: tuple[int, ...]
    dtype: DType
    detail: Any
    label: str = ""


class Buffer(NamedTuple):
    role: str  # "argument", "numbers", "constant", "result" or "scratch"
    key: int
    dtype: DType


class Slot(NamedTuple):
    """A number that the host converts for each call, into the "numbers" buffer of its type."""

    node: Node
    dtype: DType
    how: Fit
    where: str


class Body(NamedTuple):
    steps: list[Step]
    stores: list[int]  # the step that gives each result
    # What "read" and "position" steps refer to. A constant array is still its node, and a position has None.
    addresses: list[tuple[Buffer | Node | None, Size]]


def _number(items: dict[Any, int], item: Hashable) -> int:
    return items.setdefault(item, len(items))


class Unfolder:
    """Unfolds the results of one graph. With `host_numbers`, run-time numbers become `slots`."""

    def __init__(self, graph: Graph, shapes: Mapping[Node, Shape], views: Sequence[View], host_numbers: bool):
        self._shapes = shapes
        self._arguments = {node: (i, view) for i, (node, view) in enumerate(zip(graph.arguments, views))}
        self._host_numbers = host_numbers
        self.slots: dict[DType, dict[Slot, int]] = {}
        known: dict[Node, None] = {}
        for node in graph.nodes:
            if node.number and not node.is_argument and all(operand in known for operand in node.inputs):
                known[node] = None
        self._known = dict(zip(known, reference.evaluate_nodes(list(known), {}, known)))
        self._steps: dict[Step, int] = {}
        self._addresses: dict[tuple[Buffer | Node | None, Size], int] = {}

    def unfold(self, results: Sequence[Node], index: Index) -> Body:
        self._steps, self._addresses = {}, {}
        sources: dict[tuple[Node, Index], Sources] = {}

        def operands(element: tuple[Node, Index]) -> list[tuple[Node, Index]]:
            node, at = element
            if node.op is None:
                return []
            if len(sources) > 2 * limits.MAX_GRAPH_OPS:
                raise TraceError(f"indexing and packing repeat this kernel's ops over {len(sources)} times; split it")
            found = node.op.geometry.sources(at, [self._shapes[x] for x in node.inputs], node.attrs)
            sources[element] = found
            return [(node.inputs[i], i_at) for i, i_at in found.elements if not self._is_prepared(node.inputs[i])]

        done: dict[tuple[Node, Index], int] = {}
        for element in post_order([(node, index) for node in results], operands):
            node = element[0]
            done[element] = self._apply(node, sources[element], done) if node.op else self._leaf(*element)
        return Body(list(self._steps), [done[node, index] for node in results], list(self._addresses))

    def _is_prepared(self, node: Node) -> bool:
        return node in self._known or (node.number and self._host_numbers)

    def _step(self, kind: str, inputs: Sequence[int], dtype: DType, detail: Any, label: str = "") -> int:
        return _number(self._steps, Step(kind, tuple(inputs), dtype, detail, label))

    def _read(self, source: Buffer | Node, address: Size) -> int:
        return self._step("read", (), source.dtype, _number(self._addresses, (source, address)))

    def _constant(self, value: dtypes.Array) -> int:
        return self._step("constant", (), value.dtype, value.view(dtypes.unsigned_like(value.dtype)).item())

    def _leaf(self, node: Node, index: Index) -> int:
        if self._is_prepared(node):
            return self._prepared(Slot(node, node.dtype, Fit.EXACT, node.label))
        if node.constant is not None:
            return self._read(node, _address(index, dense_strides(node.constant.shape)))
        position, view = self._arguments[node]
        return self._read(Buffer("argument", position, node.dtype), view.offset + _address(index, view.strides))

    def _prepared(self, slot: Slot) -> int:
        if slot.node in self._known:
            return self._constant(weak.fit(self._known[slot.node], *slot[1:]))
        dtype = weak.fitted_type(slot.dtype, slot.how)
        return self._read(Buffer("numbers", 0, dtype), _number(self.slots.setdefault(dtype, {}), slot))

    def _apply(self, node: Node, sources: Sources, done: Mapping[tuple[Node, Index], int]) -> int:
        assert node.op is not None
        inputs: list[int] = []
        types: list[DType] = []
        sides: dict[int, int] = {}
        for position, index in sources.elements:
            operand = node.inputs[position]
            dtype, how, where = node.conversion(position)
            fitted: list[int] = []
            for fit in (how, Fit.SIDE) if how is Fit.NEAREST else (how,):
                if self._is_prepared(operand):
                    fitted.append(self._prepared(Slot(operand, dtype, fit, where)))
                elif operand.weak:
                    source = [done[operand, index]]
                    fitted.append(self._step("fit", source, weak.fitted_type(dtype, fit), (dtype, fit), node.label))
                else:
                    fitted.append(done[operand, index])
            inputs.append(fitted[0])
            types.append(dtype)
            if how is Fit.NEAREST:
                sides[position] = fitted[1]
        if node.op.family == "layout":
            return inputs[0]
        for size in sources.positions:
            inputs.append(self._step("position", (), dtypes.I32, _number(self._addresses, (None, size))))
        attrs = tuple(sorted(node.attrs.items()))
        result = self._step(node.op.name, inputs, node.dtype, (tuple(types), attrs), node.label)
        for position, side in sides.items():
            # An int beyond the array's type compares with every element as its side compares with 0.
            pair = [side if i == position else self._step("constant", (), dtypes.I8, 0) for i in (0, 1)]
            beyond = self._step(node.op.name, pair, node.dtype, ((dtypes.I8,) * 2, ()), node.label)
            result = self._step("where", (side, beyond, result), node.dtype, ((dtypes.BOOL,) * 3, ()), node.label)
        return result


def _address(index: Index, strides: Shape) -> Size:
    return sum(i * stride for i, stride in zip(index, strides))
