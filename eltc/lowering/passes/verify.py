"""Checks what every graph pass must leave true."""

from __future__ import annotations

from eltc.graph.nodes import Node
from eltc.lowering.forms.request import Request


def verify_request(request: Request, before: Request) -> None:
    """Raises AssertionError unless `request` is well formed, and has the results of the one that it was made from."""
    graph, known = request.graph, set[Node]()
    arguments = set(graph.arguments)
    assert len(graph.arguments) == len(request.arguments), "an argument has no layout"
    for node in graph.nodes:
        assert known.issuperset(node.inputs), f"{node.label} comes before an input"
        assert not node.is_argument or node in arguments, f"{node.label} is no argument of this graph"
        known.add(node)
    for new, old in zip(graph.results, before.graph.results, strict=True):
        assert new in known and (new.dtype, new.ndim) == (old.dtype, old.ndim), f"{old.label} has changed its type"
        assert old not in before.shapes or request.shapes[new] == before.shapes[old], f"{old.label} has another shape"
    if request.placement is not None:
        placed = [node for batch in request.placement.batches for node in batch]
        assert len(placed) == len(request.stored) and request.stored.keys() == set(placed), "a stored value has no nest"
        assert not any(node.number for node in placed), "a number is stored"
        keys = sorted(key for batch in request.placement.results for key in batch)
        assert keys == list(range(len(graph.results))), "a result has no nest, or two"
