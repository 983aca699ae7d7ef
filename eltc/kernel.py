"""The kernel: a function that is traced, compiled and run when it is called on arrays."""

from __future__ import annotations

import functools
import os
import sys
import types
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, overload

import numpy as np
from numpy import ndarray

from eltc import reference, signature, tracing
from eltc.arguments import Parameters, Static, describe, is_lazy, node_for
from eltc.errors import ArgumentError, TraceError, needs_compiler
from eltc.graph import Graph, Node
from eltc.runtime.device_array import fingerprint
from eltc.runtime.process import Cache
from eltc.runtime.recipe import given_outs

if TYPE_CHECKING:
    from eltc.exporting import Export
    from eltc.specialize import Specialization

TargetSpec: TypeAlias = "str | os.PathLike[str]"
_CALL_OPTIONS = frozenset(("out", "target", "order"))
_tracing = tracing.state
# `os.environ.get` alone would be a tenth of a small call.
_environment, _TARGET = os.environ._data, os.environ.encodekey("ELTC_TARGET")  # type: ignore[attr-defined]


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


class Kernel:
    """Compiles once and runs when called on arrays, and fuses when called inside another kernel."""

    __name__: str
    _static: frozenset[str]

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        static: Iterable[str] = (),
        options: Options = Options(),  # noqa: B008
        bound: Sequence[Any] = (),
    ):
        """`bound` are arguments that go before the caller's: run-time values in a call, constants elsewhere."""
        self.__name__ = "kernel"
        functools.update_wrapper(self, function, updated=())
        self._function, self._options, self._bound = function, options, tuple(bound)
        self._first = len(bound)  # of the caller's arguments
        self._parameters = Parameters(function, self.__name__)
        self.__signature__ = self._parameters.signature
        if bound:
            self.__signature__ = self.__signature__.replace(
                parameters=[*self.__signature__.parameters.values()][len(bound) :]
            )
        self._static = frozenset([*static, *(function._static if isinstance(function, Kernel) else ())])
        if unknown := sorted(self._static - self._parameters.names):
            raise ArgumentError(f"{self.__name__}: static names {unknown[0]!r}, which is not one of its parameters")
        self._static_positions = [i for i, name in enumerate(self._parameters.positional) if name in self._static]
        self._call_options = _CALL_OPTIONS - self._parameters.names
        self._origin: Kernel | None = None
        self._graphs: Cache[Hashable, Graph] = Cache(128)
        self._calls: Cache[Hashable, Callable[[list[Any], Sequence[Any]], Any]] = Cache(128)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _tracing.active:
            return self._inline(args, kwargs)
        values, outs, key = self._sorted(args, kwargs)
        prepared = self._calls.get(key) or self._prepare(key, values, outs, kwargs)
        return prepared(values, outs)

    def _sorted(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Sequence[Any], Hashable]:
        """The arguments, the `out=` arrays and the call's key. It leaves only names that are in `values`."""
        values = [*self._bound, *args]
        key: list[Any] = [_environment.get(_TARGET)]
        outs: Sequence[Any] = ()
        if self._static_positions:
            for i in self._static_positions:
                if i < len(values):
                    values[i] = Static(values[i])
        if kwargs:
            if "out" in self._call_options and (out := kwargs.pop("out", None)) is not None:
                outs = given_outs(self.__name__, out)
                key += map(fingerprint, outs)
            key.append(tuple(kwargs))
            for name, value in kwargs.items():
                values.append(Static(value) if name in self._static or name in self._call_options else value)
        for i, x in enumerate(values[self._first :], self._first):
            if type(x) is ndarray:
                key.append((x.dtype, x.shape, x.strides, x.flags.num))  # `fingerprint`, without the call
            elif type(x) is float or type(x) is int:
                key.append(type(x))
            else:
                values[i], description = describe(x, self.__name__)
                key.append(description)
        return values, outs, tuple(key)

    def _prepare(
        self, key: Hashable, values: list[Any], outs: Sequence[Any], kwargs: dict[str, Any]
    ) -> Callable[[list[Any], Sequence[Any]], Any]:
        call = self._traced(values, outs, kwargs)
        if any(map(is_lazy, values)):
            from eltc.frontends.dask import lazy_call

            return lambda values, outs: lazy_call(call)
        return self._calls.make(key, lambda: _specialize(call).prepare())

    def _traced(self, values: list[Any], outs: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        count = len(values) - len(kwargs)
        names = [*map(self._parameters.name_at, range(count)), *kwargs]
        given = {name: kwargs[name] for name in self._call_options if name in kwargs}
        own = [i for i, name in enumerate(names) if i < count or name not in given]
        nodes = {
            i: node_for(values[i], names[i], f"{self.__name__}, {names[i]}")
            for i in own
            if type(values[i]) is not Static
        }
        key = tuple((i < count, names[i], _type_of(nodes[i]) if i in nodes else values[i]) for i in own)
        slots = [nodes[i] if i in nodes else values[i].value for i in own]
        graph = self._graphs.make(key, lambda: self._trace(slots, [names[i] for i in own[count:]]))
        options = self._options.changed(given.get("target"), given.get("order"))
        return Call(self.__name__, graph, values, list(nodes), outs, options)

    def _trace(self, slots: Sequence[Any], keywords: Sequence[str]) -> Graph:
        """`slots` are argument nodes and plain values. The last of them are passed by the names `keywords`."""
        count = len(slots) - len(keywords)
        self._parameters.check(count, keywords, self.__signature__)

        def function(*tracers: tracing.Tracer) -> Any:
            remaining = iter(tracers)
            values = [next(remaining) if isinstance(slot, Node) else slot for slot in slots]
            return self._function(*values[:count], **dict(zip(keywords, values[count:])))

        return tracing.trace(function, [slot for slot in slots if isinstance(slot, Node)], self.__name__)

    def _inline(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        if given := sorted(self._call_options.intersection(kwargs)):
            raise TraceError(f"{self.__name__}: {given[0]}= does not work inside a kernel; give it to the outer call")
        # A captured array must be traced too, or NumPy would compute with it by its own rules.
        static = {*self._static_positions, *self._static}
        values = {
            key: x if key in static else _traced_if_array(x)
            for key, x in [*enumerate([*self._bound, *args]), *kwargs.items()]
        }
        keywords = {name: values.pop(name) for name in kwargs}
        self._parameters.check(len(values), list(keywords), self.__signature__)
        return self._function(*values.values(), **keywords)

    def _describe_call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        values, outs, _ = self._sorted(args, kwargs)
        return self._traced(values, outs, kwargs)

    def _specialized(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Specialization:
        return _specialize(self._describe_call(args, kwargs)).shown()

    def reference(self, /, *args: Any, **kwargs: Any) -> Any:
        """The same function, evaluated op by op with NumPy."""
        call = self._describe_call(args, kwargs)
        if call.outs:
            raise ArgumentError(f"{self.__name__}.reference returns new arrays, and takes no out=")
        operands = [
            x if node.number else np.asarray(x, node.dtype) for x, node in zip(call.operands, call.graph.arguments)
        ]
        results = reference.evaluate(call.graph, operands)
        if call.options.order == "C":
            results = [np.asarray(result, order="C") for result in results]
        return tuple(results) if call.graph.returns_tuple else results[0]

    def mlir(self, /, *args: Any, **kwargs: Any) -> str:
        """The MLIR that a call with these arguments compiles."""
        return self._specialized(args, kwargs).mlir()

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Prints the plan for a call with these arguments: loops, accesses, copies, threads and bytes moved.

        It also returns the text.
        """
        from eltc.explain import explain

        print(text := explain(self._specialized(args, kwargs)))
        return text

    def export(self, /, *signatures: Any, name: str | None = None, **constants: Any) -> Export:
        """Fixes the signature for `eltc.compile`, with one string such as "float32[n,3]" for each argument.

        Any other argument is compiled in. So is a keyword, unless it is a signature.
        """
        from eltc.exporting import Export

        given = {self._parameters.name_at(i): value for i, value in enumerate(signatures, self._first)}
        self._parameters.check(self._first + len(given), list(constants), self.__signature__)
        plain = {key for key, value in constants.items() if not signature.has_the_form(value)}
        return Export._of(
            self.__name__ if name is None else name,
            given | constants,
            lambda slots: self._trace([*self._bound, *slots], list(constants)),
            self._static | plain,
            self._options.fast,
        )

    def with_options(
        self, *, target: TargetSpec | None = None, order: str | None = None, fast: bool | None = None
    ) -> Kernel:
        """This kernel with other defaults."""
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__)
        changed._options, changed._origin = self._options.changed(target, order, fast), self._origin or self
        changed._calls = Cache(128)
        return changed

    def __get__(self, instance: Any, owner: Any = None) -> Kernel:
        """A method becomes a kernel of its instance, whose attributes are then constants."""
        if instance is None or self._parameters.positional[:1] != ["self"]:
            return self
        method = Kernel(
            types.MethodType(self._function, instance), static=self._static - {"self"}, options=self._options
        )
        getattr(instance, "__dict__", {})[self.__name__] = method
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self._origin is not None:
            return functools.partial(Kernel.with_options, **self._options._asdict()), (self._origin,)
        # Another process has another `__main__`, unless multiprocessing started it.
        if self.__module__ != "__main__" and getattr(sys.modules.get(self.__module__), self.__name__, None) is self:
            return str(self.__name__)
        import cloudpickle

        return _unpickle, (cloudpickle.dumps((self._function, self._static, self._options, self._bound)),)

    def __repr__(self) -> str:
        return f"<eltc kernel {self.__name__}({', '.join(self.__signature__.parameters)})>"


def _specialize(call: Call) -> Specialization:
    with needs_compiler():
        from eltc.fixed_point.calls import specialize

    return specialize(call)


def _unpickle(data: bytes) -> Kernel:
    import pickle

    function, static, options, bound = pickle.loads(data)
    return Kernel(function, static=static, options=options, bound=bound)


def _type_of(node: Node) -> Hashable:
    return node.dtype, node.ndim, node.weak, node.number


def _traced_if_array(value: Any) -> Any:
    if isinstance(value, list | tuple):
        is_array = bool(value) and all(isinstance(x, int | float | list | tuple | ndarray | np.generic) for x in value)
    else:
        is_array = not isinstance(value, type) and (hasattr(value, "__array__") or hasattr(value, "__dlpack__"))
    # A traced array is passed as a new one, since a kernel never changes its caller's.
    return tracing.Tracer(tracing.as_tracer(value).node) if is_array else value


@overload
def jit(
    function: Callable[..., Any],
    /,
    *,
    target: TargetSpec | None = None,
    order: str = "K",
    fast: bool = False,
    static: str | Iterable[str] = (),
) -> Kernel: ...
@overload
def jit(
    *,
    target: TargetSpec | None = None,
    order: str = "K",
    fast: bool = False,
    static: str | Iterable[str] = (),
) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    target: TargetSpec | None = None,
    order: str = "K",
    fast: bool = False,
    static: str | Iterable[str] = (),
) -> Any:
    """Makes a kernel of an elementwise function.

    `fast=True` allows fused multiply-add and multiplying by a reciprocal. `static` names the parameters
    whose values are compiled in.
    """
    options = Options().changed(target, order, fast)
    names = list(static) if isinstance(static, Iterable) and not isinstance(static, str) else [static]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"jit: static is {static!r}; accepted: the names of parameters")

    def decorate(function: Callable[..., Any]) -> Kernel:
        if not callable(function):
            raise ArgumentError(f"jit: got a {type(function).__name__}; accepted: a function, with options by keyword")
        return Kernel(function, static=names, options=options)

    return decorate if function is None else decorate(function)
