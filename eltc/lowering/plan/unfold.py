"""Turns a graph into the steps that compute one element of the results.

Layout ops and broadcasting leave no step behind: they are pushed down into the addresses that are read.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

from eltc.base import dtypes, limits, weak
from eltc.base.dtypes import DType
from eltc.base.errors import TraceError
from eltc.base.layout import Layout
from eltc.base.symbolic import Shape, Size
from eltc.base.traversal import post_order
from eltc.base.weak import Fit
from eltc.graph import reference
from eltc.graph.geometry import Index, Sources
from eltc.graph.nodes import Graph, Node
from eltc.lowering.forms.nests import NumberSlot
from eltc.lowering.forms.steps import Apply, Constant, FitNumber, Read, Step
from eltc.runtime.descriptor import Buffer


class Unfolded(NamedTuple):
    steps: list[Step]
    stores: list[int]  # the step that gives each result
    # What the `Read` steps refer to. A constant array is still its node, and a position has None.
    addresses: list[tuple[Buffer | Node | None, Size]]


def _number(items: dict[Any, int], item: Hashable) -> int:
    """The position of `item` in `items`, to which it is added if it is new."""
    return items.setdefault(item, len(items))


class Unfolder:
    """Unfolds the results of one graph. With `host_numbers`, run-time numbers become `slots`."""

    def __init__(self, graph: Graph, shapes: Mapping[Node, Shape], layouts: Sequence[Layout], host_numbers: bool):
        self._shapes = shapes
        self._arguments = {node: (i, layout) for i, (node, layout) in enumerate(zip(graph.arguments, layouts))}
        self._host_numbers = host_numbers
        self.slots: dict[DType, dict[NumberSlot, int]] = {}
        known: dict[Node, None] = {}
        for node in graph.nodes:
            if node.number and not node.is_argument and all(operand in known for operand in node.inputs):
                known[node] = None
        self._known = dict(zip(known, reference.evaluate_nodes(list(known), {}, known)))
        self._steps: dict[Step, int] = {}
        self._addresses: dict[tuple[Buffer | Node | None, Size], int] = {}

    def unfold(self, results: Sequence[Node], index: Index) -> Unfolded:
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
            return [(node.inputs[i], i_at) for i, i_at in found.elements if not self._is_host_number(node.inputs[i])]

        done: dict[tuple[Node, Index], int] = {}
        for element in post_order([(node, index) for node in results], operands):
            node = element[0]
            done[element] = self._apply(node, sources[element], done) if node.op else self._leaf(*element)
        return Unfolded(list(self._steps), [done[node, index] for node in results], list(self._addresses))

    def _is_host_number(self, node: Node) -> bool:
        """Whether Python computes it: now if it is constant, or else for each call."""
        return node in self._known or (node.number and self._host_numbers)

    def _step(self, step: Step) -> int:
        return _number(self._steps, step)

    def _read(self, source: Buffer | Node | None, address: Size) -> int:
        dtype = dtypes.I32 if source is None else source.dtype
        return self._step(Read(dtype, _number(self._addresses, (source, address))))

    def _constant(self, value: dtypes.Array) -> int:
        return self._step(Constant(value.dtype, value.view(dtypes.unsigned_like(value.dtype)).item()))

    def _leaf(self, node: Node, index: Index) -> int:
        if self._is_host_number(node):
            return self._host_number(NumberSlot(node, node.dtype, Fit.EXACT, node.label))
        if node.constant is not None:
            return self._read(node, Layout.dense(node.dtype, node.constant.shape).address(index))
        position, layout = self._arguments[node]
        return self._read(Buffer("argument", position, node.dtype), layout.address(index))

    def _host_number(self, slot: NumberSlot) -> int:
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
                if self._is_host_number(operand):
                    fitted.append(self._host_number(NumberSlot(operand, dtype, fit, where)))
                elif operand.weak:
                    source = (done[operand, index],)
                    fitted.append(self._step(FitNumber(weak.fitted_type(dtype, fit), source, dtype, fit, node.label)))
                else:
                    fitted.append(done[operand, index])
            inputs.append(fitted[0])
            types.append(dtype)
            if how is Fit.NEAREST:
                sides[position] = fitted[1]
        if node.op.traits.only_moves:
            return inputs[0]
        inputs += [self._read(None, size) for size in sources.positions]

        def apply(op: str, inputs: Sequence[int], types: Sequence[DType], attrs: Mapping[str, Any]) -> int:
            options = tuple(sorted(attrs.items()))
            return self._step(Apply(node.dtype, tuple(inputs), op, tuple(types), options, node.label))

        result = apply(node.op.name, inputs, types, node.attrs)
        for position, side in sides.items():
            # An int beyond the array's type compares with every element as its side compares with 0.
            pair = [side if i == position else self._step(Constant(dtypes.I8, 0)) for i in (0, 1)]
            beyond = apply(node.op.name, pair, [dtypes.I8] * 2, {})
            result = apply("where", (side, beyond, result), [dtypes.BOOL] * 3, {})
        return result
