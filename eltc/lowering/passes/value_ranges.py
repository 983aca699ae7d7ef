"""Works out the ranges of floats across reductions, and notes them on the ops that are shorter for knowing them.

Inside one loop nest, `scalar.ranges` finds them. It cannot see what another nest has stored, nor that an element is at
most its row's maximum. So the exponential of a softmax needs one clamp, and its division no test for an overflow.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping

from eltc.base.dtypes import F32, F64
from eltc.graph import tracing
from eltc.graph.geometry import REDUCED, broadcast_index
from eltc.graph.nodes import Node, Shapes
from eltc.lowering.backend import Backend
from eltc.lowering.forms.loops import counters_of
from eltc.lowering.forms.request import Request
from eltc.lowering.forms.steps import OPERAND_RANGES
from eltc.lowering.passes.common_values import with_inputs
from eltc.ops import arithmetic, elementary, unary
from eltc.ops.summation import reduce
from eltc.ops.ternary import clip
from eltc.scalar.ranges import Range, magnitude, of_arithmetic

_ANY, _NOT_NEGATIVE = Range(-math.inf, math.inf), Range(0, math.inf)  # each may be NaN too
_ARITHMETIC = {arithmetic.add: "add", arithmetic.subtract: "sub", arithmetic.multiply: "mul", arithmetic.divide: "div"}
_USE_RANGES = (elementary.exp, arithmetic.divide)


def note_ranges(request: Request, backend: Backend) -> Request:
    if not any(node.op and node.op.traits.reduces for node in request.graph.nodes):
        return request
    ranges, new, shapes = dict[Node, Range](), dict[Node, Node](), request.shapes
    for node in request.graph.nodes:
        ranges[node] = _range(node, ranges, shapes) if node.dtype in (F32, F64) else _ANY
        new[node] = with_inputs(node, tuple(new[x] for x in node.inputs), shapes)
        if request.fast and node.dtype in (F32, F64) and _extreme_of(node, shapes) and node.inputs[0].op is not None:
            # The elements may be rounded in one way for the reduction, and in another here.
            with tracing.building(shapes), tracing.labelled(node.label):
                bounds = (None if math.isinf(bound) else bound for bound in ranges[node][:2])
                new[node] = clip(tracing.Tracer(new[node]), *bounds).node
        if node.op and node.op.function in _USE_RANGES and node.dtype in (F32, F64) and not node.number:
            known = tuple(_rounded(_operand(node, x, ranges)) for x in node.inputs)
            if any(each != _ANY[:2] and not x.number for each, x in zip(known, node.inputs)):
                new[node] = dataclasses.replace(new[node], attrs={**node.attrs, OPERAND_RANGES: known})
                shapes[new[node]] = shapes[node]
    return request.with_results([new[node] for node in request.graph.results])


def _rounded(known: Range) -> tuple[float, float]:
    """Outward, to one of a few values, so that steps which repeat keep sharing their code."""
    bounds = (-math.inf, 0.0, 1.0, math.inf)
    return max(x for x in bounds[:2] if x <= known.low), min(x for x in bounds[1:] if x >= known.high)


def _operand(node: Node, operand: Node, ranges: Mapping[Node, Range]) -> Range:
    """An operand's range once it has the node's type."""
    if operand.number and operand.constant is not None and 0 <= operand.constant <= 1e30:
        value = float(node.dtype.type(operand.constant))
        return Range(value, value)
    return ranges[operand] if operand.dtype == node.dtype else _ANY


def _range(node: Node, ranges: Mapping[Node, Range], shapes: Shapes) -> Range:
    if node.op is None or not node.inputs:
        return _ANY
    function, operands = node.op.function, [_operand(node, x, ranges) for x in node.inputs]
    if node.op.traits.only_moves and len(operands) == 1:
        return operands[0]
    if function is reduce:
        is_extreme = node.attrs["combine"] in ("maximum", "minimum")
        return operands[0] if is_extreme else _NOT_NEGATIVE if operands[0].low >= 0 else _ANY
    if how := _extreme_of(node, shapes):
        return Range(-math.inf, 0) if how == "maximum" else _NOT_NEGATIVE
    if function is elementary.exp:  # whose error never takes it past 1
        return Range(0, 1) if operands[0].high <= 0 else _NOT_NEGATIVE
    if node.op.traits.clears_sign:
        return magnitude(operands[0])
    if function in (unary.sqrt, unary.square) or (function is arithmetic.multiply and len(set(node.inputs)) == 1):
        return _NOT_NEGATIVE
    if function in _ARITHMETIC:
        # Only the sign is kept, which holds with `fast=True` too.
        found = of_arithmetic(_ARITHMETIC[function], operands[0], operands[1], node.dtype) or _ANY
        return Range(0 if found.low >= 0 else -math.inf, 0 if found.high <= 0 else math.inf)
    return _ANY


def _extreme_of(difference: Node, shapes: Shapes) -> str | None:
    """For an element less the "maximum" or the "minimum" of elements that include it: which of the two."""
    is_difference = difference.op is not None and difference.op.function is arithmetic.subtract
    if not is_difference or difference.inputs[0].dtype != difference.dtype:
        return None
    x, node = difference.inputs
    counters = counters_of(shapes[difference])
    at = broadcast_index(counters, shapes[node])
    while node.op is not None and len(node.inputs) == 1 and (node.op.traits.only_moves or node.op.function is reduce):
        ((_, at),) = node.op.geometry.sources(at, [shapes[node.inputs[0]]], node.attrs).elements
        if node.op.function is reduce:
            if node.inputs[0] is not x or node.attrs["combine"] not in ("maximum", "minimum"):
                return None
            pairs = zip(broadcast_index(at, shapes[x]), broadcast_index(counters, shapes[x]))
            return node.attrs["combine"] if all(a in (REDUCED, b) for a, b in pairs) else None
        node = node.inputs[0]
    return None
