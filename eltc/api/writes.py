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
from eltc.graph.call_context import Patch
from eltc.graph.nodes import Graph, Node
from eltc.graph.tracing import Tracer
from eltc.ops import indexing, shapes
from eltc.runtime.device_array import DeviceArray
from eltc.runtime.outs import as_given, overlap

_MAX_PARTS = 8  # of one argument; with more, it is written as a whole


class _Target(NamedTuple):
    position: int  # of the argument
    key: tuple[Any, ...] | None  # of a part of it

    def array(self, arguments: Sequence[Node], operands: Sequence[Any]) -> Any:
        def plain(item: Any) -> Any:
            if isinstance(item, slice):
                return slice(plain(item.start), plain(item.stop), item.step)
            if not isinstance(item, Node):
                return item
            nodes = post_order([item], lambda node: node.inputs)
            return int(reference.evaluate_nodes(nodes, dict(zip(arguments, operands)), [item])[0])

        return operands[self.position] if self.key is None else operands[self.position][*map(plain, self.key), ...]


def _patches(argument: Node, last: Node, at_run_time: Mapping[Node, Patch]) -> list[Patch] | None:
    """The assignments that lead from an argument to its last value, if nothing else does."""
    found: list[Patch] = []
    while last is not argument:
        patch = at_run_time.get(last) or indexing.patch_of(last)
        if patch is None or len(found) == _MAX_PARTS or all(item == slice(None, None, 1) for item in patch.key):
            return None
        found.insert(0, patch)
        last = patch.base
    return found


class Writes:
    def __init__(self, ending: Ending, name: str, *, in_parts: bool):
        self._ending, self._name = ending, name
        graph = ending.graph
        self._targets: list[_Target] = []
        values, views, replaced = [], [], {}
        with tracing.building():
            for argument, last in ending.changed.items():
                position = graph.arguments.index(argument)
                if not in_parts or (patches := _patches(argument, last, ending.patches)) is None:
                    self._targets.append(_Target(position, None))
                    values.append(last)
                    continue
                for patch in patches:
                    ndim = sum(item is None or isinstance(item, slice) for item in patch.key)
                    views.append(view := Node(argument.dtype, ndim, argument.label))
                    self._targets.append(_Target(position, patch.key))
                    value = Tracer(patch.value)
                    value = indexing.index(value, (0,) * (value.ndim - ndim)) if value.ndim > ndim else value
                    values.append(shapes.broadcast_like(value.astype(argument.dtype), Tracer(view)).node)
                    # A part that is read through the same view as it is written needs no copy.
                    replaced[argument, repr(patch.key)] = view
        returned = [node for i, node in enumerate(graph.results) if i not in ending.returned]
        results = _reading_views([*returned, *values], replaced)
        nodes = post_order(results, lambda node: node.inputs)
        used = set(nodes)
        self._read = [i for i, node in enumerate([*graph.arguments, *views]) if node in used]
        arguments = tuple(node for node in (*graph.arguments, *views) if node in used)
        traced_shapes = None if graph.traced_shapes is None else ()  # it serves only those of the ending
        self.graph = Graph(arguments, tuple(nodes), tuple(results), True, traced_shapes)

    def arrays(self, operands: Sequence[Any], outs: Sequence[Any]) -> tuple[list[Any], list[Any], list[Any]]:
        """The graph's operands and its `out=`, and the arrays to write. Those that overlap must be written in turn."""
        ending = self._ending
        targets = [target.array(ending.graph.arguments, operands) for target in self._targets]
        views = [array for array, target in zip(targets, self._targets) if target.key is not None]
        direct = [None if any(x is not y and overlap(x, y) for y in views) else x for x in targets]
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


def _reading_views(results: Sequence[Node], views: Mapping[tuple[Node, str], Node]) -> list[Node]:
    """The results, with an argument of its own in the place of each `argument[key]` in `views`."""
    new: dict[Node, Node] = {}
    for node in post_order(results, lambda node: node.inputs):
        inputs = tuple(new[x] for x in node.inputs)
        view = views.get((node.inputs[0], repr(key))) if (key := indexing.key_of(node)) is not None else None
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
