"""Finds the parts of a model that eltc can run as one kernel each."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

import onnx

from eltc.base.errors import Error
from eltc.base.traversal import post_order
from eltc.frontends.onnx.cutting import Cut, cut
from eltc.frontends.onnx.function import ModelFunction
from eltc.frontends.onnx.inference import Inference
from eltc.frontends.onnx.kernel import ModelKernel
from eltc.frontends.onnx.model import Model, operands, operator_name, with_types
from eltc.frontends.onnx.steps import lacking


class Region(NamedTuple):
    operators: Counter[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    obstacle: str | None  # why it does not build as the model declares it
    same_as: int | None  # the position of an earlier region that differs from it only in its weights


def regions(model: Model) -> list[Region]:
    """The largest first."""
    model, nodes = with_types(model), list(model.proto.graph.node)
    inference = Inference(model, [name for node in nodes for name in node.output if name])
    parts = sorted(_Partition(model, nodes, inference).parts(), key=lambda part: -len(part[0]))
    found: list[Region] = []
    firsts: dict[Hashable, int] = {}
    for members, inputs, outputs in parts:
        obstacle, first = None, len(found)
        try:
            part = cut(model, inputs, outputs)
            ModelKernel(ModelFunction(model, part, inference)).export(name="region")
            first = firsts.setdefault(_structure(part, inference), first)
        except Error as error:
            obstacle = str(error)
        operators = Counter(nodes[i].op_type for i in members)
        found.append(Region(operators, inputs, outputs, obstacle, first if first < len(found) else None))
    return found


class _Partition:
    """Nodes join only behind equally many others that eltc lacks, so that no path leaves a region and comes back.

    Constants, and lengths that are computed from shapes, belong to no region: each one that needs them computes them.
    """

    def __init__(self, model: Model, nodes: Sequence[onnx.NodeProto], inference: Inference):
        self._nodes = nodes
        producer = {name: i for i, node in enumerate(nodes) for name in node.output}
        # For a constant or a length, the tensors whose shapes it needs.
        self._roots: dict[str, list[str]] = {tensor.name: [] for tensor in model.proto.graph.initializer}
        self._links: dict[int, list[int]] = defaultdict(list)
        self._readers = Counter(each.name for each in model.proto.graph.output)
        depth: dict[int, int] = {}
        for i in post_order(range(len(nodes)), lambda i: [producer[x] for x in operands(nodes[i]) if x in producer]):
            node, varying = nodes[i], self._varying([i])
            is_lacking = lacking(operator_name(node), model.opset) or inference.untraceable.intersection(node.output)
            sources = [producer[name] for name in varying if producer.get(name) in depth]
            depth[i] = max((depth[source] for source in sources), default=0) + bool(is_lacking)
            if not is_lacking and (not varying or all(map(inference.holds_lengths, node.output))):
                self._roots |= dict.fromkeys(node.output, varying)
                continue
            self._readers.update(varying)
            if not is_lacking:
                self._links[i] = [source for source in sources if source in self._links and depth[source] == depth[i]]
                for source in self._links[i]:
                    self._links[source].append(i)
        for each in model.proto.graph.output:
            self._readers.update(self._roots.get(each.name, ()))

    def _varying(self, members: Collection[int]) -> list[str]:
        """The tensors that these nodes read, or need the shape of."""
        read = (name for i in members for name in operands(self._nodes[i]))
        return list(dict.fromkeys(root for name in read for root in self._roots.get(name, [name])))

    def parts(self) -> Iterator[tuple[list[int], list[str], list[str]]]:
        """The positions of each region's nodes, its inputs, and its outputs."""
        left = dict.fromkeys(self._links)
        while left:
            members = sorted(post_order([next(iter(left))], self._links.__getitem__))
            for i in members:
                del left[i]
            made = [name for i in members for name in self._nodes[i].output if name]
            inside = Counter(name for i in members for name in self._varying([i]))
            if outputs := [name for name in made if self._readers[name] > inside[name]]:
                yield members, [name for name in self._varying(members) if name not in made], outputs


def _structure(part: Cut, inference: Inference) -> Hashable:
    """Equal for parts that differ only in names and weights. A stored int64 gives an axis or a length, so it counts."""
    numbers: dict[Hashable, int] = {}

    def number(name: Hashable) -> int:
        return numbers.setdefault(name, len(numbers))

    def stored(tensor: onnx.TensorProto) -> Hashable:
        values = (tensor.raw_data, *tensor.int64_data) if tensor.data_type == onnx.TensorProto.INT64 else ()
        return tensor.data_type, *tensor.dims, values

    def typed(name: str) -> Hashable:
        dtype, shape = inference[name]
        return number(name), dtype, *(n if isinstance(n, int) else str(number((n,))) for n in shape or ())

    def step(node: onnx.NodeProto) -> Hashable:
        attributes = (stored(each.t) if each.HasField("t") else each.SerializeToString() for each in node.attribute)
        read = (stored(weights[name]) if name in weights else number(name) for name in node.input)
        return operator_name(node), *attributes, *read, *map(number, node.output)

    weights = {tensor.name: tensor for tensor in part.initializers}
    return *map(typed, part.inputs), *map(step, part.nodes), *map(number, part.outputs)
