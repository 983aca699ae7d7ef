"""Signatures for `export`, from the shapes that a model declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from eltc.base import symbolic
from eltc.base.signature import Signature
from eltc.base.symbolic import Size
from eltc.base.traversal import post_order
from eltc.frontends.onnx import names
from eltc.frontends.onnx.function import ModelFunction
from eltc.frontends.onnx.tensors import Declared
from eltc.graph import tracing
from eltc.graph.geometry import ShapeChecker
from eltc.graph.nodes import Node, Shapes
from eltc.graph.tracing import Tracer


class _Unifier(ShapeChecker):
    """Notes which names must equal another name or a number. `export` reports every other problem."""

    def __init__(self, preferred: Sequence[str]):
        self._preferred = preferred
        self._equal: dict[str, Size] = {}

    def resolved(self, size: Size) -> Size:
        while str(size) in self._equal:
            size = self._equal[str(size)]
        return size

    def same(self, a: Size, b: Size, problem: str) -> Size:
        pair = self.resolved(a), self.resolved(b)
        if all(isinstance(size, int) or str(size) in self._preferred for size in pair):
            kept, dropped = sorted(pair, key=lambda n: -1 if isinstance(n, int) else self._preferred.index(str(n)))
            if kept != dropped and not isinstance(dropped, int):
                self._equal[str(dropped)] = kept
            return kept
        return b if isinstance(b, int) else a

    def zero(self, size: Size, problem: str) -> None:
        pass


class _UnifiedShapes(Shapes):
    unifier: _Unifier

    def checker(self, node: Node) -> ShapeChecker:
        return self.unifier


def signatures(
    function: ModelFunction,
    declared: Mapping[str, Declared],
    constants: Mapping[str, Any] = {},
    given: Mapping[str, Signature] = {},
) -> dict[str, str]:
    """A signature for each parameter but the `constants` and those that are `given` one.

    ONNX lets dimensions with different names, or with none, meet in one op. A signature needs one name.
    """
    # A NUL keeps a made-up name apart from the model's own.
    texts = {
        Node(dtype, len(shape), name): [f"{name}\0{axis}" if size is None else size for axis, size in enumerate(shape)]
        for name, (dtype, shape) in declared.items()
        if name not in constants and name not in given and dtype is not None and shape is not None
    }
    dynamic = dict.fromkeys(size for shape in texts.values() for size in shape if isinstance(size, str))
    named_first = sorted(dynamic, key=lambda text: "\0" in text)
    chosen = symbolic.symbols(*(size for each in given.values() for size in each.shape))
    spelling = dict(zip(named_first, names.identifiers(named_first)))
    shapes = _UnifiedShapes(
        (node, tuple(size if isinstance(size, int) else symbolic.symbol(spelling[size]) for size in shape))
        for node, shape in texts.items()
    )
    shapes |= {Node(x.dtype, len(x.shape), name, weak=x.weak, number=x.weak): x.shape for name, x in given.items()}
    arguments = {node.label: Tracer(node) for node in shapes}
    shapes.unifier = _Unifier([*chosen, *spelling.values()])
    with tracing.building(shapes):
        returned = function(**arguments, **constants)
    results = [result.node for result in (returned if isinstance(returned, tuple) else [returned])]
    shapes.infer(post_order(results, lambda node: node.inputs))
    return {node.label: str(Signature(node.dtype, tuple(map(shapes.unifier.resolved, shapes[node])))) for node in texts}
