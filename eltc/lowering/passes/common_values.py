"""Makes one node of those that compute the same value, so that `x.mean()` and `x.var()` share a sum."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable

from eltc.graph.nodes import Node, Shapes
from eltc.lowering.backend import Backend
from eltc.lowering.forms.request import Request


def share_common_values(request: Request, backend: Backend) -> Request:
    new: dict[Node, Node] = {}
    alike: dict[Hashable, Node] = {}
    for node in request.graph.nodes:
        inputs = tuple(new[x] for x in node.inputs)
        if (key := _computation(node, inputs)) not in alike:
            alike[key] = with_inputs(node, inputs, request.shapes)
        new[node] = alike[key]
    return request if len(alike) == len(new) else request.with_results([new[x] for x in request.graph.results])


def with_inputs(node: Node, inputs: tuple[Node, ...], shapes: Shapes) -> Node:
    """The node on other inputs of the same shapes. It is added to `shapes`."""
    if inputs == node.inputs:
        return node
    shapes[changed := dataclasses.replace(node, inputs=inputs)] = shapes[node]
    return changed


def _computation(node: Node, inputs: tuple[Node, ...]) -> Hashable:
    """Equal for nodes that are sure to be equal. Two lengths from `.shape` may be equal in this call alone."""
    if node.op is not None:
        return node if node.number and not inputs else (node.op.name, inputs, repr(node.attrs))
    if node.is_argument or node.ndim:
        return node
    if not node.weak:
        return node.dtype, node.constant.tobytes()
    is_comparable = abs(node.constant) < 2**64  # NaNs print alike, and a huge int may not print at all
    return repr(node.constant) if is_comparable else node
