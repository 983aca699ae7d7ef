"""A graph as text, with a line for each node."""

from __future__ import annotations

from collections.abc import Mapping

from eltc.graph.nodes import Graph, Node

_MAX_SHOWN_ELEMENTS = 8


def format_graph(graph: Graph, remarks: Mapping[Node, str] = {}) -> str:
    computed = [node for node in graph.nodes if not node.is_argument]
    names = {node: node.label for node in graph.arguments} | {node: f"v{i}" for i, node in enumerate(computed)}
    lines = [f"{node.label}: {_type(node)}" for node in graph.arguments]
    for node in computed:
        remark = f"  # {remarks[node]}" if node in remarks else ""
        lines.append(f"{names[node]}: {_type(node)} = {_value(node, names)}{remark}")
    return "\n".join([*lines, f"return {', '.join(names[node] for node in graph.results)}"])


def _type(node: Node) -> str:
    if node.weak:
        return "int" if node.operand_type is int else "float"
    return f"{node.dtype}[{','.join('?' * node.ndim)}]"


def _value(node: Node, names: dict[Node, str]) -> str:
    if node.op is not None:
        options = (f"{name}={value!r}" for name, value in node.attrs.items())
        return f"{node.op.name}({', '.join([*(names[x] for x in node.inputs), *options])})"
    if node.weak:
        return hex(node.constant) if node.operand_type is int and abs(node.constant) >> 64 else repr(node.constant)
    if node.constant.size > _MAX_SHOWN_ELEMENTS:
        return f"a constant of shape {node.constant.shape}"
    return str(node.constant.tolist())
