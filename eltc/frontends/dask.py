"""Kernels on Dask arrays: the operands are cut into chunks that line up, and a task runs the kernel on each.

Axes that step together through the graph form a track, such as an axis of x, of its block scales and of its
packed codes. All axes of a track are cut at the same places, or not at all.
"""

from __future__ import annotations

import itertools
import math
import operator
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from typing import Any, TypeAlias

import dask.array as da
import dask.config
import numpy as np
from dask.base import tokenize
from dask.utils import parse_bytes

from eltc.api.call import Call, Options
from eltc.api.kernel import Kernel
from eltc.backends import targets
from eltc.base import symbolic
from eltc.base.errors import ArgumentError, ShapeError
from eltc.base.process import Cache
from eltc.base.traversal import post_order
from eltc.frontends.recognition import is_lazy
from eltc.graph import serialization
from eltc.graph.geometry import REDUCED, Join
from eltc.graph.nodes import Graph, Node
from eltc.ops.indexing import with_slices
from eltc.runtime.device_array import DeviceArray

_Axis: TypeAlias = tuple[Node, int]
_Shapes: TypeAlias = Mapping[Node, tuple[int, ...]]


def lazy_call(call: Call) -> Any:
    """The call's results as Dask arrays. Nothing is compiled or computed yet."""
    _check(call)
    graph = call.graph
    given = dict(zip(graph.arguments, call.operands))
    sizes, _ = graph.shapes([getattr(x, "shape", ()) for x in given.values()])
    shapes = {node: tuple(map(symbolic.estimate, shape)) for node, shape in sizes.items()}
    given |= _views_by_dask(graph, given)
    nodes = _needed(graph.results, given)
    cuts = _cuts(nodes, given, shapes)
    _check_reduced_chunks(call.name, {node: given[node] for node in nodes if is_lazy(given.get(node))}, cuts)
    for node in nodes:  # a captured array that is cut becomes an operand
        if node.constant is not None and any(len(cuts[node, i].chunks) > 1 for i in range(node.ndim)):
            given[node] = node.constant

    def tracks(node: Node) -> tuple[int, ...]:
        return tuple(cuts[node, i].track for i in range(node.ndim))

    arrays: dict[Node, Any] = {}
    for grid in dict.fromkeys(map(tracks, graph.results)):  # results on one grid come from one pass
        results = [node for node in dict.fromkeys(graph.results) if tracks(node) == grid]
        arrays.update(zip(results, _blockwise(call, results, given, cuts)))
    return tuple(arrays[node] for node in graph.results) if graph.returns_tuple else arrays[graph.results[0]]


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


def _check_reduced_chunks(name: str, arrays: Mapping[Node, Any], cuts: Mapping[_Axis, _Cut]) -> None:
    """A task takes a reduced axis whole, which keeps the order of a sum. Chunks are joined only while that is cheap."""
    limit = parse_bytes(dask.config.get("array.chunk-size"))
    for node, x in arrays.items():
        axes = [axis for axis in range(x.ndim) if cuts[node, axis].is_reduced and x.numblocks[axis] > 1]
        nbytes = x.itemsize * math.prod(max(cuts[node, axis].chunks) for axis in range(x.ndim))
        if axes and nbytes > limit:
            joined = {axis: -1 if axis in axes else "auto" for axis in range(x.ndim)}
            raise ShapeError(
                f"{name}, {node.label}: axis {axes[0]} is reduced, and joining its chunks would take {nbytes:,} bytes; "
                f"pass {node.label}.rechunk({joined})"
            )


def _needed(results: Sequence[Node], given: Mapping[Node, Any]) -> list[Node]:
    return post_order(results, lambda node: () if node in given else node.inputs)


def _views_by_dask(graph: Graph, given: Mapping[Node, Any]) -> dict[Node, Any]:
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
            key = with_slices(node.attrs["key"])
            on_axes = [item for item in key if item is not None]
            if any(count > 1 and item != slice(None, None, 1) for item, count in zip(on_axes, x.numblocks)):
                lengths = iter(x.shape)
                views[node] = x[tuple(None if item is None else _within(item, next(lengths)) for item in key)]
    return views


