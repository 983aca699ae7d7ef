"""Records what follows from the graph as the user wrote it, before other passes add nodes of their own."""

from __future__ import annotations

import dataclasses

from eltc.base import limits, symbolic
from eltc.base.errors import ShapeError
from eltc.graph.nodes import Node
from eltc.lowering.backend import Backend
from eltc.lowering.forms.request import Request, ResultLayout


def infer_shapes(request: Request, backend: Backend) -> Request:
    """Finds the shape of every node, and the conditions on dynamic sizes. Nodes that are added later need none."""
    shapes, conditions = request.graph.shapes([layout.shape for layout in request.arguments])
    for result in request.graph.results:
        count = symbolic.product(shapes[result])
        if isinstance(count, int) and count > limits.MAX_RESULT_ELEMENTS:
            raise ShapeError(
                f"{result.label}: a result of shape {shapes[result]} has {count:,} elements; "
                f"the limit is {limits.MAX_RESULT_ELEMENTS:,}"
            )
    return dataclasses.replace(request, shapes=shapes, conditions=tuple(conditions))


def pin_result_orders(request: Request, backend: Backend) -> Request:
    """Gives C order to the results that have it by contract: a `relayout`, say, and what is computed from it."""
    pinned: set[Node] = set()
    for node in request.graph.nodes:
        if node.op is None or node.op.traits.result_order == "free":
            continue
        if node.op.traits.result_order == "C" or any(x in pinned and x.ndim > 1 for x in node.inputs):
            pinned.add(node)
    results: list[ResultLayout] = [
        "C" if wanted == "K" and node in pinned else wanted
        for node, wanted in zip(request.graph.results, request.results)
    ]
    return dataclasses.replace(request, results=results)
