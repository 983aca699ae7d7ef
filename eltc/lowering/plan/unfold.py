"""Turns a graph into the steps that compute one element of the results.

Layout ops and broadcasting leave no step behind: they are pushed down into the addresses that are read.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from eltc.base import dtypes, symbolic, weak
from eltc.base.dtypes import BOOL, DType
from eltc.base.inequalities import clamped, is_nonnegative
from eltc.base.layout import Layout
from eltc.base.symbolic import Size
from eltc.base.traversal import post_order
from eltc.base.weak import Fit
from eltc.graph.geometry import TAKEN, Choice, Index, Join, Sources, replaced
from eltc.graph.nodes import Node
from eltc.lowering.forms.loops import Loop, counters_of, loops_over, taken
from eltc.lowering.forms.nests import NumberSlot
from eltc.lowering.forms.request import Request
from eltc.lowering.forms.steps import Apply, Constant, FitNumber, Gather, Read, Step
from eltc.lowering.plan.numbers import HostNumbers
from eltc.lowering.plan.regions import possible_choices
from eltc.runtime.descriptor import Buffer

Element: TypeAlias = tuple[Node, Index]


class Unfolded(NamedTuple):
    steps: list[Step]
    stores: list[int]  # the step that gives each result
    # What the steps read. A constant array is still its node, and a position has None.
    addresses: list[tuple[Buffer | Node | None, Size]]
    undecided: list[Size]  # the tests of joins that hold for some elements only, the outermost join's first


class Unfolder:
    """Unfolds the nodes of one request, down to those that are in memory."""

    def __init__(self, request: Request, index_type: DType):
        self.shapes, self.index_type = request.shapes, index_type
        self.numbers = HostNumbers(for_each_call=not request.is_export)
        self.in_memory: dict[Node, tuple[Buffer, Layout]] = {
            node: (Buffer("argument", key, node.dtype), layout)
            for key, (node, layout) in enumerate(zip(request.graph.arguments, request.arguments))
        }

    def unfold(self, results: Sequence[Element], loops: Sequence[Loop]) -> Unfolded:
        """The indexes are made of the counters of `loops`."""
        self.numbers.find([node for node, _ in results])
        return _Unfolding(self, loops, self.in_memory).run(results)

    def alone(self, node: Node) -> Unfolded:
        """The steps of the node's own op, as if each operand were in memory."""
        self.numbers.find([node])
        shape, operands = self.shapes[node], [x for x in node.inputs if x not in self.numbers]
        in_memory = {
            x: (Buffer("scratch", i, x.dtype), Layout.dense(x.dtype, self.shapes[x])) for i, x in enumerate(operands)
        }
        return _Unfolding(self, loops_over(shape, range(node.ndim)), in_memory).run([(node, counters_of(shape))])


def _number(items: dict[Any, int], item: Hashable) -> int:
    """The position of `item` in `items`, to which it is added if it is new."""
    return items.setdefault(item, len(items))