def _within(item: int | slice, length: int) -> int | slice:
    """Dask misreads a reversed slice that starts before the array."""
    return slice(0) if isinstance(item, slice) and not range(length)[item] else item


@dataclass(frozen=True)
class _Cut:
    track: int
    chunks: tuple[int, ...]
    is_reduced: bool


@dataclass
class _Links:
    """Which axes step together. An axis's neighbours come with the length of their elements, in its own."""

    neighbours: dict[_Axis, list[tuple[_Axis, Fraction]]] = field(default_factory=lambda: defaultdict(list))
    whole: set[_Axis] = field(default_factory=set)
    reduced: set[_Axis] = field(default_factory=set)

    def add(self, node: Node, shapes: _Shapes) -> None:
        assert node.op is not None
        axes = {f"i{axis}": axis for axis in range(node.ndim)}
        operands = [shapes[operand] for operand in node.inputs]
        geometry, counters = node.op.geometry, tuple(map(symbolic.symbol, axes))
        sources = geometry.sources(counters, operands, node.attrs)
        if geometry.names_sizes:
            choices = geometry.choices(counters, operands, node.attrs) if isinstance(geometry, Join) else []
            tested = symbolic.symbols(*sources.positions, *(test for choice in choices for test in choice.tests))
            self.whole.update((node, axes[name]) for name in tested)
            self.whole.update((node, axis) for axis, n in enumerate(node.attrs.get("shape", ())) if n is not None)
            self.whole.update((node.inputs[0], axis) for axis in node.attrs.get("axes", ()))
            self.whole.update((node, axis) for axis in range(node.ndim) if any(0 in shape for shape in operands))
        # Where several elements of an operand make a word, the first says where the word is.
        for position, index in dict(reversed(sources.elements)).items():
            for axis, (source, length) in enumerate(zip(index, operands[position])):
                theirs = node.inputs[position], axis
                own = [(node, axes[name]) for name in symbolic.symbols(source) if name in axes]
                span = _span(source, length, shapes[node][own[0][1]]) if len(own) == 1 else None
                self.reduced.update([theirs] if source == REDUCED else [])
                if span is None:
                    self.whole.update([theirs, *own])
                else:
                    self.neighbours[own[0]].append((theirs, span))
                    self.neighbours[theirs].append((own[0], 1 / span))
        if "count" in node.attrs:  # it counts from the start of the row, not of a chunk
            self.whole.add((node, node.attrs["axis"]))

    def track(self, first: _Axis) -> tuple[dict[_Axis, Fraction], bool]:
        """The axes that step with `first`, the length of an element of each, and whether they can be cut."""
        spans, waiting, agree = {first: Fraction(1)}, [first], True
        for axis in waiting:
            for neighbour, span in self.neighbours[axis]:
                if neighbour not in spans:
                    waiting.append(neighbour)
                agree &= spans.setdefault(neighbour, spans[axis] * span) == spans[axis] * span
        once_each = len({node for node, _ in spans}) == len(spans)
        return spans, agree and once_each and self.whole.isdisjoint(spans)


def _span(source: symbolic.Size, length: int, result_length: int) -> Fraction | None:
    """The result elements for each operand element, if `source` is i, i * k or i // k from end to end."""
    (name,), atom = symbolic.symbols(source), next(symbolic.atoms(source))
    counter = symbolic.symbol(name)
    if atom.function == "floordiv":
        block = symbolic.estimate(atom.args[1])
        follows = source == counter // block and length == symbolic.ceildiv(result_length, block)
        return Fraction(block) if follows else None
    step = symbolic.evaluate(source, {name: 1})
    follows = step > 0 and source == counter * step and result_length == symbolic.ceildiv(length, step)
    return Fraction(1, step) if follows else None


def _cuts(nodes: Sequence[Node], given: Mapping[Node, Any], shapes: _Shapes) -> dict[_Axis, _Cut]:
    links = _Links()
    for node in nodes:
        if node.op is not None and node not in given:
            links.add(node, shapes)
    cuts: dict[_Axis, _Cut] = {}
    for number, axis in enumerate((node, i) for node in nodes for i in range(node.ndim)):
        if axis not in cuts:
            spans, can_cut = links.track(axis)
            places = _places(spans, given, shapes) if can_cut else []
            is_reduced = not links.reduced.isdisjoint(spans)
            for (node, i), span in spans.items():
                edges = [0, *(int(place / span) for place in places), shapes[node][i]]
                chunks = tuple(end - start for start, end in itertools.pairwise(edges))
                cuts[node, i] = _Cut(number, chunks, is_reduced)
    return cuts


