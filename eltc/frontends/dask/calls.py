"""A call on Dask arrays, whose chunks stay within Dask's limit, `array.chunk-size`, where they can."""

from __future__ import annotations

import contextlib
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

import dask.array as da
import dask.config
from dask.utils import parse_bytes

from eltc.api.call import Call
from eltc.api.kernel import Kernel
from eltc.backends import targets
from eltc.base import symbolic
from eltc.base.errors import ArgumentError, ShapeError, warn
from eltc.frontends.dask.cuts import Axis, Cut, Lengths, cuts_of, needed
from eltc.frontends.dask.moves import MOVES, views_of_operands
from eltc.frontends.dask.tasks import blockwise
from eltc.frontends.recognition import is_lazy
from eltc.graph.nodes import Node
from eltc.ops import OPS
from eltc.runtime.device_array import DeviceArray


class _TooLarge(ShapeError):
    """A task would have to join too many chunks."""


def lazy_call(call: Call) -> Any:
    """The call's results as Dask arrays. Nothing is compiled or computed yet."""
    _check(call)
    graph = call.graph
    given = dict(zip(graph.arguments, call.operands))
    sizes, _ = graph.shapes([getattr(x, "shape", ()) for x in given.values()])
    shapes = {node: tuple(map(symbolic.estimate, shape)) for node, shape in sizes.items()}
    given |= views_of_operands(graph, given)
    try:
        results = _in_one_pass(call, graph.results, given, shapes)
    except _TooLarge as first:
        try:
            results = _in_steps(call, given, shapes)
        except _TooLarge:
            results = _past_the_limit(call, given, shapes, *first.args)  # which is about the caller's own array
    else:
        if _outgrow(results, [*filter(is_lazy, given.values())]):  # as np.tile makes them
            with contextlib.suppress(_TooLarge):
                results = _in_steps(call, given, shapes)
    return tuple(results) if graph.returns_tuple else results[0]


def _check(call: Call) -> None:
    if call.outs:
        raise ArgumentError(f"{call.name}: out= does not work with Dask arrays; write the result with dask.array.store")
    if call.options.target is not None:
        targets.resolve(call.options.target)
    for node, operand in zip(call.graph.arguments, call.operands):
        where = f"{call.name}, {node.label}"
        if isinstance(operand, DeviceArray):
            raise ArgumentError(f"{where}: a DeviceArray does not mix with Dask arrays; use np.asarray on it")
        if is_lazy(operand) and not isinstance(operand, da.Array):
            raise ArgumentError(f"{where}: got a lazy {type(operand).__name__}; accepted: a Dask array")
        if is_lazy(operand) and any(map(math.isnan, operand.shape)):
            raise ShapeError(f"{where}: its shape is {operand.shape}; call .compute_chunk_sizes() on it")


def _past_the_limit(call: Call, given: Mapping[Node, Any], shapes: Lengths, message: str) -> list[Any]:
    """Nothing keeps the chunks small, so they are joined with a warning, if this machine has room for that."""
    try:
        results = _in_one_pass(call, call.graph.results, given, shapes, room=_memory_bytes() // 2)
    except _TooLarge as error:
        raise ShapeError(*error.args) from None
    warn(message, da.PerformanceWarning)
    return results


def _memory_bytes() -> int:
    """0 on a system that does not say."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 0


def _in_one_pass(
    call: Call, results: Sequence[Node], given: Mapping[Node, Any], shapes: Lengths, room: int = 0
) -> list[Any]:
    """Each task runs all ops between `given` and the results, and takes whole those axes that the ops need whole."""
    nodes, given = needed(results, given), dict(given)
    cuts = cuts_of(nodes, given, shapes)
    for node in nodes:
        if is_lazy(given.get(node)):
            _check_joined_chunks(call.name, node, given[node], cuts, room)
        elif node.constant is not None and any(len(cuts[node, i].chunks) > 1 for i in range(node.ndim)):
            given[node] = node.constant  # a captured array that is cut becomes an operand

    def tracks(node: Node) -> tuple[int, ...]:
        return tuple(cuts[node, i].track for i in range(node.ndim))

    arrays: dict[Node, Any] = {}
    for grid in dict.fromkeys(map(tracks, results)):  # results on one grid come from the same tasks
        together = [node for node in dict.fromkeys(results) if tracks(node) == grid]
        arrays.update(zip(together, blockwise(call, together, given, cuts)))
    return [arrays[node] for node in results]


def _in_steps(call: Call, given: Mapping[Node, Any], shapes: Lengths) -> list[Any]:
    """Dask does each op that moves elements of a lazy or large array, and kernels do what lies between those."""
    given, astype = dict(given), Kernel(OPS["astype"].function, static=["dtype"], options=call.options)

    def as_dask(node: Node) -> Any:
        if is_lazy(given.get(node)):
            return given[node]
        return _in_one_pass(call, [node], given, shapes)[0]

    lazy = {node for node, x in given.items() if is_lazy(x)}
    for node in needed(call.graph.results, given):
        is_large = node.dtype.itemsize * math.prod(shapes[node]) > _limit()
        if node in given or node.op is None or not (is_large or lazy.intersection(node.inputs)):
            continue
        lazy.add(node)
        if move := MOVES.get(node.op.name):
            operands = [x if x.dtype == node.dtype else astype(x, node.dtype) for x in map(as_dask, node.inputs)]
            given[node] = move(node, shapes[node], *operands)
            if _outgrow([given[node]], operands):
                raise _TooLarge
    return [*map(as_dask, call.graph.results)]


def _limit() -> int:
    return int(parse_bytes(dask.config.get("array.chunk-size")))


def _outgrow(results: Sequence[Any], operands: Sequence[Any]) -> bool:
    """Whether a result's chunks are past the limit, and have more elements than any operand's."""
    largest = max(math.prod(x.chunksize) for x in operands)
    return any(math.prod(y.chunksize) > max(largest, _limit() / y.itemsize) for y in results)


def _check_joined_chunks(name: str, node: Node, x: Any, cuts: Mapping[Axis, Cut], room: int) -> None:
    """Chunks are joined while that is cheap, or up to `room` bytes if it is not for a reduction.

    A reduced axis is always whole, which keeps the order of a sum.
    """
    axes = [axis for axis in range(x.ndim) if len(cuts[node, axis].chunks) == 1 and x.chunksize[axis] < x.shape[axis]]
    nbytes = x.itemsize * math.prod(max(cuts[node, axis].chunks) for axis in range(x.ndim))
    reduced = [axis for axis in axes if cuts[node, axis].is_reduced]
    if not axes or nbytes <= max(_limit(), 0 if reduced else room):
        return
    why = f"axis {reduced[0]} is reduced" if reduced else f"axis {axes[0]} is needed whole"
    chunks = {axis: -1 if axis in axes else "auto" for axis in range(x.ndim)}
    fits = x.itemsize * math.prod(x.shape[axis] for axis in axes) <= _limit()
    advice = f"pass {node.label}.rechunk({chunks})" if fits else "do that step with Dask, or raise its array.chunk-size"
    raise _TooLarge(f"{name}, {node.label}: {why}, and joining its chunks would take {nbytes:,} bytes; {advice}")
