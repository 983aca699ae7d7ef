"""One call of a kernel: its values, its cache key, and its graph."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, NoReturn, TypeAlias

import numpy as np

from eltc.api.arguments import Static, describe, node_for
from eltc.api.branches import Ending, in_numpy
from eltc.api.function import Argument, ChecksShapes, KernelFunction, Walk
from eltc.base.errors import ArgumentError, TraceError
from eltc.base.labels import warn_if_misaligned
from eltc.base.symbolic import Shape
from eltc.graph.nodes import Graph
from eltc.runtime import warm
from eltc.runtime.device_array import fingerprint
from eltc.runtime.outs import given_outs, overlap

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
        results = in_numpy(self.graph, self.operands)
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


class NeedsSteps(TraceError):
    """A call is more than one graph with flat results. `eltc.api.steps` runs those."""


class BoundCall(NamedTuple):
    """What is the same in all calls with one key. It keeps no array alive."""

    walk: Walk
    positions: Sequence[int]  # of the run-time values, among all
    options: Options


def bind_call(function: KernelFunction, options: Options, values: Sequence[Any], kwargs: dict[str, Any]) -> BoundCall:
    """The last two arguments are as `split_call` leaves them."""
    arguments, positions = _arguments(function, values, kwargs)
    given = {name: kwargs[name] for name in function.call_options if name in kwargs}
    walk = function.branches_for(arguments, [values[i] for i in positions])
    return BoundCall(walk, positions, options.changed(given.get("target"), given.get("order")))


def trace_for_ranges(
    function: KernelFunction, values: Sequence[Any], kwargs: dict[str, Any], shapes: Sequence[Shape]
) -> Graph:
    """The graph of a call like this one, whose operands have these shapes with ranged lengths."""
    arguments, _ = _arguments(function, values, kwargs)
    plain = [each._replace(value=each.value.value) if type(each.value) is Static else each for each in arguments]
    return function.trace(plain, shapes, is_call=True)


def _arguments(
    function: KernelFunction, values: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[list[Argument], list[int]]:
    """The arguments, with a node for each run-time value, and the positions of those values."""
    count = len(values) - len(kwargs)
    keywords = {name: i for i, name in enumerate(kwargs, count) if name not in function.call_options}
    arguments, positions = [], []
    for argument in function.bind(range(count), keywords):  # with each value's position in its place
        value = values[argument.value]
        if type(value) is not Static:
            positions.append(argument.value)
            if isinstance(function.function, ChecksShapes):
                function.function.check_shape(argument.name, np.shape(value))
            value = node_for(value, argument.name, f"{function.name}, {argument.name}")
        arguments.append(argument._replace(value=value))
    return arguments, positions


def trace_call(
    function: KernelFunction,
    options: Options,
    values: Sequence[Any],
    outs: Sequence[Any],
    kwargs: dict[str, Any],
    *,
    is_run: bool = True,
) -> Call:
    """The call as one graph, or NeedsSteps. Without `is_run` it is only looked at, and a named tuple is a tuple."""

    def refuse(what: str) -> NoReturn:
        raise NeedsSteps(f"{function.name} {what}, which works only in a plain call of the kernel")

    walk, positions, options = bind_call(function, options, values, kwargs)
    operands = [values[i] for i in positions]
    ending = walk(operands, lambda _: refuse("chooses a branch by a value"))
    if (function.inplace and ending.changed) or not ending.graph.results:
        refuse("changes its arguments")
    if not ending.is_flat or (ending.rebuild is not None and is_run):
        refuse("returns more than an array or a flat tuple of arrays")
    if is_run:
        report_lost_writes(function, ending, operands, outs)
    return Call(function.name, ending.graph, values, positions, outs, options)


def report_lost_writes(function: KernelFunction, ending: Ending, operands: Sequence[Any], outs: Sequence[Any]) -> None:
    """A write is not lost if `out=` takes the argument's last value to the argument."""
    if ending.changed and function.inplace is None:
        given, stored = dict(zip(ending.graph.arguments, operands)), [*zip(ending.graph.results, outs)]
        function.report_lost_writes(
            argument.label
            for argument, last in ending.changed.items()
            if not any(result is last and overlap(out, given[argument]) for result, out in stored)
        )