def _places(spans: Mapping[_Axis, Fraction], given: Mapping[Node, Any], shapes: _Shapes) -> list[Fraction]:
    """Where a track is cut: where its largest chunked operand is, moved back to whole blocks and words."""
    chunked = [(node, i) for node, i in spans if is_lazy(given.get(node)) and given[node].numblocks[i] > 1]
    if not chunked:
        return []
    leader, axis = max(chunked, key=lambda each: given[each[0]].nbytes)
    grain = Fraction(
        math.lcm(*(span.numerator for span in spans.values())),
        math.gcd(*(span.denominator for span in spans.values())),
    )
    end = min(shapes[node][i] * span for (node, i), span in spans.items())
    edges = itertools.accumulate(given[leader].chunks[axis][:-1])
    places = {edge * spans[leader, axis] // grain * grain for edge in edges}
    return sorted(place for place in places if 0 < place < end)


def _blockwise(
    call: Call, results: Sequence[Node], given: Mapping[Node, Any], cuts: Mapping[_Axis, _Cut]
) -> Iterator[Any]:
    """`results`, which have the same tracks, from one task for each chunk."""

    def chunks_of(node: Node) -> tuple[tuple[int, ...], ...]:
        return tuple(cuts[node, i].chunks for i in range(node.ndim))

    def labels_of(node: Node) -> list[str]:
        """Dask's names for the axes. Only those that are cut must match between arrays."""
        each = [cuts[node, i] for i in range(node.ndim)]
        return [f"track {cut.track}" if len(cut.chunks) > 1 else f"axis {i}" for i, cut in enumerate(each)]

    nodes = _needed(results, given)
    arguments = [node for node in nodes if node in given]
    graph = Graph(tuple(arguments), tuple(node for node in nodes if node not in given), tuple(results), True)
    pairs: list[Any] = []
    for node in arguments:
        if node.number:
            pairs += [given[node], None]
        else:
            x, chunks = given[node], chunks_of(node)
            pairs += [x.rechunk(chunks) if is_lazy(x) else da.from_array(x, chunks), labels_of(node)]
    labels = labels_of(results[0])
    present = {label for node in arguments for label in labels_of(node)}
    data = serialization.to_data(graph)

    def mapped(function: Any, node: Node, token: str, *operands: Any, **options: Any) -> Any:
        return da.blockwise(
            function,
            labels,
            *operands,
            token=token,
            adjust_chunks=dict(zip(labels, chunks_of(node))),
            align_arrays=False,
            meta=np.empty((0,) * node.ndim, node.dtype),
            **options,
        )

    task = _Task(call.name, data, call.options, tokenize(call.name, data, tuple(call.options)))
    new_axes = {label: 1 for label in labels if label not in present}
    blocks = mapped(task, results[0], call.name, *pairs, new_axes=new_axes)
    if len(results) == 1:
        yield blocks
    else:
        for i, node in enumerate(results):
            yield mapped(operator.getitem, node, f"{call.name}-result", blocks, labels, i, None)


_kernels: Cache[str, Kernel] = Cache(128)


@dataclass(frozen=True, eq=False)
class _Task:
    """What a worker runs on a chunk. The graph is data, so the worker needs none of the user's code."""

    name: str
    graph: Mapping[str, Any]
    options: Options
    token: str

    def _kernel(self) -> Kernel:
        function = serialization.as_function(self.graph)
        function.__name__ = self.name
        return Kernel(function, options=self.options)

    def __call__(self, *chunks: Any) -> Any:
        results = _kernels.make(self.token, self._kernel)(*map(_unwrapped, chunks))
        return results if len(results) > 1 else results[0]

    def __dask_tokenize__(self) -> str:
        return self.token


def _unwrapped(chunk: Any) -> Any:
    """Dask wraps a chunk in a list for each axis that the result lacks."""
    while isinstance(chunk, list):
        (chunk,) = chunk
    return chunk
