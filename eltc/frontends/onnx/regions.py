"""Finds the parts of a model that eltc can run as one kernel each."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import onnx

from eltc.base.errors import Error
from eltc.base.traversal import post_order
from eltc.frontends.onnx.cutting import cut
from eltc.frontends.onnx.function import ModelFunction
from eltc.frontends.onnx.kernel import ModelKernel
from eltc.frontends.onnx.model import Model, operator_name, with_types
from eltc.frontends.onnx.steps import lacking


class Region(NamedTuple):
    operators: Counter[str]
    inputs: Sequence[str]
    outputs: Sequence[str]
    obstacle: str | None  # why it does not build as the model declares it


def regions(model: Model) -> list[Region]:
    """The largest first."""
    model, nodes = with_types(model), list(model.proto.graph.node)
    readers = Counter(name for node in nodes for name in set(_operands(node)))
    readers.update(each.name for each in model.proto.graph.output)
    found = []
    for members, inputs in _connected(model, nodes):
        inside = Counter(name for i in members for name in set(nodes[i].input))
        outputs = [name for i in members for name in nodes[i].output if readers[name] > inside[name] and name]
        if outputs:
            operators = Counter(nodes[i].op_type for i in members)
            found.append(Region(operators, inputs, outputs, _obstacle(model, inputs, outputs)))
    return sorted(found, key=lambda region: -region.operators.total())


def _operands(node: onnx.NodeProto) -> list[str]:
    """With those that the bodies of an If or a Loop take from outside."""
    inner = (name for each in node.attribute for inside in each.g.node for name in _operands(inside))
    return [name for name in (*node.input, *inner) if name]


def _connected(model: Model, nodes: Sequence[onnx.NodeProto]) -> Iterator[tuple[list[int], list[str]]]:
    """Nodes join only behind equally many others that eltc lacks, so that no path leaves a region and comes back."""
    producer = {name: i for i, node in enumerate(nodes) for name in node.output}
    constant = {tensor.name for tensor in model.proto.graph.initializer}
    depth: dict[int, int] = {}
    links: dict[int, list[int]] = defaultdict(list)
    for i in post_order(range(len(nodes)), lambda i: [producer[x] for x in _operands(nodes[i]) if x in producer]):
        varying, is_lacking = set(_operands(nodes[i])) - constant, lacking(operator_name(nodes[i]), model.opset)
        sources = [producer[name] for name in varying if producer.get(name) in depth]
        depth[i] = max((depth[source] for source in sources), default=0) + bool(is_lacking)
        if not is_lacking and not varying:  # any region that needs it has it
            constant.update(nodes[i].output)
        elif not is_lacking:
            links[i] = [source for source in sources if source in links and depth[source] == depth[i]]
            for source in links[i]:
                links[source].append(i)
    left = dict.fromkeys(links)
    while left:
        members = sorted(post_order([next(iter(left))], links.__getitem__))
        made = {name for i in members for name in nodes[i].output} | constant
        yield members, list(dict.fromkeys(name for i in members for name in _operands(nodes[i]) if name not in made))
        for i in members:
            del left[i]


def _obstacle(model: Model, inputs: Sequence[str], outputs: Sequence[str]) -> str | None:
    try:
        ModelKernel(ModelFunction(model, cut(model, inputs, outputs))).export(name="region")
    except Error as error:
        return str(error)
    return None
