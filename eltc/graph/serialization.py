"""A graph as plain data, in terms of ops whose meaning never changes, so that any later release can trace it again."""

from __future__ import annotations

import base64
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from eltc.base import dtypes, symbolic
from eltc.graph import tracing
from eltc.graph.nodes import Graph, Node
from eltc.graph.op import OPS


def to_data(graph: Graph) -> dict[str, Any]:
    """Values are numbered: the arguments first, then the steps."""
    nodes = [node for node in graph.nodes if not node.is_argument]
    numbers = {node: number for number, node in enumerate([*graph.arguments, *nodes])}
    return {
        "steps": [_step(node, numbers) for node in nodes],
        "results": [numbers[node] for node in graph.results],
        "returns_tuple": graph.returns_tuple,
    }


def _step(node: Node, numbers: Mapping[Node, int]) -> dict[str, Any]:
    if node.op is not None:
        parameters = inspect.signature(node.op.function).parameters  # other attributes follow from these
        options = {name: _plain(value) for name, value in node.attrs.items() if name in parameters}
        return {"op": node.op.name, "inputs": [numbers[x] for x in node.inputs], "options": options}
    if node.weak:  # as text, since JSON has neither infinities nor, in most readers, large integers
        return {"int": hex(node.constant)} if node.dtype == dtypes.I64 else {"float": node.constant.hex()}
    array = node.constant
    return {
        "dtype": array.dtype.name,
        "shape": array.shape,
        "base64": base64.b64encode(array.tobytes()).decode(),
    }


def _plain(option: Any) -> Any:
    if isinstance(option, symbolic.Expr):
        return {"size": symbolic.to_json(option)}
    return tuple(map(_plain, option)) if isinstance(option, tuple) else option


def _restored(option: Any) -> Any:
    if isinstance(option, dict):
        return symbolic.from_json(option["size"])
    return tuple(map(_restored, option)) if isinstance(option, tuple | list) else option


def as_function(data: Mapping[str, Any]) -> Callable[..., Any]:
    """A function of traced arrays that builds the graph again."""

    def function(*tracers: tracing.Tracer) -> Any:
        values = list(tracers)
        for step in data["steps"]:
            values.append(tracing.as_tracer(_value(step, values)))
        results = tuple(values[number] for number in data["results"])
        return results if data["returns_tuple"] else results[0]

    return function


def _value(step: Mapping[str, Any], values: Sequence[tracing.Tracer]) -> Any:
    if "op" in step:
        op = OPS[step["op"]]
        options = op.traits.restore_options({name: _restored(value) for name, value in step["options"].items()})
        return op.function(*(values[number] for number in step["inputs"]), **options)
    if "base64" in step:
        return np.frombuffer(base64.b64decode(step["base64"]), dtypes.canonical(step["dtype"])).reshape(step["shape"])
    return int(step["int"], 16) if "int" in step else float.fromhex(step["float"])
