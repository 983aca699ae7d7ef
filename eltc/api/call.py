"""One call of a kernel: its values, its cache key, and its graph."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from eltc.api.arguments import Static, describe, node_for
from eltc.api.function import ChecksShapes, KernelFunction
from eltc.base.errors import ArgumentError
from eltc.base.labels import warn_if_misaligned
from eltc.graph import reference
from eltc.graph.nodes import Graph
from eltc.runtime import warm
from eltc.runtime.device_array import fingerprint
from eltc.runtime.outs import given_outs

TargetSpec: TypeAlias = "str | os.PathLike[str]"


class Options(NamedTuple):
    target: TargetSpec | None = None
    order: str = "K"
    fast: bool = False

    def changed(self, target: TargetSpec | None, order: str | None, fast: bool | None = None) -> Options:
        if order is not None and (not isinstance(order, str) or order not in ("K", "C")):
            raise ArgumentError(f'order is {order!r}; accepted: "K", "C"')
        return Options(
            self.target if target is None else target,
            order or self.order,
            bool(self.fast if fast is None else fast),
        )


class Call(NamedTuple):
    """One call, traced. `positions` says where each of the graph's arguments is among `values`."""

    name: str
    graph: Graph
    values: Sequence[Any]
    positions: Sequence[int]
    outs: Sequence[Any]
    options: Options

    @property
    def operands(self) -> list[Any]:
        return [self.values[i] for i in self.positions]

    def reference(self) -> Any:
        """The results, evaluated op by op with NumPy."""
        if self.outs:
            raise ArgumentError(f"{self.name}.reference returns new arrays, and takes no out=")
        arguments = zip(self.operands, self.graph.arguments)
        results = reference.evaluate(
            self.graph, [x if node.number else np.asarray(x, node.dtype) for x, node in arguments]
        )
        if self.options.order == "C":
            results = [np.asarray(result, order="C") for result in results]
        return tuple(results) if self.graph.returns_tuple else results[0]


def split_call(
    function: KernelFunction, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Any], Sequence[Any], Hashable]:
    """Splits a call into values, `out=` arrays and its cache key. Removes `out` from `kwargs`.

    The values are the bound arguments, `args` and those of `kwargs`, as arrays, numbers or `Static`.
    """
    values = [*function.bound, *args]
    key: list[Any] = [warm.environment()]
    outs: Sequence[Any] = ()
    for i in function.static_positions:
        if i < len(values):
            values[i] = Static(values[i])
    if kwargs:
        if "out" in function.call_options and (out := kwargs.pop("out", None)) is not None:
            outs = given_outs(function.name, out)
            key += map(fingerprint, outs)
        key.append(tuple(kwargs))
        for name, value in kwargs.items():
            values.append(Static(value) if name in function.static or name in function.call_options else value)
    first = len(function.bound)
    warn_if_misaligned(values, function.name)
    for i, x in enumerate(values[first:], first):
        values[i], description = describe(x, function.name)
        if type(description) is Static and description.may_change:
            values[i] = description = function.static_state.current(description)
        key.append(description)
    return values, outs, tuple(key)


def trace_call(
    function: KernelFunction, options: Options, values: Sequence[Any], outs: Sequence[Any], kwargs: dict[str, Any]
) -> Call:
    """The last three arguments are as `split_call` leaves them."""
    count = len(values) - len(kwargs)
    keywords = {name: i for i, name in enumerate(kwargs, count) if name not in function.call_options}
    arguments, positions = [], []
    for argument in function.bind(range(count), keywords):  # with each value's position in its place
        value = values[argument.value]
        if type(value) is not Static:
            positions.append(argument.value)
            value = node_for(value, argument.name, f"{function.name}, {argument.name}")
        arguments.append(argument._replace(value=value))
    graph = function.graph_for(arguments, tuple(getattr(values[position], "shape", ()) for position in positions))
    if isinstance(function.function, ChecksShapes):
        for node, position in zip(graph.arguments, positions):
            function.function.check_shape(node.label, np.shape(values[position]))
    given = {name: kwargs[name] for name in function.call_options if name in kwargs}
    return Call(function.name, graph, values, positions, outs, options.changed(given.get("target"), given.get("order")))
