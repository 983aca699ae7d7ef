"""Takes a function's writes to the caller's arrays, for `jit(inplace=True)`.

Each is a further result, with the argument as its `out=`. Where the function assigned to a few parts of an argument,
only those parts are computed, and views of the argument are their `out=`.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eltc.api.branches import Ending
from eltc.base.arrays import is_tensor, tensor_elements
from eltc.base.errors import ArgumentError
from eltc.base.traversal import post_order
from eltc.graph import reference, tracing
from eltc.graph.call_context import Part, Patch
from eltc.graph.nodes import Graph, Node
from eltc.graph.tracing import Tracer
from eltc.ops import indexing, shapes
from eltc.runtime.device_array import DeviceArray
from eltc.runtime.outs import as_given, overlap

_MAX_PARTS = 8  # of one argument; with more, it is written as a whole


Key = tuple[Any, ...]
_Accesses = Callable[[Node], Part | Patch | None]


class _Write(NamedTuple):
    position: int  # of the argument
    keys: tuple[Key, ...]  # which lead to the part of it, one after the other
    value: Node

    def target(self, arguments: Sequence[Node], operands: Sequence[Any]) -> Any:
        def plain(item: Any) -> Any:
            if isinstance(item, slice):
                return slice(plain(item.start), plain(item.stop), item.step)
            if not isinstance(item, Node):
                return item
            nodes = post_order([item], lambda node: node.inputs)
            return int(reference.evaluate_number(nodes, dict(zip(arguments, operands))))

        array = operands[self.position]
        for key in self.keys:
            array = array[*map(plain, key), ...]
        return array


def _assignments(first: Node | Part, last: Node, accesses: _Accesses) -> list[tuple[tuple[Key, ...], Node]]:
    """The keys and the values of the assignments that lead from `first` to `last`, or else one to the whole."""
    found: list[tuple[tuple[Key, ...], Node]] = []
    node = last
    while node is not first and (patch := accesses(node)) != first:
        is_part = isinstance(patch, Patch) and any(item != slice(None, None, 1) for item in patch.part.key)
        if not is_part or len(found) >= _MAX_PARTS:
            return [((), last)]
        assert isinstance(patch, Patch)
        found[:0] = [((patch.part.key, *keys), value) for keys, value in _assignments(*patch, accesses)]
        node = patch.part.base
    return found or [((), last)]


class Writes:
    def __init__(self, ending: Ending, *, in_parts: bool):
        def accesses(node: Node) -> Part | Patch | None:
            return ending.accesses.get(node) or indexing.access_of(node)

        self._ending, graph = ending, ending.graph
        self._writes = [
            _Write(graph.arguments.index(argument), keys, value)
            for argument, last in ending.changed.items()
            for keys, value in (_assignments(argument, last, accesses) if in_parts else [((), last)])
        ]
        values, views, by_part = [], [], {}
        for position, keys, value in self._writes:
            argument = graph.arguments[position]
            if keys:
                ndim = sum(item is None or isinstance(item, slice) for item in keys[-1])
                views.append(Node(argument.dtype, ndim, argument.label))
                # A part that is read through the same view as it is written needs no copy.
                by_part[argument, repr(keys)] = views[-1]
            values.append(_filling(value, views[-1]) if keys else value)
        returned = [node for i, node in enumerate(graph.results) if i not in ending.returned]
        results = _reading_views([*returned, *values], by_part, accesses)
        nodes = post_order(results, lambda node: node.inputs)
        given, used = [*graph.arguments, *views], set(nodes)
        self._read = [i for i, node in enumerate(given) if node in used]
        self._is_read_around = [bool(keys) and position in self._read for position, keys, _ in self._writes]
        traced_shapes = None if graph.traced_shapes is None else ()  # it serves only those of the ending
        self.graph = Graph(tuple(given[i] for i in self._read), tuple(nodes), tuple(results), True, traced_shapes)

    def arrays(self, operands: Sequence[Any], outs: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The graph's operands and its `out=`, and the arrays to write.

        A part has no `out=`, and is copied afterwards, if it overlaps another or if the graph reads around it.
        """
        ending = self._ending
        targets = [write.target(ending.graph.arguments, operands) for write in self._writes]
        views = [array for array, write in zip(targets, self._writes) if write.keys]
        direct = [
            None if is_read or any(x is not y and overlap(x, y) for y in views) else x
            for x, is_read in zip(targets, self._is_read_around)
        ]
        outs = outs or [None] * len(ending.graph.results)
        given = [*operands, *views]
        own = [out for i, out in enumerate(outs) if i not in ending.returned]
        return [given[i] for i in self._read], [*own, *direct], targets

    def run(
        self,
        run: Callable[[Graph, Sequence[Any], Sequence[Any]], Sequence[Any]],
        operands: Sequence[Any],
        outs: Sequence[Any],
        originals: Mapping[Node, Any],
    ) -> list[Any]:
        """The function's results. `originals` are the changed arguments, as the caller gave them."""
        inputs, all_outs, targets = self.arrays(operands, outs)
        results = run(self.graph, inputs, all_outs)
        count = len(results) - len(targets)
        for target, out, result in zip(targets, all_outs[count:], results[count:]):
            if out is None:
                target[...] = result
        for original in originals.values():
            as_given(None, original)  # which tells PyTorch that a tensor has changed
        remaining, same = iter(results), self._ending.returned
        return [originals[same[i]] if i in same else next(remaining) for i in range(len(self._ending.graph.results))]


