"""The kernel: a function that is traced, compiled and run when it is called on arrays."""

from __future__ import annotations

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, Concatenate, Generic, ParamSpec, Self, TypeVar, overload

from eltc.api import exports, methods
from eltc.api.call import Call, NeedsSteps, Options, TargetSpec, split_call, trace_call
from eltc.api.call_cache import CallCache, specialize
from eltc.api.exports import Export
from eltc.api.function import KernelFunction
from eltc.api.steps import OneGraph, Steps
from eltc.base.errors import ArgumentError, needs_compiler
from eltc.base.foreign import call_wrapped
from eltc.graph import tracing
from eltc.graph.nodes import Graph
from eltc.runtime.launcher import WarmCallable, set_tracing
from eltc.runtime.outs import as_given

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")


class Kernel(WarmCallable):
    """Compiles once and runs when called on arrays, and fuses when called inside another kernel."""

    __name__: str
    __wrapped__: Callable[..., Any]
    _function: KernelFunction

    def __init__(
        self,
        function: Callable[..., Any],
        *,
        static: Iterable[str] = (),
        options: Options = Options(),  # noqa: B008
        bound: Sequence[Any] = (),
        inplace: bool | None = None,
    ):
        """`bound` are arguments that go before the caller's: run-time values in a call, constants elsewhere."""
        if isinstance(function, Kernel):
            static = [*static, *function._function.static]
            inplace = function._function.inplace if inplace is None else inplace
        name = getattr(function, "__name__", "kernel")
        self._assemble(KernelFunction(function, name, static, bound, inplace), options)

    def _assemble(self, function: KernelFunction, options: Options) -> None:
        functools.update_wrapper(self, function.function, updated=())
        self.__name__, self.__signature__ = function.name, function.signature
        self._function, self._options, self._calls = function, options, CallCache(function, options)
        self._steps: Steps | None = None  # once a call has been more than one graph
        self._origin: Kernel | None = None
        self._method_of: tuple[Kernel, Any] | None = None

    def _call_in_python(self, args: tuple[Any, ...], kwargs: dict[str, Any], /) -> Any:
        if tracing.state.active:
            if tracing.is_active():
                results = call_wrapped(self, "__call__", args, kwargs, is_traced=True)
                return self._function.inline(args, kwargs) if results is NotImplemented else results
            set_tracing(False)
        if (results := call_wrapped(self, "__call__", args, kwargs)) is not NotImplemented:
            return results
        captured = self._function.captured
        captured.check()
        try:
            if self._steps is None:
                with contextlib.suppress(NeedsSteps):
                    results = self._calls.call(self, args, kwargs)
                    return as_given(results, kwargs.get("out") if "out" in self._function.call_options else None)
                self._steps = self._new_steps()
            return self._steps.call(args, kwargs)
        finally:
            self._set_guards(captured.guards)

    def _traced(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        self._function.captured.check()
        values, outs, _ = split_call(self._function, args, kwargs)
        return trace_call(self._function, self._options, values, outs, kwargs, is_run=False)

    def _new_steps(self) -> Steps:
        def kernel_of(graph: Graph, options: Options) -> Kernel:
            return _unpickle(Kernel, OneGraph(graph, self.__name__), options)

        self._function.captured.check()
        return Steps(self._function, self._options, kernel_of)

    def reference(self, /, *args: Any, **kwargs: Any) -> Any:
        """The same function, evaluated op by op with NumPy."""
        results = call_wrapped(self, "reference", args, kwargs)
        return self._new_steps().reference(args, kwargs) if results is NotImplemented else results

    def mlir(self, /, *args: Any, **kwargs: Any) -> str:
        """The MLIR that a call with these arguments compiles."""
        if isinstance(text := call_wrapped(self, "mlir", args, kwargs), str):
            return text
        return specialize(self._new_steps().last_call(args, kwargs)).lowered.mlir()

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """Prints the plan for a call with these arguments: loops, accesses, copies, threads and bytes moved.

        It also returns the text.
        """
        with needs_compiler():
            from eltc.api.explain import explain

        if isinstance(text := call_wrapped(self, "explain", args, kwargs), str):
            return text
        print(text := explain(specialize(self._new_steps().last_call(args, kwargs))))
        return text

    def export(self, /, *signatures: Any, name: str | None = None, **constants: Any) -> Export:
        """Fixes the signature for `eltc.compile`, with one string such as "float32[n,3]" for each argument.

        Any other argument is compiled in. So is a keyword, unless it is a signature.
        """
        name = self.__name__ if name is None else name
        return exports.export(self._function, name, signatures, constants, fast=self._options.fast)

    def with_options(
        self, *, target: TargetSpec | None = None, order: str | None = None, fast: bool | None = None
    ) -> Self:
        """This kernel with other defaults."""
        changed = object.__new__(type(self))
        changed.__dict__.update(self.__dict__)
        changed._options, changed._origin = self._options.changed(target, order, fast), self._origin or self
        changed._calls, changed._steps = CallCache(self._function, changed._options), None
        return changed

    def __get__(self, instance: Any, owner: Any = None) -> Kernel:
        """A method becomes a kernel of its instance, whose attributes are then constants."""
        method: Kernel = self if instance is None else methods.attribute(self, self._function, instance, self._bind)
        return method

    def _bind(self, instance: Any) -> Kernel:
        own = self._function
        static = own.static.difference(own.parameters.positional[:1])
        method = Kernel(
            types.MethodType(own.function, instance), static=static, options=self._options, inplace=own.inplace
        )
        method._method_of = self, instance
        return method

    def __reduce__(self) -> str | tuple[Any, ...]:
        if self._origin is not None:
            return functools.partial(Kernel.with_options, **self._options._asdict()), (self._origin,)
        if self._method_of is not None:
            return Kernel._bind, self._method_of
        name = getattr(self, "__qualname__", self.__name__)
        found: Any = sys.modules.get(self.__module__)
        for part in name.split("."):
            found = getattr(found, part, None)
        # Another process has another `__main__`, unless multiprocessing started it.
        if self.__module__ != "__main__" and found is self:
            return name
        return _unpickle, (type(self), self._function, self._options)

    def __repr__(self) -> str:
        return f"<eltc kernel {self.__name__}({', '.join(self.__signature__.parameters)})>"


if TYPE_CHECKING:

    class TypedKernel(Kernel, Generic[P, R]):
        """What `jit` gives, for type checkers alone: a kernel that keeps its function's parameters."""

        # A ParamSpec takes no further keywords, so a call with an option is checked only for that.
        @overload
        def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...
        @overload
        def __call__(self, *args: Any, out: Any, **kwargs: Any) -> R: ...
        @overload
        def __call__(self, *args: Any, target: TargetSpec | None, **kwargs: Any) -> R: ...
        @overload
        def __call__(self, *args: Any, order: str | None, **kwargs: Any) -> R: ...
        def __call__(self, *args: Any, **kwargs: Any) -> R: ...

        @overload
        def __get__(self, instance: None, owner: Any = None) -> Self: ...
        @overload
        def __get__(
            self: TypedKernel[Concatenate[Any, Rest], R], instance: object, owner: Any = None
        ) -> TypedKernel[Rest, R]: ...
        def __get__(self, instance: Any, owner: Any = None) -> Any: ...


def _unpickle(kind: type[Kernel], function: KernelFunction, options: Options) -> Kernel:
    """Makes a kernel of a function that is already set up, as after unpickling."""
    kernel = object.__new__(kind)
    kernel._assemble(function, options)
    return kernel


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    target: TargetSpec | None = None,
    order: str = "K",
    fast: bool = False,
    static: str | Iterable[str] = (),
    inplace: bool | None = None,
) -> TypedKernel[P, R]: ...
@overload
def jit(
    *,
    target: TargetSpec | None = None,
    order: str = "K",
    fast: bool = False,
    static: str | Iterable[str] = (),
    inplace: bool | None = None,
) -> Callable[[Callable[P, R]], TypedKernel[P, R]]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    target: TargetSpec | None = None,
    order: str = "K",
    fast: bool = False,
    static: str | Iterable[str] = (),
    inplace: bool | None = None,
) -> Any:
    """Makes a kernel of a function of arrays.

    `fast=True` allows fused multiply-add and multiplying by a reciprocal. `static` names the parameters
    whose values are compiled in. With `inplace=True`, writes to an argument reach the caller's array.
    """
    options = Options().changed(target, order, fast)
    names = list(static) if isinstance(static, Iterable) and not isinstance(static, str) else [static]
    if not all(isinstance(name, str) for name in names):
        raise ArgumentError(f"jit: static is {static!r}; accepted: the names of parameters")

    if not isinstance(inplace, bool | None):
        raise ArgumentError(f"jit: inplace is {inplace!r}; accepted: True, False, None")

    def decorate(function: Callable[..., Any]) -> Kernel:
        if not callable(function):
            raise ArgumentError(f"jit: got a {type(function).__name__}; accepted: a function, with options by keyword")
        return Kernel(function, static=names, options=options, inplace=inplace)

    return decorate if function is None else decorate(function)
