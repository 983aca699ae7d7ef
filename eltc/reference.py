"""Evaluates a graph with NumPy, one op at a time. It shares no arithmetic with the lowering."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from eltc import weak
from eltc.dtypes import Array
from eltc.graph import Graph, Node


def evaluate(graph: Graph, arguments: Sequence[Any]) -> list[Array]:
    graph.shapes([np.shape(argument) for argument in arguments])
    values = evaluate_nodes(graph.nodes, dict(zip(graph.arguments, arguments)), graph.results)
    return [
        weak.fit(value, node.dtype, weak.Fit.EXACT, "result") if node.weak else np.array(value, node.dtype)
        for node, value in zip(graph.results, values)
    ]


def evaluate_nodes(nodes: Sequence[Node], values: dict[Node, Any], wanted: Iterable[Node]) -> list[Any]:
    """The values of `wanted`, given those of the arguments and all `nodes` in between, in order."""
    uses = Counter([*wanted, *(operand for node in nodes for operand in node.inputs)])
    for node in nodes:
        if node.constant is not None:
            values[node] = node.constant
        elif node.op is not None and node.op.reference is not None:
            with np.errstate(all="ignore"):
                operands = [_operand(node, i, values[operand]) for i, operand in enumerate(node.inputs)]
                result = np.asarray(node.op.reference(*operands, **node.attrs)).astype(node.dtype, copy=False)
            values[node] = result.item() if node.weak else result
            for operand in node.inputs:
                uses[operand] -= 1
                if not uses[operand]:
                    del values[operand]
    return [values[node] for node in wanted]


def _operand(node: Node, position: int, value: Any) -> Any:
    dtype, how, where = node.conversion(position)
    if how is weak.Fit.NEAREST:
        return value  # NumPy compares with a Python int of any size
    if node.inputs[position].number:
        return weak.fit(value, dtype, how, where)
    return value.astype(dtype, copy=False)