def _filling(value: Node, view: Node) -> Node:
    """The value in the shape of the view, as an assignment broadcasts it."""
    with tracing.building():
        x = indexing.index(Tracer(value), (0,) * (value.ndim - view.ndim)) if value.ndim > view.ndim else Tracer(value)
        return shapes.broadcast_like(x.astype(view.dtype), Tracer(view)).node  # type: ignore[no-any-return]


def _reading_views(results: Sequence[Node], views: Mapping[tuple[Node, str], Node], accesses: _Accesses) -> list[Node]:
    """The results, with an argument of its own in the place of each part in `views`, by its argument and its keys."""
    new: dict[Node, Node] = {}
    for node in post_order(results, lambda node: node.inputs):
        base, keys = node, list[Key]()
        while len(keys) < _MAX_PARTS and isinstance(part := accesses(base), Part):
            base, keys = part.base, [part.key, *keys]
        inputs = tuple(new[x] for x in node.inputs)
        view = views.get((base, repr(tuple(keys)))) if keys else None
        new[node] = view or (node if inputs == node.inputs else dataclasses.replace(node, inputs=inputs))
    return [new[node] for node in results]


def check_targets(
    name: str, ending: Ending, operands: Sequence[Any], outs: Sequence[Any], given: Sequence[Any]
) -> dict[Node, Any]:
    """Refuses an argument that a write cannot reach as NumPy's would. Gives each changed one as the caller gave it."""
    if outs and len(outs) != len(ending.graph.results):
        raise ArgumentError(f"{name}: out has {len(outs)} arrays, but there are {len(ending.graph.results)} results")
    arguments, originals = [*zip(ending.graph.arguments, operands)], {}
    for node, x in arguments:
        if node not in ending.changed:
            continue
        originals[node] = next((each for each in given if _is_same_array(each, x)), None)
        if originals[node] is None:
            raise ArgumentError(
                f"{name}: it changes {node.label}; accepted there: a NumPy array, a DeviceArray or a CPU tensor"
            )
        if isinstance(x, np.ndarray) and not x.flags.writeable:
            raise ArgumentError(f"{name}: it changes {node.label}, which is read-only")
        for other, y in arguments:
            if other is not node and not other.number and overlap(x, y):
                raise ArgumentError(
                    f"{name}: it changes {node.label}, which shares memory with {other.label}; pass a copy of one"
                )
        for i, out in enumerate(outs):
            if out is not None and (out is not x if ending.returned.get(i) is node else overlap(out, x)):
                raise ArgumentError(f"{name}: it changes {node.label} in place, which out= would undo or repeat")
    return originals


def _is_same_array(given: Any, operand: Any) -> bool:
    if given is operand:
        return isinstance(given, np.ndarray | DeviceArray)
    if not isinstance(operand, np.ndarray) or not (isinstance(given, np.ndarray) or is_tensor(given)):
        return False
    elements = np.asarray(given) if isinstance(given, np.ndarray) else tensor_elements(given.resolve_neg())
    return elements.__array_interface__ == operand.__array_interface__
