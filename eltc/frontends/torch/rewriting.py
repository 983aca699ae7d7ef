"""Builds part of the graph that is being traced again, with some of its ops written in simpler ones."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from eltc.base.traversal import post_order
from eltc.graph.lengths import length_of
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, apply, labelled, shape_of
from eltc.ops.indexing import along, index
from eltc.ops.layout import transpose
from eltc.ops.quantization import as_tuple
from eltc.ops.shapes import broadcast_to, reshaped


def op_name(node: Node) -> str:
    return "" if node.op is None else node.op.name


def ancestors(nodes: Iterable[Node]) -> list[Node]:
    """`nodes` and all that they are computed from, each after its inputs."""
    return post_order([*nodes], lambda node: node.inputs)


def reapplied(node: Node, operands: Sequence[Tracer], **changes: Any) -> Tracer:
    """The node's op on other operands, with some options changed. None drops an option."""
    with labelled(node.label):
        return apply(op_name(node), *operands, **{**node.attrs, **changes})


def rewritten(results: Sequence[Node], rewrites: Mapping[str, Callable[..., Tracer]]) -> dict[Node, Node]:
    """The new node for each one that `results` need. A rewrite gets a node of its op, and the new operands."""
    new: dict[Node, Node] = {}
    for node in ancestors(results):
        operands = [Tracer(new[x]) for x in node.inputs]
        if rewrite := rewrites.get(op_name(node)):
            new[node] = rewrite(node, *operands).node
        else:
            new[node] = node if all(new[x] is x for x in node.inputs) else reapplied(node, operands).node
    return new


def _with_broadcast_scales(node: Node, x: Tracer, *parameters: Tracer) -> Tracer:
    """`quantize` or `dequantize` without `axis`."""
    if "axis" in node.attrs:
        parameters = tuple(_spread(each, x, node.attrs["axis"], node.attrs.get("block_size")) for each in parameters)
    return reapplied(node, [x, *parameters], axis=None, block_size=None)


def _spread(parameter: Tracer, x: Tracer, axis: Any, block_size: Any) -> Any:
    """A scale or a zero point, shaped to broadcast against x."""
    if shape_of(parameter) in ((), (1,)):
        return parameter
    axes = as_tuple(axis)
    if block_size is None:
        ordered = transpose(parameter, [*map(axes.index, sorted(axes))])
        return index(ordered, tuple(slice(None) if each in axes else None for each in range(x.ndim)))
    for each, size in zip(axes, as_tuple(block_size)):
        shape = shape_of(parameter)
        before, count, after = shape[:each], shape[each], shape[each + 1 :]
        repeated = broadcast_to(index(parameter, along(each + 1, None)), (*before, count, size, *after))
        whole_blocks = reshaped(repeated, (*before, count * size, *after))
        parameter = index(whole_blocks, along(each, slice(length_of(shape_of(x)[each]))))
    return parameter


BROADCAST_SCALES = dict.fromkeys(("quantize", "dequantize"), _with_broadcast_scales)
