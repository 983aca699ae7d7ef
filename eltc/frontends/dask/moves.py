"""Has Dask move elements between chunks, where a kernel would need whole axes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

import dask.array as da

from eltc.frontends.recognition import is_lazy
from eltc.graph.nodes import Graph, Node
from eltc.ops.indexing import with_slices
from eltc.ops.layout import axis_order


def views_of_operands(graph: Graph, given: Mapping[Node, Any]) -> dict[Node, Any]:
    """Views of Dask operands that reach across chunks, as in `x[1:] - x[:-1]` and `x + x.T`.

    Dask takes these chunk by chunk, where the kernel would need whole axes.
    """
    uses = Counter(operand for node in graph.nodes for operand in node.inputs)
    views = {node: x for node, x in given.items() if is_lazy(x)}
    for node in graph.nodes:
        if node.op is None or not node.inputs or (x := views.get(node.inputs[0])) is None:
            continue
        if node.op.name == "transpose" and uses[node.inputs[0]] > 1:
            views[node] = x.transpose(node.attrs["axes"])
        elif node.op.name == "index":
            on_axes = [item for item in with_slices(node.attrs["key"]) if item is not None]
            if any(count > 1 and item != slice(None, None, 1) for item, count in zip(on_axes, x.numblocks)):
                views[node] = x[_key(node, x)]
    return views


def _key(node: Node, x: Any) -> tuple[Any, ...]:
    lengths = iter(x.shape)
    return tuple(None if item is None else _within(item, next(lengths)) for item in with_slices(node.attrs["key"]))


def _within(item: int | slice, length: int) -> int | slice:
    """Dask misreads a reversed slice that starts before the array."""
    return slice(0) if isinstance(item, slice) and not range(length)[item] else item


def _index(node: Node, shape: tuple[int, ...], x: Any) -> Any:
    return x[_key(node, x)]


def _transpose(node: Node, shape: tuple[int, ...], x: Any) -> Any:
    return x.transpose(axis_order(node.attrs))


def _broadcast(node: Node, shape: tuple[int, ...], x: Any) -> Any:
    padded = (*[None] * (len(shape) - x.ndim), *x.chunks)
    wanted = tuple(own if own and sum(own) == n else "auto" for own, n in zip(padded, shape))
    return da.broadcast_to(x, shape, da.core.normalize_chunks(wanted, shape, dtype=x.dtype))


def _reshape(node: Node, shape: tuple[int, ...], x: Any) -> Any:
    try:
        return x.reshape(shape)
    except NotImplementedError:  # Dask only merges axes, or splits them
        return x.ravel().reshape(shape)


def _windows(node: Node, shape: tuple[int, ...], x: Any) -> Any:
    return da.lib.stride_tricks.sliding_window_view(x, node.attrs["width"], node.attrs["axis"])


def _assign(node: Node, shape: tuple[int, ...], x: Any, value: Any) -> Any:
    key, result = _key(node, x), x.copy()
    if math.prod((place := x[key]).shape):
        value = value[(0,) * max(value.ndim - place.ndim, 0)]
        new_axes = [item is None for item in key if not isinstance(item, int)]
        value = _broadcast(node, place.shape, value)[tuple(0 if is_new else slice(None) for is_new in new_axes)]
        result[tuple(item for item in key if item is not None)] = value
    return result


# Each gets a node, its shape, and its operands as Dask arrays of its type.
MOVES: dict[str, Callable[..., Any]] = {
    "index": _index,
    "transpose": _transpose,
    "relayout": _transpose,
    "concatenate": lambda node, shape, *parts: da.concatenate(parts, node.attrs["axis"]),
    "broadcast": _broadcast,
    "reshape": _reshape,
    "assign": _assign,
    "windows": _windows,
}
