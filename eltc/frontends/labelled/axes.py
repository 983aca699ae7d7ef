"""Follows the names of the arguments' axes through a graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

from eltc.base import symbolic
from eltc.base.traversal import post_order
from eltc.graph.geometry import Geometry
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, shape_of
from eltc.ops.indexing import WHOLE

T = TypeVar("T")


class Axis(NamedTuple):
    name: Hashable
    places: range | None  # which of the argument's labels its elements have, if that is known
    realigned: int | None = None  # the argument, if it alone gave this axis, and was reindexed to match the others


Labels: TypeAlias = tuple[Axis | None, ...]


class _Source(NamedTuple):
    """An operand's axis that steps with one of the result's."""

    target: int
    axis: Axis
    is_whole: bool  # it gives every element along the result's


class Axes(dict[Node, Labels]):
    """The labels of each node's axes.

    It starts with the labels of arguments, and works out those of any other node when it is asked.
    """

    def __init__(self) -> None:
        super().__init__()
        self._clashes: dict[Node, tuple[Hashable, Hashable]] = {}
        self.reads_realigned: dict[Node, Hashable] = {}  # the name of such an axis that the node reduces or indexes

    def __missing__(self, node: Node) -> Labels:
        for each in post_order([node], lambda x: () if x in self else x.inputs):
            if each not in self:
                self[each] = self._inferred(each) if each.op else (None,) * each.ndim
        return self[node]

    def names(self, node: Node) -> tuple[Hashable, ...] | None:
        """None unless each axis has one."""
        names = tuple(axis.name for axis in self[node] if axis)
        return names if len(names) == node.ndim else None

    def clash_at(self, node: Node) -> tuple[Hashable, Hashable] | None:
        """Two names that the node pairs by position."""
        return self._clashes.get(node) if self[node] else None

    def complete(self, node: Node, *, like: Node) -> None:
        """Names the axes that a reshape or `keepdims` left without one, if the node still has the form of `like`."""
        if node.ndim != like.ndim or None in self[like] or all(self[node]):
            return
        axes: Any = [*zip(self[node], self[like], shape_of(Tracer(node)), shape_of(Tracer(like)))]
        if all(own.name == other.name if own else n in (1, length) for own, other, n, length in axes):
            self[node] = tuple(own or Axis(other.name, None) for own, other, _, _ in axes)

    def _inferred(self, node: Node) -> Labels:
        sources = [*self._sources(node)]
        for axis in (axis for operand in node.inputs for axis in self[operand] if axis):
            if axis.realigned is not None and all(source.axis != axis for source in sources):
                self.reads_realigned[node] = axis.name
        axes = [self._merged(node, [each for each in sources if each.target == i]) for i in range(node.ndim)]
        counts = Counter(axis.name for axis in axes if axis)
        return tuple(axis if axis and counts[axis.name] == 1 else None for axis in axes)

    def _merged(self, node: Node, sources: Sequence[_Source]) -> Axis | None:
        whole = [each.axis for each in sources if each.is_whole]
        axes = whole or [each.axis._replace(places=None) for each in sources]
        names = [*dict.fromkeys(axis.name for axis in axes)]
        paired = [*dict.fromkeys(each.axis.name for each in sources if each.is_whole or _is_elementwise(node))]
        if len(paired) > 1:
            self._clashes.setdefault(node, (paired[0], paired[1]))
        if len(names) != 1:
            return None
        return Axis(names[0], _common({axis.places for axis in axes}), _common({axis.realigned for axis in axes}))

    def _sources(self, node: Node) -> Iterator[_Source]:
        assert node.op is not None
        lengths, shapes = shape_of(Tracer(node)), [shape_of(Tracer(operand)) for operand in node.inputs]
        if _is_elementwise(node):
            for operand, shape in zip(node.inputs, shapes):
                own = enumerate(zip(self[operand], shape), node.ndim - operand.ndim)
                yield from (_Source(target, axis, n == lengths[target]) for target, (axis, n) in own if axis)
            return
        counters = [f"i{axis}" for axis in range(node.ndim)]
        for position, index in node.op.geometry.sources(
            (*map(symbolic.symbol, counters),), shapes, node.attrs
        ).elements:
            for axis, place, length in zip(self[node.inputs[position]], index, shapes[position]):
                if axis and (line := _line(place)) and line[0] in counters:
                    target, (_, start, step) = counters.index(line[0]), line
                    count = symbolic.estimate(lengths[target])
                    is_whole = start >= 0 and len(range(symbolic.estimate(length))[start::step]) >= count
                    places = axis.places[start::step][:count] if is_whole and axis.places is not None else None
                    yield _Source(target, axis._replace(places=places), is_whole)


def _is_elementwise(node: Node) -> bool:
    return node.op is not None and type(node.op.geometry) is Geometry


def is_elementwise_or_broadcast(node: Node) -> bool:
    return _is_elementwise(node) or (node.op is not None and node.op.name == "broadcast")


def counts_axes(node: Node) -> bool:
    """Whether an op with an array for its result picks an axis by its position."""
    has_key = any(item != WHOLE for item in node.attrs.get("key", ()))
    return bool(node.ndim) and (has_key or "axis" in node.attrs or "axes" in node.attrs)


def _common(values: set[T]) -> T | None:
    return values.pop() if len(values) == 1 else None


def _line(place: symbolic.Size) -> tuple[str, int, int] | None:
    """The counter, the start and the step, if `place` is `start + step * counter`."""
    if len(names := symbolic.symbols(place)) != 1 or any(atom.function for atom in symbolic.atoms(place)):
        return None
    start, second = (symbolic.evaluate(place, {names[0]: i}) for i in (0, 1))
    return names[0], start, second - start
