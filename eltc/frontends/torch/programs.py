"""A traced kernel as text, which is what an operator in one of PyTorch's graphs runs.

The text says all that the operator computes, so a saved program needs none of the user's code, and a cache whose key
holds the text, or its digest, is never stale. Saved programs hold it, so every later release must read it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from eltc.api.call import Options
from eltc.api.kernel import Kernel
from eltc.base import dtypes, symbolic
from eltc.base.errors import ArtifactError, ShapeError
from eltc.base.process import Cache
from eltc.base.symbolic import Size
from eltc.graph import serialization, tracing
from eltc.graph.nodes import Graph, Node

FORMAT = 1


class Program(NamedTuple):
    kernel: Kernel  # it takes its operands by position
    kinds: Sequence[str]  # of each operand: "tensor", "int" or "float"
    result_count: int


def to_text(name: str, graph: Graph, options: Options) -> str:
    """The kernel of the text returns one array, or a tuple of several."""
    shapes = graph.traced_shapes and [[*map(symbolic.to_json, shape)] for shape in graph.traced_shapes]
    data = {
        "format": FORMAT,
        "name": name,
        "operands": [*map(_kind, graph.arguments)],
        "shapes": shapes,  # None if the graph serves all shapes
        "graph": serialization.to_data(Graph(graph.arguments, graph.nodes, graph.results, len(graph.results) > 1)),
        "target": options.target and os.fspath(options.target),
        "fast": options.fast,
    }
    return json.dumps(data, separators=(",", ":"))


def _kind(node: Node) -> str:
    return "tensor" if not node.weak else "int" if node.dtype == dtypes.I64 else "float"


_programs: Cache[str, Program] = Cache(1024)


def from_text(text: str) -> Program:
    return _programs.get(text) or _programs.make(text, lambda: _parsed(text))


def _parsed(text: str) -> Program:
    try:
        data = json.loads(text)
        if data["format"] != FORMAT:
            raise ArtifactError(f"this operator has format {data['format']!r}, and needs a newer eltc")
        name, shapes, graph, kinds = (data[key] for key in ("name", "shapes", "graph", "operands"))
        options, result_count = Options(data["target"], "C", data["fast"]), len(graph["results"])
    except (ValueError, KeyError, TypeError) as error:
        raise ArtifactError(f"the text of an eltc operator is damaged: {error!r}") from None

    def function(*operands: tracing.Tracer) -> Any:
        steps = graph if shapes is None else _with_sizes(graph, _sizes(name, shapes, operands))
        return serialization.as_function(steps)(*operands)

    function.__name__ = name
    return Program(Kernel(function, options=options), kinds, result_count)


def _sizes(name: str, shapes: Sequence[Sequence[int | str]], operands: Sequence[tracing.Tracer]) -> dict[str, Size]:
    """What each symbol in `shapes` stands for in this call."""
    sizes: dict[str, Size] = {}
    for wanted, shape in zip(shapes, map(tracing.shape_of, operands)):
        expected = tuple(sizes.setdefault(n, size) if isinstance(n, str) else n for n, size in zip(wanted, shape))
        if expected != shape or len(wanted) != len(shape):
            raise ShapeError(f"{name}: it was traced for an operand of shape {tuple(wanted)}, but got {shape}")
    return sizes


def _with_sizes(data: Any, sizes: Mapping[str, Size]) -> Any:
    """A stored graph, with these sizes in place of its symbols."""
    if isinstance(data, list):
        return [_with_sizes(item, sizes) for item in data]
    if not isinstance(data, dict):
        return data
    if data.keys() == {"size"}:
        return {"size": symbolic.to_json(symbolic.substitute(symbolic.from_json(data["size"]), sizes))}
    return {key: _with_sizes(item, sizes) for key, item in data.items()}
