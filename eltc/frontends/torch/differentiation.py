"""Adds derivatives to the graph that is being traced, by the rules in `derivatives`.

Those of types narrower than float32 are computed in float32, and rounded once at the end.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import Any

from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.base.errors import TraceError
from eltc.frontends.torch.derivatives import CONSTANT, RULES, RULES_INSIDE, op, zeros_like
from eltc.frontends.torch.rewriting import BROADCAST_SCALES, ancestors, op_name, rewritten
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.ops.shapes import broadcast_to
from eltc.ops.summation import over_axes


def vjp(results: Sequence[Any], sources: Sequence[Tracer], gradients: Sequence[Tracer]) -> tuple[Tracer, ...]:
    """The gradient of each source, given that of each result."""
    ends = [as_tracer(y).node for y in results]
    new = rewritten(ends, {**BROADCAST_SCALES, "swish": _expanded_swish})
    nodes, starts = ancestors(new[y] for y in ends), [x.node for x in sources]
    varying = _varying(nodes, starts, {new[node] for node in _observed_scales(ancestors(ends))})
    totals: dict[Node, Tracer] = {}

    def add(node: Node, gradient: Tracer | None) -> None:
        if gradient is not None and node in varying:
            part = _as(_summed_to_shape_of(gradient, Tracer(node)), _gradient_type(node.dtype))
            totals[node] = totals[node] + part if node in totals else part

    for y, gradient in zip(ends, gradients):
        add(new[y], gradient)
    for node in reversed(nodes):
        if node in totals and node not in starts:
            for operand, part in zip(node.inputs, _operand_gradients(node, totals.pop(node))):
                add(operand, part)
    return tuple(_as(totals[x.node], x.dtype) if x.node in totals else zeros_like(x, x.dtype) for x in sources)


def jvp(results: Sequence[Any], sources: Sequence[Tracer], tangents: Sequence[Tracer]) -> tuple[Tracer, ...]:
    """The tangent of each result, given that of each source. It is the transpose of `vjp`, which is linear."""
    placeholders = [zeros_like(y, y.dtype) for y in map(as_tracer, results)]
    return vjp(vjp(results, sources, placeholders), placeholders, tangents)


def _expanded_swish(node: Node, x: Tracer, slope: Tracer) -> Any:
    """Writes swish as a product with a sigmoid, so that its value and its derivative share one exponential."""
    x = _as(x, _gradient_type(node.dtype))
    gate = op.sigmoid(x if slope.node.weak and slope.node.constant == 1 else x * slope)
    return _as(x * gate, node.dtype)


def _observed_scales(nodes: Sequence[Node]) -> Iterator[Node]:
    """Scales and zero points that come from the very values which they quantize. As in PyTorch, those are constants."""
    for node in nodes:
        if op_name(node) == "quantize":
            x, *parameters = node.inputs
            while x.op is not None and (x.op.traits.only_moves or op_name(x) == "astype"):
                x = x.inputs[0]
            yield from (each for each in parameters if each is not x and x in ancestors([each]))


def _varying(nodes: Sequence[Node], sources: Sequence[Node], constants: Collection[Node]) -> set[Node]:
    """The nodes that a gradient passes through: floats that depend on a source, and the codes that quantize them."""
    varying, from_bits = set(sources), set[Node]()
    for node in nodes:
        name, inputs = op_name(node), [x for x in node.inputs if x in varying]
        if name in CONSTANT or node in constants or node.dtype == dtypes.BOOL:
            continue
        is_float, reads_bits = dtypes.is_float(node.dtype), not from_bits.isdisjoint(node.inputs)
        reads_codes = not all(dtypes.is_float(x.dtype) for x in inputs)
        is_remade = name == "view" and is_float and reads_bits  # no rule follows a float through its bits: it raises
        if is_remade or (inputs and (is_float or name == "quantize" or reads_codes)):
            varying.add(node)
        elif not is_float and (reads_bits or (inputs and name == "view")):
            from_bits.add(node)
    return varying


def _operand_gradients(node: Node, gradient: Tracer) -> Sequence[Tracer | None]:
    assert node.typing is not None
    if (rule := RULES_INSIDE.get((node.label, op_name(node))) or RULES.get(op_name(node))) is None:
        named = node.label if node.label == op_name(node) else f"{op_name(node)}, which {node.label} uses,"
        raise TraceError(f"{named} has no derivative; use torch.no_grad(), or .detach() the kernel's inputs")
    operands = [*map(_widened, node.inputs, node.typing.operands)]
    y = Tracer(node) if op_name(node) == "quantize" else _widened(node, node.dtype)
    found = rule(gradient, y, *operands, **{name: value for name, value in node.attrs.items() if name != "dtype"})
    return found if isinstance(found, tuple) else (found,)


def _widened(node: Node, computed_in: DType) -> Tracer:
    """A value as a rule gets it: in float32 or float64 if the op took it as a float, unless it is a Python number."""
    if node.weak or not dtypes.is_float(computed_in):
        return Tracer(node)
    return _as(Tracer(node), dtypes.F64 if dtypes.F64 in (node.dtype, computed_in) else dtypes.F32)


def _gradient_type(dtype: DType) -> DType:
    return dtypes.F32 if dtype in (*dtypes.HALVES, dtypes.F32) else dtypes.F64


def _as(x: Tracer, dtype: DType) -> Tracer:
    return x if x.dtype == dtype and not x.node.weak else x.astype(dtype)


def _summed_to_shape_of(gradient: Tracer, x: Tracer) -> Tracer:
    """Undoes the broadcast of x. A gradient that is the same along an axis may have length 1 there."""
    shape, given = shape_of(x), shape_of(gradient)
    leading = len(given) - len(shape)
    stretched = [axis for axis, n in enumerate(shape, leading) if n == 1 and axis >= 0 and given[axis] != 1]
    if axes := [*range(leading), *stretched]:
        key = tuple(None if axis in stretched else slice(None) for axis in range(leading, len(given)))
        gradient = over_axes(_as(gradient, _gradient_type(gradient.dtype)), "add", axes)
        gradient = op.index(gradient, key) if stretched else gradient
    return gradient if shape_of(gradient) == shape else broadcast_to(gradient, shape)
