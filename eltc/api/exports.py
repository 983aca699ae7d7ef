"""Exports: kernels with fixed signatures."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from eltc.api.function import KernelFunction
from eltc.base import limits, signature, symbolic
from eltc.base.errors import ArgumentError, ShapeError
from eltc.base.signature import Signature, has_leading
from eltc.graph import serialization, tracing
from eltc.graph.nodes import Graph, Node
from eltc.runtime.manifest import Source

# IREE calls the functions that start with "__" by itself, and eltc's own names have a "$".
_NAME = re.compile(r"(?!__)[\w./-]+")


@dataclass(frozen=True, eq=False)
class Export:
    """A kernel with a fixed signature, from `kernel.export`, for `eltc.compile`."""

    name: str
    _signatures: Sequence[Signature]
    _graph: Graph
    _fast: bool

    def _source(self) -> Source:
        parameters = [node.label for node in self._graph.arguments]
        return Source(self.name, parameters, self._signatures, self._fast, serialization.to_data(self._graph))

    def __reduce__(self) -> tuple[Any, ...]:
        return from_source, (self._source(),)

    def __repr__(self) -> str:
        return f"<eltc export {self.name}({', '.join(map(str, self._signatures))})>"


def export(
    function: KernelFunction, name: str, positional: Sequence[Any], keywords: Mapping[str, Any], *, fast: bool
) -> Export:
    """A string is a signature, unless its parameter is static, or it is a keyword that has no such form."""
    arguments = function.bind([*function.bound, *positional], keywords)
    if not isinstance(name, str) or not _NAME.fullmatch(name) or len(name) > limits.MAX_NAME_LENGTH:
        raise ArgumentError(
            f"export: {name!r} is not a name; pass name= with up to {limits.MAX_NAME_LENGTH} letters, digits, "
            '"_", "-", "." and "/", not starting with "__"'
        )
    signatures = []
    for i, (parameter, value, by_keyword) in enumerate(arguments):
        is_signature = signature.has_the_form(value) if by_keyword else isinstance(value, str)
        if is_signature and parameter not in function.static:
            signatures.append(signature.parse(value))
            arguments[i] = arguments[i]._replace(value=_node(parameter, signatures[-1]))
    names = symbolic.symbols(*(size for each in signatures for size in each.shape))
    if len(names) > limits.MAX_NAMED_DIMENSIONS:
        raise ArgumentError(f"{name}: {len(names)} dimensions have names; the limit is {limits.MAX_NAMED_DIMENSIONS}")
    graph = function.trace(arguments, [each.shape for each in signatures], is_call=False)
    _check(graph, signatures, name)
    return Export(name, signatures, graph, fast)


def from_source(source: Source) -> Export:
    nodes = [*map(_node, source.parameters, source.arguments)]
    graph = tracing.trace(
        serialization.as_function(source.graph), nodes, source.name, [x.shape for x in source.arguments]
    )
    return Export(source.name, source.arguments, graph, source.fast)


def _node(parameter: str, declared: Signature) -> Node:
    return Node(declared.dtype, len(declared.shape), parameter, weak=declared.weak, number=declared.weak)


def _check(graph: Graph, signatures: Sequence[Signature], name: str) -> None:
    """Refuses what would give other results in an artifact than in a call."""
    shapes, _ = graph.shapes([each.shape for each in signatures])
    varying = set(graph.arguments)
    for node in graph.nodes:
        if isinstance(size := node.attrs.get("value"), symbolic.Expr) and signature.LEADING in symbolic.symbols(size):
            raise ShapeError(f"{name}: it uses the length of the axes that ... stands for; give those axes names")
        if node.op is None or varying.isdisjoint(node.inputs):
            continue
        varying.add(node)
        exponent = node.op.traits.int_exponent
        if exponent is not None and node.operand_type is int and node.inputs[exponent] in varying:
            raise ArgumentError(f"{name}: an int to the power of an int argument may be a float; write a float base")
        index = tuple(symbolic.symbol(f"#{axis}") for axis in range(node.ndim))
        operands = [shapes[x] for x in node.inputs]
        for position, at in node.op.geometry.sources(index, operands, node.attrs).elements:
            if has_leading(operands[position]) and not (has_leading(shapes[node]) and at[0] == index[0]):
                raise ShapeError(
                    f"{name}: {node.label} moves, cuts or reduces the axes that ... stands for; give those axes names"
                )
