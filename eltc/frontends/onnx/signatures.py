"""Signatures for `export`, from the shapes that a model declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from eltc.base import symbolic
from eltc.base.signature import Signature
from eltc.base.symbolic import Shape, Size
from eltc.frontends.onnx import names
from eltc.frontends.onnx.tensors import Declared
from eltc.graph.geometry import ShapeChecker
from eltc.graph.nodes import Graph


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


def signatures(graph: Graph, parameters: Mapping[str, Declared]) -> dict[str, str]:
    """A signature for each argument of `graph`.

    ONNX lets dimensions with different names, or with none, meet in one op. A signature needs one name.
    """
    declared = {node: parameters[node.label].shape or () for node in graph.arguments}
    named = [size for shape in declared.values() for size in shape if isinstance(size, str)]
    # A NUL keeps a made-up name apart from the model's own.
    texts = {
        node: [f"{node.label}\0{axis}" if size is None else size for axis, size in enumerate(shape)]
        for node, shape in declared.items()
    }
    dynamic = [*dict.fromkeys([*named, *(n for shape in texts.values() for n in shape if isinstance(n, str))])]
    spelling = dict(zip(dynamic, names.identifiers(dynamic)))
    shapes: dict[object, Shape] = {
        node: tuple(size if isinstance(size, int) else symbolic.symbol(spelling[size]) for size in shape)
        for node, shape in texts.items()
    }
    unifier = _Unifier(list(spelling.values()))
    for node in graph.nodes:
        if node.op is not None:
            shapes[node] = node.op.geometry.shape([shapes[each] for each in node.inputs], node.attrs, unifier)
        elif node.constant is not None:
            shapes[node] = node.constant.shape if node.ndim else ()
    return {
        node.label: str(Signature(node.dtype, tuple(map(unifier.resolved, shapes[node])))) for node in graph.arguments
    }
