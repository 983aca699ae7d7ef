"""Reads a model, and finds the types of its tensors. Weights stay on disk until they are needed."""

from __future__ import annotations

import math
import os
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, TypeAlias

import onnx
import onnx.inliner
from google.protobuf.message import Message  # type: ignore[import-untyped,unused-ignore]
from onnx import helper

from eltc.base.errors import ArgumentError, warn

Source: TypeAlias = "str | os.PathLike[str] | bytes | onnx.ModelProto"

# ONNX cannot infer through onnxruntime's operators. These have the same result types, from these inputs.
_STAND_INS = {
    "com.microsoft.QuantizeLinear": ("QuantizeLinear", slice(3)),
    "com.microsoft.DequantizeLinear": ("DequantizeLinear", slice(3)),
    "com.microsoft.QLinearAdd": ("Add", slice(0, 4, 3)),
    "com.microsoft.QLinearMul": ("Mul", slice(0, 4, 3)),
    "com.microsoft.QLinearSigmoid": ("Identity", slice(1)),
    "com.microsoft.QLinearLeakyRelu": ("Identity", slice(1)),
}
LARGEST_SHAPE_OPERAND = 1024


class Model(NamedTuple):
    proto: onnx.ModelProto
    name: str  # the file's stem, or the graph's name
    label: str  # for messages
    folder: Path | None
    inferred: onnx.GraphProto | None = None  # with the types of the tensors inside, where that is worked out already

    @property
    def opset(self) -> int | None:
        return next((each.version for each in self.proto.opset_import if each.domain in ("", "ai.onnx")), None)

    def invalid(self, problem: object) -> ArgumentError:
        return _invalid(self.label, problem)


def _invalid(label: str, problem: object) -> ArgumentError:
    return ArgumentError(f"{label} is damaged, or is not an ONNX model: {problem}")


def operator_name(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in ("", "ai.onnx") else f"{node.domain}.{node.op_type}"


def operands(node: onnx.NodeProto) -> list[str]:
    """The tensors that a node reads, with those that the bodies of an If or a Loop take from outside."""
    names = list(node.input)
    for body in (each.g for each in node.attribute if each.HasField("g")):
        own = {each.name for each in (*body.input, *body.initializer)} | {x for each in body.node for x in each.output}
        names += [name for inside in body.node for name in operands(inside) if name not in own]
    return [name for name in names if name]


def read(source: Source) -> Model:
    if not isinstance(source, str | os.PathLike | bytes | onnx.ModelProto):
        raise ArgumentError(f"onnx: got a {type(source).__name__}; accepted: a path, a ModelProto or its bytes")
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    label = str(path or "the model")
    try:
        if isinstance(source, onnx.ModelProto):
            proto = source
        elif isinstance(source, bytes):
            proto = onnx.load_model_from_string(source)
        else:
            proto = onnx.load(source, load_external_data=False)
        if proto.functions:
            proto = onnx.inliner.inline_local_functions(proto)
    except OSError as error:
        raise ArgumentError(f"cannot read {label}: {error.strerror}") from None
    except Exception as error:  # each of ONNX's formats has its own parser, with its own errors
        raise _invalid(label, error) from None
    # A file that is cut short between two fields still parses.
    if not proto.graph.output or not proto.opset_import:
        raise _invalid(label, f"it has no {'opset' if proto.graph.output else 'graph with outputs'}")
    if not _names_are_text(proto.graph):
        raise _invalid(label, "a name is not UTF-8")
    model = Model(proto, path.stem if path else proto.graph.name, label, path and path.absolute().parent)
    if (model.opset or 0) > (latest := onnx.defs.onnx_opset_version()):
        warn(f"{label} has opset {model.opset}, but is read as opset {latest}, the last that onnx knows; upgrade onnx")
    return model


def _names_are_text(graph: onnx.GraphProto) -> bool:
    """Protobuf hands over a string that does not decode as bytes."""
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    named: list[Message] = [graph, *graph.input, *graph.output, *graph.initializer, *graph.node, *attributes]
    texts = [text for node in graph.node for text in (node.op_type, node.domain, *node.input, *node.output)]
    return all(isinstance(text, str) for text in (*texts, *(each.name for each in named)))


def types(model: Model, names: Collection[str]) -> dict[str, onnx.TypeProto]:
    """The type of each of `names`: inferred if it is inside the graph, and empty if that fails."""
    graph = model.proto.graph
    known = {each.name: helper.make_tensor_type_proto(each.data_type, each.dims) for each in graph.initializer}
    known |= {each.name: each.type for each in graph.input}
    if not known.keys() >= set(names):
        inferred = model.inferred or inferred_by_onnx(model.proto, graph)
        known = {each.name: each.type for each in (*inferred.value_info, *inferred.output)} | known
    return {name: known.get(name, onnx.TypeProto()) for name in names}


def with_types(model: Model) -> Model:
    """The model with ONNX's inferred types stored in it, for cutting it many times."""
    return model._replace(inferred=inferred_by_onnx(model.proto, model.proto.graph))


def inferred_by_onnx(proto: onnx.ModelProto, graph: onnx.GraphProto) -> onnx.GraphProto:
    """`graph`, in the opsets of `proto`, with the types that ONNX finds for the tensors inside."""
    # Inference copies the model, and reads only the small tensors that hold shapes and axes.
    light = onnx.GraphProto(input=graph.input, output=graph.output, value_info=graph.value_info)
    inputs = {each.name for each in graph.input}
    for tensor in graph.initializer:
        if math.prod(tensor.dims) <= LARGEST_SHAPE_OPERAND and not tensor.external_data:
            light.initializer.append(tensor)
        elif tensor.name not in inputs:
            light.input.append(helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    for node in graph.node:
        operator, operands = _STAND_INS.get(operator_name(node), (None, slice(0)))
        light.node.append(helper.make_node(operator, node.input[operands], node.output) if operator else node)
    model = onnx.ModelProto(ir_version=proto.ir_version, opset_import=proto.opset_import, graph=light)
    try:
        return onnx.shape_inference.infer_shapes(model, data_prop=True).graph
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, RuntimeError, ValueError):
        return graph  # a fault outside the part that is wanted must not stop it
