"""Finds the nodes between a model's inputs and outputs, or between any tensors that the user names."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple, TypeAlias

import onnx

from eltc.base.errors import ArgumentError, TraceError
from eltc.base.traversal import post_order
from eltc.frontends.onnx.model import Model

Names: TypeAlias = "str | Iterable[str] | None"


class Cut(NamedTuple):
    inputs: Sequence[str]
    outputs: Sequence[str]
    nodes: Sequence[onnx.NodeProto]  # each after those that it reads
    initializers: Sequence[onnx.TensorProto]


def cut(model: Model, inputs: Names, outputs: Names) -> Cut:
    graph, nodes = model.proto.graph, list(model.proto.graph.node)
    stored = {tensor.name: tensor for tensor in graph.initializer}
    sparse = {tensor.values.name for tensor in graph.sparse_initializer}
    # Old models list their initializers among the inputs.
    fed = [each.name for each in graph.input if each.name not in stored and each.name not in sparse]
    producers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
    defined = Counter([*fed, *stored, *sparse, *(name for node in nodes for name in node.output if name)])
    if twice := [name for name, count in defined.items() if count > 1]:
        raise model.invalid(f"it defines the tensor {twice[0]!r} twice")

    starts = [] if inputs is None else _named(model, "inputs", inputs, defined)
    ends = [each.name for each in graph.output] if outputs is None else _named(model, "outputs", outputs, defined)
    if not ends:
        raise ArgumentError(f"{model.label}: outputs is empty; name at least one tensor")
    producers = {name: i for name, i in producers.items() if name not in starts}

    def operands(name: str) -> list[str]:
        return [each for each in nodes[producers[name]].input if each] if name in producers else []

    needed = post_order(ends, operands)
    position = {name: i for i, name in enumerate(needed)}
    for name in needed:
        if name not in defined:
            raise model.invalid(f"nothing defines the tensor {name!r}")
        if any(position[operand] >= position[name] for operand in operands(name)):
            raise model.invalid(f"the tensor {name!r} depends on itself")
        if name in sparse:
            raise TraceError(f"{model.label}: the initializer {name!r} is sparse; accepted: dense tensors")
    if inputs is None:
        starts = [name for name in fed if outputs is None or name in position]
    elif missing := [name for name in fed if name in position and name not in starts]:
        raise ArgumentError(
            f"{model.label}: the outputs also depend on {', '.join(map(repr, missing))}; "
            "add to inputs those tensors, or ones that are computed from them"
        )
    return Cut(
        starts,
        ends,
        [nodes[i] for i in dict.fromkeys(producers[name] for name in needed if name in producers)],
        [stored[name] for name in needed if name in stored and name not in starts],
    )


def _named(model: Model, option: str, given: str | Iterable[str], defined: Collection[str]) -> list[str]:
    names = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    for i, name in enumerate(names):
        if not isinstance(name, str):
            raise ArgumentError(f"{model.label}: {option} has {name!r}; accepted: tensor names")
        if name not in defined:
            similar = ", ".join(map(repr, difflib.get_close_matches(name, map(str, defined))))
            hint = f"; similar: {similar}" if similar else ""
            raise ArgumentError(f"{model.label}: {option} has {name!r}, which is not one of its tensors{hint}")
        if name in names[:i]:
            raise ArgumentError(f"{model.label}: {option} has {name!r} twice")
    return names
