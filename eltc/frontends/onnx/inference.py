"""Works out the shapes of the tensors inside a model, as formulas of the sizes of its inputs.

ONNX's own inference loses track at arithmetic on shapes. So eltc traces the nodes that it has, and asks ONNX about
each of the others.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Mapping

import onnx
from onnx import helper, numpy_helper

from eltc.base import limits, symbolic
from eltc.base.dtypes import DType
from eltc.base.errors import DTypeError, Error, ShapeError
from eltc.base.symbolic import Shape, Size
from eltc.base.traversal import post_order
from eltc.frontends.onnx import tensors
from eltc.frontends.onnx.model import LARGEST_SHAPE_OPERAND, Model, inferred_by_onnx, operands, operator_name, types
from eltc.frontends.onnx.operators import READS_ONLY_SHAPES
from eltc.frontends.onnx.steps import steps
from eltc.frontends.onnx.tensors import Declared
from eltc.graph import tracing
from eltc.graph.geometry import ShapeChecker
from eltc.graph.nodes import Node, Shapes
from eltc.graph.tracing import Tracer


class _Trusting(ShapeChecker):
    """Takes dynamic sizes that meet for equal."""

    def __init__(self) -> None:
        pass

    def same(self, a: Size, b: Size, problem: str) -> Size:
        self.zero(a - b, problem)
        return min(a, b, key=lambda size: (not isinstance(size, int), len([*symbolic.atoms(size)])))

    def zero(self, size: Size, problem: str) -> None:
        if isinstance(size, int) and size:
            raise ShapeError(problem)


class _TrustedShapes(Shapes):
    def checker(self, node: Node) -> ShapeChecker:
        return _Trusting()


class Inference:
    """What is known about the tensors `wanted`, and about all that they are computed from."""

    def __init__(self, model: Model, wanted: Iterable[str]):
        self._model, self._shapes = model, _TrustedShapes(())
        self._values: dict[str, Tracer] = {}  # of the tensors whose type and rank are known
        self._sizes: dict[str, Size] = {}  # by the name of a dimension
        self._names: dict[Size, str] = {}
        self.untraceable: set[str] = set()  # results of nodes that no export can hold, such as a Range up to a value
        self._from_shapes: set[str] = set()  # tensors that follow from constants and the shapes of others

        graph = model.proto.graph
        nodes, stored = list(graph.node), {tensor.name: tensor for tensor in graph.initializer}
        producers = {name: i for i, node in enumerate(nodes) for name in node.output if name}
        names = post_order(wanted, lambda name: operands(nodes[producers[name]]) if name in producers else ())
        self._by_onnx = types(model, [*stored, *names, *producers])
        for name in (name for name in names if name not in producers):
            self._add_source(name, stored.get(name))
        for i in dict.fromkeys(producers[name] for name in names if name in producers):
            if not self._trace(nodes[i]):
                self._ask_onnx(nodes[i])

    def __getitem__(self, tensor: str) -> Declared:
        """Dimensions have one name where they have one formula."""
        if tensor not in self._values:
            return _readable(self._by_onnx.get(tensor))
        node = self._values[tensor].node
        return Declared(node.dtype, tuple(n if isinstance(n, int) else self._name(n) for n in self._shapes[node]))

    def _name(self, size: Size) -> str:
        if size not in self._names:
            name = f"size{len(self._names)}"
            while name in self._sizes:
                name += "_"
            self._names[size], self._sizes[name] = name, size
        return self._names[size]

    def _size(self, dimension: int | str | None) -> Size:
        if isinstance(dimension, int):
            return dimension
        if dimension not in self._sizes:
            symbol = symbolic.symbol(f"d{len(self._names)}")
            if dimension is None:
                return self._sizes[self._name(symbol)]
            self._names[symbol], self._sizes[dimension] = dimension, symbol
        return self._sizes[dimension]

    def _add(self, tensor: str, dtype: DType, shape: Shape) -> None:
        """Enters a tensor whose values are unknown. A length that the model fixes overrules a formula."""
        declared = _readable(self._by_onnx[tensor]).shape
        if declared is not None and len(declared) == len(shape):
            shape = tuple(fixed if isinstance(fixed, int) else size for fixed, size in zip(declared, shape))
        self._values[tensor] = Tracer(node := Node(dtype, len(shape), tensor))
        self._shapes[node] = shape

    def _add_source(self, tensor: str, stored: onnx.TensorProto | None) -> None:
        dtype, shape = _readable(self._by_onnx[tensor])
        if stored is not None and math.prod(stored.dims) <= LARGEST_SHAPE_OPERAND:
            with contextlib.suppress(Error):  # a fault outside the part that is wanted must not stop it
                self._values[tensor] = tracing.as_tracer(tensors.array(stored, self._model.folder, tensor))
                self._from_shapes.add(tensor)
        if tensor not in self._values and dtype is not None and shape is not None:
            self._add(tensor, dtype, tuple(map(self._size, shape)))

    def _trace(self, node: onnx.NodeProto) -> bool:
        """Enters the results of a node, if eltc can."""
        if not all(name in self._values for name in operands(node)):
            return False
        try:
            with tracing.building(self._shapes):
                (step,) = steps(self._model, [node])
                results = {name: x for name, x in step.apply(self._values).items() if name}
                shapes = {name: self._shapes[x.node] for name, x in results.items()}
        except Error:
            self.untraceable.update(node.output)
            return False
        if step.operator in READS_ONLY_SHAPES or self._from_shapes.issuperset(operands(node)):
            self._values |= results
            self._from_shapes.update(results)
        else:
            for name, x in results.items():
                self._add(name, x.dtype, shapes[name])
        return True

    def _ask_onnx(self, node: onnx.NodeProto) -> None:
        inputs = {name: self[name] for name in operands(node)}
        results = [_spectrum(node, inputs)] if operator_name(node) == "STFT" else self._results(node, inputs)
        for tensor, found in zip(node.output, results):
            declared = _readable(self._by_onnx.get(tensor))
            dtype, shape = declared.dtype if found.dtype is None else found.dtype, found.shape
            if shape is None:
                shape = declared.shape
            elif declared.shape is not None and len(declared.shape) == len(shape):
                shape = tuple(other if own is None else own for own, other in zip(shape, declared.shape))
            if tensor and dtype is not None and shape is not None:
                self._add(tensor, dtype, tuple(map(self._size, shape)))

    def _results(self, node: onnx.NodeProto, inputs: Mapping[str, Declared]) -> list[Declared]:
        """ONNX's inference for one node. A dimension that it makes up is None."""
        graph = onnx.GraphProto(node=[node])
        for name, (dtype, shape) in inputs.items():
            if name in self._from_shapes and (constant := self._values[name].node.constant) is not None:
                graph.initializer.append(numpy_helper.from_array(constant, name))
            elif dtype is not None:
                graph.input.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape))
        found = {each.name: _readable(each.type) for each in inferred_by_onnx(self._model.proto, graph).value_info}
        given = {size for each in inputs.values() for size in each.shape or ()}
        return [
            Declared(dtype, shape and tuple(n if isinstance(n, int) or n in given else None for n in shape))
            for dtype, shape in (found.get(name, Declared()) for name in node.output)
        ]

    def holds_lengths(self, tensor: str) -> bool:
        """Whether it is a few numbers that follow from shapes, such as the operand of a Reshape."""
        shape = self[tensor].shape if tensor in self._from_shapes else None
        return shape is not None and len(shape) <= 1 and all(isinstance(n, int) and n <= limits.MAX_RANK for n in shape)


def _spectrum(node: onnx.NodeProto, inputs: Mapping[str, Declared]) -> Declared:
    """The result of an STFT. ONNX infers nothing for a real signal without a last axis of 1, as PyTorch exports it."""
    signal, _, window = (inputs.get(name, Declared()) for name in [*node.input, "", "", ""][:3])
    frame = window.shape[0] if window.shape else None
    is_one_sided = all(each.i for each in node.attribute if each.name == "onesided")
    bins = frame if not is_one_sided else frame // 2 + 1 if isinstance(frame, int) else None
    return Declared(signal.dtype, (signal.shape[0] if signal.shape else None, None, bins, 2))


def _readable(proto: onnx.TypeProto | None) -> Declared:
    """Nothing is known about a tensor of a type that eltc lacks."""
    try:
        return Declared() if proto is None else tensors.declared(proto, "")
    except DTypeError:
        return Declared()