class _Unfolding:
    def __init__(self, unfolder: Unfolder, loops: Sequence[Loop], in_memory: Mapping[Node, tuple[Buffer, Layout]]):
        self._shapes, self._numbers, self._in_memory = unfolder.shapes, unfolder.numbers, in_memory
        self._index_type = unfolder.index_type
        self._extents = {loop.counter: loop.extent for loop in loops}
        self._steps: dict[Step, int] = {}
        self._addresses: dict[tuple[Buffer | Node | None, Size], int] = {}
        self._sources: dict[Element, Sources] = {}
        self._choices: dict[Element, Sequence[Choice]] = {}
        self._done: dict[Element, int] = {}
        self._indexes: dict[Element, str] = {}  # the symbol for each element that is an index into a table
        self._may_stray = False  # an index that is clamped to an empty axis points outside its array

    def run(self, results: Sequence[Element]) -> Unfolded:
        for element in post_order(results, self._operands):
            self._done[element] = self._compute(element)
        undecided = [test for choices in self._choices.values() for choice in choices for test in choice.tests]
        return Unfolded(list(self._steps), [self._done[x] for x in results], list(self._addresses), undecided)

    def _operands(self, element: Element) -> list[Element]:
        node, index = element
        if node.op is None or node in self._in_memory or (node.op.traits.is_size and node in self._numbers):
            return []
        if isinstance(geometry := node.op.geometry, Join):
            self._choices[element] = self._possible_choices(geometry, node, index)
            found = Sources([choice[1:] for choice in self._choices[element]])
        else:
            found = self._with_named_index(node, geometry.sources(index, self._operand_shapes(node), node.attrs))
        self._sources[element] = found
        return [(node.inputs[i], at) for i, at in found.elements if node.inputs[i] not in self._numbers]

    def _operand_shapes(self, node: Node) -> list[symbolic.Shape]:
        return [self._shapes[x] for x in node.inputs]

    def _with_named_index(self, node: Node, sources: Sources) -> Sources:
        """Gives a table's index a symbol of its own, which goes down into addresses as a counter does."""
        if not sources.elements or TAKEN not in (entry := sources.elements[-1][1]):
            return sources
        (indexes, at), (table, _) = sources.elements
        axis, name = entry.index(TAKEN), f"#index{len(self._indexes)}"
        name = self._indexes.setdefault((node.inputs[indexes], at), name)
        self._extents[name] = length = self._shapes[node.inputs[table]][axis]
        return Sources([(indexes, at), (table, replaced(entry, axis, symbolic.symbol(name, length)))])

    def _possible_choices(self, geometry: Join, node: Node, index: Index) -> Sequence[Choice]:
        """The choices that the loop bounds leave. Where there are several, all are read, so each is put in range."""
        shapes = self._operand_shapes(node)
        possible = possible_choices(node, index, shapes, self._extents)
        if len(possible) == 1:
            return possible
        in_range = set(zip(index, self._shapes[node]))

        def inside(place: Size, length: Size) -> Size:
            if (place, length) in in_range:
                return place
            self._may_stray |= geometry.may_choose_from_nothing and not is_nonnegative(length - 1)
            return clamped(place, length, self._extents)

        return [choice._replace(at=tuple(map(inside, choice.at, shapes[choice.operand]))) for choice in possible]

    def _compute(self, element: Element) -> int:
        node, sources = element[0], self._sources.get(element)
        if sources is None:
            return self._leaf(*element)
        if element in self._choices:
            return self._select(node, self._choices[element])
        assert node.op is not None
        if node.op.lower is None:  # it only moves an element, of its last operand
            return self._operand(node, *sources.elements[-1])[0]
        return self._apply(node, sources)

    def _step(self, step: Step) -> int:
        return _number(self._steps, step)

    def _read(self, source: Buffer | Node | None, address: Size, dtype: DType) -> int:
        used = symbolic.symbols(address) if self._indexes else ()
        indexes = {name: self._done[element] for element, name in self._indexes.items() if name in used}
        if not indexes:
            return self._step(Read(dtype, _number(self._addresses, (source, address))))
        if source is None and str(address) in indexes:
            return indexes[str(address)]
        address = symbolic.substitute(address, {name: taken(i, self._extents[name]) for i, name in enumerate(indexes)})
        return self._step(Gather(dtype, tuple(indexes.values()), _number(self._addresses, (source, address))))

    def _constant(self, value: dtypes.Array) -> int:
        return self._step(Constant.of(value))

    def _leaf(self, node: Node, index: Index) -> int:
        if node in self._numbers:
            return self._host_number(NumberSlot(node, node.dtype, Fit.EXACT, node.label))
        source, layout = self._in_memory.get(node) or (node, Layout.dense(node.dtype, node.constant.shape))
        address = layout.address(index)
        if self._may_stray:  # only in an export, whose arrays have no gaps
            address = clamped(address, symbolic.product(layout.shape), self._extents)
        return self._read(source, address, node.dtype)

    def _host_number(self, slot: NumberSlot) -> int:
        if (value := self._numbers.constant(slot)) is not None:
            return self._constant(value)
        buffer, place = self._numbers.place(slot)
        return self._read(buffer, place, buffer.dtype)

    def _operand(self, node: Node, position: int, index: Index) -> list[int]:
        """An operand's step. An int that is compared with an array has a second: on which side of its type it lies."""
        operand, (dtype, how, where) = node.inputs[position], node.conversion(position)
        fits = (how, Fit.SIDE) if how is Fit.NEAREST else (how,)
        if operand in self._numbers:
            return [self._host_number(NumberSlot(operand, dtype, fit, where)) for fit in fits]
        source = self._done[operand, index]
        if operand.weak:
            return [self._step(FitNumber(weak.fitted_type(dtype, f), (source,), dtype, f, node.label)) for f in fits]
        return [source] * len(fits)

    def _op(self, node: Node, op: str, inputs: Sequence[int], types: Sequence[DType], dtype: DType) -> int:
        """A step that `node` needs beside its own."""
        return self._step(Apply(dtype, tuple(inputs), op, tuple(types), (), node.label))

    def _select(self, node: Node, choices: Sequence[Choice]) -> int:
        assert node.op is not None
        result = None
        for tests, position, index in reversed(choices):
            (part,) = self._operand(node, position, index)
            if node.inputs[position].dtype != node.dtype:
                part = self._op(node, node.op.name, [part], [node.dtype], node.dtype)
            for test in tests:
                assert result is not None
                pair = self._read(None, test, self._index_type), self._step(Constant(self._index_type, 0))
                holds = self._op(node, "greater_equal", pair, [self._index_type] * 2, BOOL)
                part = self._op(node, "where", [holds, part, result], [BOOL, node.dtype, node.dtype], node.dtype)
            result = part
        assert result is not None
        return result

    def _apply(self, node: Node, sources: Sources) -> int:
        assert node.op is not None
        operands = [self._operand(node, position, index) for position, index in sources.elements]
        types = tuple(node.conversion(position)[0] for position, _ in sources.elements)
        position_type = self._index_type if node.op.traits.is_size else dtypes.I32
        inputs = [*(steps[0] for steps in operands), *(self._read(None, at, position_type) for at in sources.positions)]
        options: Mapping[str, Any] = {} if node.op.traits.is_size else node.attrs  # or a length would be compiled in
        name = node.op.name
        result = self._step(Apply(node.dtype, tuple(inputs), name, types, tuple(sorted(options.items())), node.label))
        for position, (_, *sides) in enumerate(operands):
            for side in sides:  # an int beyond the array's type compares with every element as its side does with 0
                pair = [side if i == position else self._step(Constant(dtypes.I8, 0)) for i in (0, 1)]
                beyond = self._op(node, name, pair, [dtypes.I8] * 2, BOOL)
                result = self._op(node, "where", (side, beyond, result), [BOOL] * 3, BOOL)
        return result
