"""For vmap: rewrites a function's graph so that one call runs it on a whole batch, which is the first axis."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from eltc.base.errors import TraceError
from eltc.base.symbolic import Size
from eltc.frontends.derived import leaves
from eltc.frontends.torch.rewriting import BROADCAST_SCALES, ancestors, op_name, reapplied, rewritten
from eltc.graph import tracing
from eltc.graph.geometry import Geometry
from eltc.graph.nodes import Node
from eltc.graph.tracing import Tracer, as_tracer, shape_of
from eltc.ops.indexing import WHOLE, index, with_slices
from eltc.ops.layout import axis_order, transpose
from eltc.ops.shapes import broadcast_to

# Ops for which a batch only moves the axes that they name.
_BY_AXIS = frozenset({"reduce", "count", "position", "blocks", "windows", "concatenate", "pack", "unpack", "view"})


def over_batch(function: Any, values: Sequence[Any], places: Sequence[int]) -> Any:
    """`function` of each sample of the `values` at `places`. Raises TraceError for an op that it cannot rewrite."""
    size = shape_of(values[places[0]])[0]
    samples = {place: _sample_of(values[place]) for place in places}
    batched = {samples[place]: values[place] for place in places}
    returned, rebuild = leaves(function([Tracer(samples[i]) if i in samples else x for i, x in enumerate(values)]))
    ends = [as_tracer(y).node for y in returned]
    new = rewritten(ends, BROADCAST_SCALES)
    for node in ancestors(new[y] for y in ends):
        if any(x in batched for x in node.inputs):
            batched[node] = _batched(node, [batched.get(x) for x in node.inputs], size)
    return rebuild([batched[new[y]] if new[y] in batched else _repeated(new[y], size) for y in ends])


def _sample_of(batch: Tracer) -> Node:
    sample = Node(batch.dtype, batch.ndim - 1, batch.node.label)
    assert tracing.state.shapes is not None
    tracing.state.shapes[sample] = shape_of(batch)[1:]
    return sample


def _repeated(node: Node, size: Size) -> Tracer:
    return broadcast_to(Tracer(node), (size, *shape_of(Tracer(node))))


def _with_rank(batch: Tracer, ndim: int) -> Any:
    """Gives each sample `ndim` axes, as broadcasting would."""
    return batch if batch.ndim > ndim else index(batch, (slice(None), *[None] * (ndim + 1 - batch.ndim), ...))


def _batched(node: Node, batches: Sequence[Tracer | None], size: Size) -> Any:
    """`batches` has None for an operand that all samples share."""
    assert node.op is not None
    name, attrs = op_name(node), node.attrs
    if type(node.op.geometry) is Geometry or name in BROADCAST_SCALES:
        operands = [Tracer(x) if b is None else _with_rank(b, node.ndim) for x, b in zip(node.inputs, batches)]
        return reapplied(node, operands)
    first, *others = [_repeated(x, size) if batch is None else batch for x, batch in zip(node.inputs, batches)]
    if name in _BY_AXIS:
        axis, axes = attrs.get("axis"), tuple(axis + 1 for axis in attrs.get("axes", ()))
        result = reapplied(node, [first, *others], axis=None if axis is None else axis + 1, axes=axes or None)
        return broadcast_to(result, (size, *shape_of(Tracer(node)))) if name in ("count", "position") else result
    if name in ("transpose", "relayout"):
        return transpose(first, [0, *(axis + 1 for axis in axis_order(attrs))])
    if name in ("reshape", "broadcast"):
        operand = _with_rank(first, node.ndim) if name == "broadcast" else first
        return reapplied(node, [operand], shape=(None, *attrs["shape"]))
    if name == "index":
        return reapplied(node, [first], key=(WHOLE, *attrs["key"]))
    if name == "assign" and node.inputs[1].ndim <= (rank := index(Tracer(node), with_slices(attrs["key"])).ndim):
        return reapplied(node, [first, _with_rank(others[0], rank)], key=(WHOLE, *attrs["key"]))
    raise TraceError(f"{node.label} has no rule for a batch")
