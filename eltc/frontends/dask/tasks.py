"""Builds the Dask tasks that run a part of a graph on each chunk."""

from __future__ import annotations

import operator
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize

from eltc.api.call import Call, Options
from eltc.api.kernel import Kernel
from eltc.base.process import Cache
from eltc.frontends.dask.cuts import Axis, Cut, needed
from eltc.frontends.recognition import is_lazy
from eltc.graph import serialization
from eltc.graph.nodes import Graph, Node


def blockwise(
    call: Call, results: Sequence[Node], given: Mapping[Node, Any], cuts: Mapping[Axis, Cut]
) -> Iterator[Any]:
    """`results`, which have the same tracks, from one task for each chunk."""

    def chunks_of(node: Node) -> tuple[tuple[int, ...], ...]:
        return tuple(cuts[node, i].chunks for i in range(node.ndim))

    def labels_of(node: Node) -> list[str]:
        """Dask's names for the axes. Only those that are cut must match between arrays."""
        each = [cuts[node, i] for i in range(node.ndim)]
        return [f"track {cut.track}" if len(cut.chunks) > 1 else f"axis {i}" for i, cut in enumerate(each)]

    nodes = needed(results, given)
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
