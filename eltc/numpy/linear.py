"""The distance between two run-time positions, where it is the same in every call, as in `table[at : at + 2]`."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from eltc.base import dtypes
from eltc.base.symbolic import Size
from eltc.base.traversal import post_order
from eltc.graph.nodes import Node
from eltc.graph.tracing import as_tracer

_Terms = dict[Any, Size]  # the factor of each value, and under None the constant
_SIGNS = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,), "identity": (1,)}


def distance(start: Any, stop: Any) -> Size | None:
    """stop - start, or None if that depends on a call's values."""
    ends = [as_tracer(x).node for x in (stop, start)]
    terms: dict[Node, _Terms] = {}
    for node in post_order(ends, lambda node: () if node.ndim else node.inputs):
        terms[node] = _terms_of(node, [terms[x] for x in node.inputs if not node.ndim])
    difference = _weighted([terms[node] for node in ends], (1, -1))
    return difference.get(None, 0) if set(difference) <= {None} else None


def _terms_of(node: Node, operands: list[_Terms]) -> _Terms:
    name = node.op.name if node.op and not node.ndim and dtypes.is_integer(node.dtype) else None
    if node.constant is not None and not node.ndim and dtypes.is_integer(node.dtype):
        return {None: int(node.constant)}
    if name == "size":
        return {None: node.attrs["value"]}
    if name in _SIGNS:
        return _weighted(operands, _SIGNS[name])
    if name == "multiply":
        for factor, other in (operands, operands[::-1]):
            if set(factor) <= {None}:
                return _weighted([other], [factor.get(None, 0)])
    if node.op is None or node.ndim:
        return {node: 1}
    # Values that are computed alike are one, as the two `i[0]` in `table[i[0] : i[0] + 2]` are.
    return {(node.op.name, repr(node.attrs), *(frozenset(each.items()) for each in operands)): 1}


def _weighted(operands: Any, weights: Any) -> _Terms:
    total: _Terms = defaultdict(int)
    for terms, weight in zip(operands, weights):
        for value, factor in terms.items():
            total[value] += factor * weight
    return {value: factor for value, factor in total.items() if factor != 0}
