"""A kernel's Python function: binding its arguments and tracing it, for calls and exports alike."""

from __future__ import annotations

import contextlib
import contextvars
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import eltc.numpy  # noqa: F401, which fills the tables that a tracer looks its ops and methods up in
from eltc.api.arguments import Parameters, Static, StaticState
from eltc.api.state.captured import CapturedState
from eltc.api.traced_numpy import traced_constant, with_traced_numpy
from eltc.base.errors import ArgumentError, NeedsValues, TraceError, at_the_users_line, warn
from eltc.base.process import Cache
from eltc.base.symbolic import Shape
from eltc.graph import tracing
from eltc.graph.nodes import Graph, Node
from eltc.runtime import launcher

_CALL_OPTIONS = frozenset(("out", "target", "order"))
_in_cloudpickle = contextvars.ContextVar("in_cloudpickle", default=False)


class ChecksShapes(ABC):
    """Base of a function that accepts only some shapes, which tracing cannot see."""

    @abstractmethod
    def check_shape(self, parameter: str, shape: tuple[int, ...]) -> None:
        """Raises ShapeError if a call's argument may not have this shape."""


class Argument(NamedTuple):
    name: str
    value: Any  # for tracing, a `Node` in place of a run-time value
    by_keyword: bool


class KernelFunction:
    def __init__(self, function: Callable[..., Any], name: str, static: Iterable[str], bound: Sequence[Any]):
        """`bound` are arguments that go before the caller's: run-time values in a call, constants elsewhere."""
        self.function, self.name, self.static, self.bound = function, name, frozenset(static), tuple(bound)
        self.parameters = Parameters(function, name)
        own = [*self.parameters.signature.parameters.values()][len(bound) :]
        self.signature = self.parameters.signature.replace(parameters=own)
        if unknown := sorted(self.static - self.parameters.names):
            raise ArgumentError(f"{name}: static names {unknown[0]!r}, which is not one of its parameters")
        self.static_positions = [i for i, each in enumerate(self.parameters.positional) if each in self.static]
        self.call_options = _CALL_OPTIONS - self.parameters.names
        self.captured, self.static_state = CapturedState(function, name), StaticState(function)
        self._graphs: Cache[Hashable, Graph] = Cache(128)

    def bind(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> list[Argument]:
        """Names the arguments, of which `positional` starts with the bound ones. Refuses those that do not fit."""
        self.parameters.check(len(positional), list(keywords), self.signature)
        return [
            *(Argument(self.parameters.name_at(i), value, False) for i, value in enumerate(positional)),
            *(Argument(name, value, True) for name, value in keywords.items()),
        ]

    def _call(self, arguments: Iterable[Argument], convert: Callable[[Argument], Any]) -> Any:
        converted = [each._replace(value=convert(each)) for each in arguments]
        with self.captured.tracing() as function, at_the_users_line(), tracing.explaining_type_errors():
            with contextlib.suppress(NeedsValues):
                return self._call_with(function, converted)
            return self._call_with(with_traced_numpy(function), converted, traced_constant)

    def _call_with(
        self, function: Callable[..., Any], arguments: Sequence[Argument], convert: Callable[[Any], Any] = lambda x: x
    ) -> Any:
        """It gets tracers of its own, since a kernel never changes its caller's arrays."""
        own = [tracing.Tracer(x.node) if type(x) is tracing.Tracer else convert(x) for _, x, _ in arguments]
        keywords = {each.name: value for each, value in zip(arguments, own) if each.by_keyword}
        returned = function(*(value for each, value in zip(arguments, own) if not each.by_keyword), **keywords)
        results = returned if isinstance(returned, tuple | list) else [returned]
        nodes = {x.node for x in results if type(x) is tracing.Tracer}
        for (name, _, _), x in zip(arguments, own):
            if type(x) is tracing.Tracer and x.cell.may_have_changed and x.cell.node not in nodes:
                warn(
                    f"{self.name}: it changes {name} in place, but a kernel never changes its caller's array; "
                    f"return {name}, and pass the array as out= too"
                )
        return returned

    def trace(self, arguments: Sequence[Argument], shapes: Sequence[Shape], *, is_call: bool) -> Graph:
        """The graph's arguments are those values that are nodes, and have these shapes."""

        def function(*tracers: tracing.Tracer) -> Any:
            remaining = iter(tracers)
            return self._call(arguments, lambda each: next(remaining) if isinstance(each.value, Node) else each.value)

        nodes = [each.value for each in arguments if isinstance(each.value, Node)]
        launcher.set_tracing(True)  # or it would run a kernel that is called on constants, in place of fusing it
        try:
            return tracing.trace(function, nodes, self.name, shapes, is_call=is_call)
        finally:
            launcher.set_tracing(tracing.state.active)

    def graph_for(self, arguments: Sequence[Argument], shapes: tuple[Shape, ...]) -> Graph:
        """As `trace`, once for these types, and for these shapes if it reads one. A value is a `Node` or a `Static`."""
        key = tuple((name, _type_of(x) if isinstance(x, Node) else x, keyword) for name, x, keyword in arguments)
        plain = [each._replace(value=each.value.value) if type(each.value) is Static else each for each in arguments]

        def trace() -> Graph:
            graph = self.trace(plain, shapes, is_call=True)
            for each in arguments:
                if type(each.value) is Static and each.value.state:
                    each.value.state.forget_changes()
            return graph

        graph = self._graphs.make(key, trace)
        return graph if graph.traced_shapes in (None, shapes) else self._graphs.make((key, shapes), trace)

    def inline(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Calls the function inside the kernel that is being traced."""
        if given := sorted(self.call_options.intersection(kwargs)):
            raise TraceError(f"{self.name}: {given[0]}= does not work inside a kernel; give it to the outer call")
        # A captured array must be traced too, or NumPy would compute with it by its own rules.
        arguments = self.bind([*self.bound, *args], kwargs)
        return self._call(arguments, lambda each: each.value if each.name in self.static else _traced(each.value))

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # which stores lambdas and the functions of `__main__` by value

        parts = self.captured.as_first_traced(), self.name, self.static, self.bound
        if _in_cloudpickle.get():  # such as a method, in the class that its own super() refers to
            return KernelFunction, parts
        token = _in_cloudpickle.set(True)
        try:
            return _unpickle, (cloudpickle.dumps(parts),)
        finally:
            _in_cloudpickle.reset(token)


def _unpickle(data: bytes) -> KernelFunction:
    return KernelFunction(*pickle.loads(data))


def _type_of(node: Node) -> Hashable:
    return node.dtype, node.ndim, node.weak, node.number


def _traced(value: Any) -> Any:
    """A tracer if `value` is an array."""
    if isinstance(value, list | tuple):
        numeric = (int, float, list, tuple, np.ndarray, np.generic)
        is_array = bool(value) and all(isinstance(x, numeric) for x in value)
    else:
        is_array = not isinstance(value, type) and (hasattr(value, "__array__") or hasattr(value, "__dlpack__"))
    return tracing.as_tracer(value) if is_array else value
