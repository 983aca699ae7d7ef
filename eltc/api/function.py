"""A kernel's Python function: binding its arguments and tracing it, for calls and exports alike."""

from __future__ import annotations

import contextvars
import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

import eltc.numpy  # noqa: F401, which fills the tables that a tracer looks its ops and methods up in
from eltc.api import structure
from eltc.api.arguments import Parameters, Static, StaticState
from eltc.api.attempts import Attempts
from eltc.api.branches import Branches, Condition, Ending, Layouts, Recording
from eltc.api.state.captured import CapturedState
from eltc.base.errors import ArgumentError, TraceError, at_the_users_line, warn
from eltc.base.foreign import front_end_for
from eltc.base.process import Cache
from eltc.base.symbolic import Shape
from eltc.graph import tracing
from eltc.graph.nodes import Graph, Node, Shapes
from eltc.graph.tracing import Tracer
from eltc.numpy.registry import writable
from eltc.numpy.tracer import explaining_type_errors
from eltc.runtime import launcher

# Takes a call's operands, and the function that evaluates a condition on them.
Walk = Callable[[Sequence[Any], Callable[[Condition], bool]], Ending]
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
    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        static: Iterable[str],
        bound: Sequence[Any],
        inplace: bool | None = None,
    ):
        """`bound` are arguments that go before the caller's: run-time values in a call, constants elsewhere."""
        self.function, self.name, self.static, self.bound = function, name, frozenset(static), tuple(bound)
        self.inplace = inplace
        self.parameters = Parameters(function, name)
        own = [*self.parameters.signature.parameters.values()][len(bound) :]
        self.signature = self.parameters.signature.replace(parameters=own)
        if unknown := sorted(self.static - self.parameters.names):
            raise ArgumentError(f"{name}: static names {unknown[0]!r}, which is not one of its parameters")
        self.static_positions = [i for i, each in enumerate(self.parameters.positional) if each in self.static]
        self.call_options = _CALL_OPTIONS - self.parameters.names
        self.captured, self.static_state = CapturedState(function, name), StaticState(function)
        self._branches: Cache[Hashable, Branches] = Cache(128)
        self._attempts = Attempts()
        self._reported: set[str] = set()  # the parameters whose lost writes have been warned of

    def bind(self, positional: Sequence[Any], keywords: Mapping[str, Any]) -> list[Argument]:
        """Names the arguments, of which `positional` starts with the bound ones. Refuses those that do not fit."""
        self.parameters.check(len(positional), list(keywords), self.signature)
        return [
            *(Argument(self.parameters.name_at(i), value, False) for i, value in enumerate(positional)),
            *(Argument(name, value, True) for name, value in keywords.items()),
        ]

    def _run(self, arguments: Sequence[Argument], start: Callable[[], Sequence[Any]]) -> tuple[Any, Sequence[Any]]:
        """What the function returns, and the values that it got. `start` gives those, anew for each attempt."""

        def run(function: Callable[..., Any], convert: Callable[[Any], Any]) -> tuple[Any, Sequence[Any]]:
            values = [*map(convert, start())]
            keywords = {each.name: value for each, value in zip(arguments, values) if each.by_keyword}
            return function(*(x for each, x in zip(arguments, values) if not each.by_keyword), **keywords), values

        with self.captured.tracing() as function, at_the_users_line(), explaining_type_errors():
            return self._attempts.first_that_works(function, run)

    def _trace(
        self, arguments: Sequence[Argument], shapes: Sequence[Shape], *, is_call: bool, recording: Recording | None
    ) -> Ending:
        nodes = [each.value for each in arguments if isinstance(each.value, Node)]

        def start() -> list[Any]:
            tracing.state.call = None if recording is None else recording.start(nodes)
            return [_argument(each.value) if isinstance(each.value, Node) else each.value for each in arguments]

        try:
            launcher.set_tracing(True)  # or it would run a kernel that is called on constants, in place of fusing it
            with tracing.building(Shapes(zip(nodes, shapes)), is_call=is_call):
                returned, values = self._run(arguments, start)
                return self._ending(returned, nodes, [x for x in values if type(x) is Tracer])
        finally:
            launcher.set_tracing(tracing.is_active())

    def _ending(self, returned: Any, nodes: Sequence[Node], tracers: Sequence[Tracer]) -> Ending:
        is_flat = structure.is_array_or_flat_tuple(returned)
        returns_tuple = not is_flat or isinstance(returned, tuple | list)
        if is_flat and not isinstance(returned, tuple):
            arrays, rebuild = (returned if returns_tuple else [returned]), None
        elif is_flat:  # of which a named tuple keeps its class
            arrays, rebuild = returned, getattr(type(returned), "_make", None)
        else:
            arrays, rebuild = structure.flatten(returned)
        if not arrays and not self.inplace:
            raise TraceError(
                f"{self.name} returned {type(returned).__name__}, with no array; return its results, or use "
                "jit(inplace=True) for a function that changes its arguments"
            )
        results = [tracing.as_tracer(x, f"{self.name}, result").node for x in arrays]
        written = [x for x in tracers if x.cell.has_changed]
        changed = {x.cell.first: x.node if self.inplace else x.cell.node for x in written}
        same = {i: x.cell.first for i, array in enumerate(arrays) for x in written if array is x}
        accesses = tracing.state.call.accesses if tracing.state.call else {}
        graph = tracing.graph_of(results, nodes, self.name, returns_tuple=returns_tuple)
        return Ending(graph, rebuild, is_flat, changed, same, accesses)

    def trace(self, arguments: Sequence[Argument], shapes: Sequence[Shape], *, is_call: bool) -> Graph:
        """One graph for all calls, as an export needs. Its arguments are the values that are nodes, of these shapes."""
        ending = self._trace(arguments, shapes, is_call=is_call, recording=None)
        if not ending.is_flat or (self.inplace and ending.changed) or not ending.graph.results:
            what = "returns an array or a flat tuple of arrays" if ending.graph.results else "returns its results"
            raise TraceError(f"{self.name}: outside a plain call, as in an export, a function {what}, and changes none")
        self.report_lost_writes(node.label for node, last in ending.changed.items() if last not in ending.graph.results)
        return ending.graph

    def branches_for(self, arguments: Sequence[Argument], operands: Sequence[Any]) -> Walk:
        """Follows the branches for operands of these types and layouts. A value is a `Node` or a `Static`."""
        is_lazy = front_end_for(operands) is not None  # so that no value can be asked for
        key = tuple((name, _type_of(x) if isinstance(x, Node) else x, keyword) for name, x, keyword in arguments)
        branches, layouts = self._branches.make((key, is_lazy), lambda: Branches(self.name)), Layouts.of(operands)
        plain = [each._replace(value=each.value.value) if type(each.value) is Static else each for each in arguments]

        def trace(recording: Recording) -> None:
            recording.add(self._trace(plain, layouts.shapes, is_call=True, recording=None if is_lazy else recording))
            for each in arguments:
                if type(each.value) is Static and each.value.state:
                    each.value.state.forget_changes()

        return lambda operands, evaluate: branches.ending(operands, layouts, evaluate, trace)

    def report_lost_writes(self, parameters: Iterable[str]) -> None:
        for name in parameters:
            if self.inplace is None and name not in self._reported:
                warn(
                    f"{self.name}: it changes {name} in place, but the caller's array stays as it is; use "
                    f"jit(inplace=True) to change it, inplace=False to keep it, or return {name} with out= set to it"
                )
                self._reported.add(name)

    def inline(self, args: Sequence[Any], kwargs: Mapping[str, Any], dress: Callable[[Any], Any] = lambda x: x) -> Any:
        """Calls the function inside the kernel that is being traced. `dress` may put a subclass around a tracer."""
        if given := sorted(self.call_options.intersection(kwargs)):
            raise TraceError(f"{self.name}: {given[0]}= does not work inside a kernel; give it to the outer call")
        arguments = self.bind([*self.bound, *args], kwargs)
        # A captured array must be traced too, or NumPy would compute with it by its own rules.
        outer = [each.value if each.name in self.static else _traced(each.value) for each in arguments]

        def start() -> list[Any]:
            return [dress(_own_copy(x) if type(x) is Tracer and not self.inplace else x) for x in outer]

        returned, values = self._run(arguments, start)
        changed = [each for each, x in zip(arguments, values) if isinstance(x, Tracer) and x.cell.has_changed]
        if not self.inplace:
            self.report_lost_writes(each.name for each in changed)
        elif lost := [each for each in changed if not tracing.is_traced(each.value)]:
            writable(lost[0].value)
        return returned

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle  # which stores lambdas and the functions of `__main__` by value

        parts = self.captured.as_first_traced(), self.name, self.static, self.bound, self.inplace
        if _in_cloudpickle.get():  # such as a method, in the class that its own super() refers to
            return KernelFunction, parts
        token = _in_cloudpickle.set(True)
        try:
            return _unpickle, (cloudpickle.dumps(parts),)
        finally:
            _in_cloudpickle.reset(token)


def _unpickle(data: bytes) -> KernelFunction:
    return KernelFunction(*pickle.loads(data))


def _argument(node: Node) -> Tracer:
    x = Tracer(node)
    x.cell.order, x.cell.is_array = "given", not node.number
    return x


def _own_copy(outer: Tracer) -> Tracer:
    """An array that a kernel inside another may write to, without changing its caller's."""
    x = Tracer(outer.node)
    x.cell.is_array = outer.cell.is_array
    if outer.cell.view is None and not outer.cell.has_changed:
        x.cell.order = outer.cell.order
    return x


def _type_of(node: Node) -> Hashable:
    return node.dtype, node.ndim, node.weak, node.number


def _traced(value: Any) -> Any:
    """A tracer if `value` is an array."""
    if isinstance(value, list | tuple):
        numeric = (int, float, list, tuple, np.ndarray, np.generic)
        is_array = bool(value) and all(isinstance(x, numeric) for x in value)
    else:
        is_array = not isinstance(value, type) and (hasattr(value, "__array__") or hasattr(value, "__dlpack__"))
    return tracing.as_tracer(value) if is_array and not tracing.is_traced(value) else value
