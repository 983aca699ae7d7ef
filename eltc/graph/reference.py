"""Evaluates a graph with NumPy, one op at a time. It shares no arithmetic with the lowering."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np

from eltc.base import python_numbers, symbolic, weak
from eltc.base.dtypes import Array
from eltc.graph.nodes import Graph, Node


def evaluate(graph: Graph, arguments: Sequence[Any]) -> list[Array]:
    shapes = [np.shape(argument) for argument in arguments]
    graph = _for_shapes(graph, shapes)
    graph.shapes(shapes)
    values = evaluate_nodes(graph.nodes, dict(zip(graph.arguments, arguments)), graph.results, set(graph.results))
    return [
        weak.fit(value, node.dtype, weak.Fit.EXACT, "result") if node.weak else np.array(value, node.dtype)
        for node, value in zip(graph.results, values)
    ]


def _for_shapes(graph: Graph, shapes: Sequence[Sequence[int]]) -> Graph:
    """An export's graph with numbers in place of the named sizes in its attributes."""
    pairs = (pair for each in zip(graph.traced_shapes or (), shapes) for pair in zip(*map(reversed, each)))
    if not (sizes := {str(name): length for name, length in pairs if isinstance(name, symbolic.Expr)}):
        return graph

    def known(attribute: Any) -> Any:
        if isinstance(attribute, tuple):
            return tuple(map(known, attribute))
        return symbolic.evaluate(attribute, sizes) if isinstance(attribute, symbolic.Expr) else attribute

    new: dict[Node, Node] = {}
    for node in graph.nodes:
        attrs, inputs = {name: known(value) for name, value in node.attrs.items()}, tuple(new[x] for x in node.inputs)
        new[node] = node if node.op is None else dataclasses.replace(node, attrs=attrs, inputs=inputs)
    return dataclasses.replace(graph, nodes=tuple(new.values()), results=tuple(new[x] for x in graph.results))


def evaluate_number(nodes: Sequence[Node], values: dict[Node, Any]) -> Any:
    """The value of the last of `nodes`, which are all numbers. It is for what each call must compute."""
    for node in nodes:
        if not node.is_argument:
            values[node] = _value(node, [values[operand] for operand in node.inputs], is_stored=False)
    return values[nodes[-1]]


def _value(node: Node, given: Sequence[Any], *, is_stored: bool) -> Any:
    if node.op is None:
        return node.constant
    number = _in_python(node.op.name, given) if node.number and not is_stored else None
    return _apply(node, given) if number is None else number


def evaluate_nodes(
    nodes: Sequence[Node], values: dict[Node, Any], wanted: Iterable[Node], stored: Collection[Node] = ()
) -> list[Any]:
    """The values of `wanted`, given those of the arguments and all `nodes` in between, in order.

    Those that are `stored` become arrays, and are computed as arrays are even if their operands are Python numbers.
    """
    uses = Counter([*wanted, *(operand for node in nodes for operand in node.inputs)])
    for node in nodes:
        if not node.is_argument:
            values[node] = _value(node, [values[operand] for operand in node.inputs], is_stored=node in stored)
            for operand in node.inputs:
                uses[operand] -= 1
                if not uses[operand]:
                    del values[operand]
    return [values[node] for node in wanted]


def _in_python(op: str, operands: Sequence[Any]) -> Any:
    """Python's result, or None where it has none, as for a zero divisor. The op's own definition then holds."""
    try:
        return python_numbers.fold(op, operands) if python_numbers.is_foldable(op, operands) else None
    except python_numbers.TooManyBits:
        raise
    except python_numbers.NO_RESULT:
        return None


def _apply(node: Node, given: Sequence[Any]) -> Any:
    assert node.op is not None and node.op.reference is not None
    with np.errstate(all="ignore"):
        operands = [_operand(node, i, value) for i, value in enumerate(given)]
        result = np.asarray(node.op.reference(*operands, **node.attrs)).astype(node.dtype, copy=False)
    return result.item() if node.weak else result


def _operand(node: Node, position: int, value: Any) -> Any:
    dtype, how, where = node.conversion(position)
    if how is weak.Fit.NEAREST:
        return value  # NumPy compares with a Python int of any size
    if node.inputs[position].number:
        return weak.fit(value, dtype, how, where)
    return np.asarray(value).astype(dtype, copy=False)
