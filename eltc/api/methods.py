"""What `instance.name` gives where the class has a kernel under that name."""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.api.function import KernelFunction
from eltc.base.errors import CallError

_ATTRIBUTE = "_eltc_methods"


class _Methods(dict[Any, Any]):
    """The bound kernels of one instance, which holds this. A copy of the instance starts with none."""

    def __init__(self, instance: Any = None):
        self.instance = instance

    def __reduce__(self) -> tuple[Any, ...]:
        return _Methods, ()


def attribute(kernel: Any, function: KernelFunction, instance: Any, bind: Callable[[Any], Any]) -> Any:
    if isinstance(instance, type):  # under @classmethod, where the class is a compile-time argument
        return types.MethodType(kernel, instance)
    own = getattr(instance, "__dict__", {})
    if (methods := own.get(_ATTRIBUTE)) is not None and methods.instance is instance and kernel in methods:
        return methods[kernel]
    if function.parameters.positional[:1] == ["self"]:
        method = bind(instance)
    elif function.parameters.positional and _is_defined_in_a_class(function.function):
        method = _MethodOrFunction(bind(instance), kernel)
    else:
        return kernel
    if methods is None or methods.instance is not instance:
        methods = own[_ATTRIBUTE] = _Methods(instance)
    return methods.setdefault(kernel, method)


def _is_defined_in_a_class(function: Any) -> bool:
    return getattr(function, "__qualname__", "").rpartition(".")[0].rpartition(".")[2] not in ("", "<locals>")


class _MethodOrFunction:
    """A kernel in a class whose first parameter is not `self`. It may be written without @staticmethod."""

    def __init__(self, method: Any, function: Any):
        self._method, self._plain = method, function

    @functools.cached_property
    def _takes_an_object(self) -> bool:
        """Whether the code ignores its first parameter, or reads an attribute of it that no array has."""
        function = inspect.unwrap(self._plain)
        first, steps = self._plain._function.parameters.positional[0], list(dis.get_instructions(function))
        uses = [after for step, after in itertools.pairwise(steps) if first in step.argrepr.split(", ")]
        return not uses or any(
            use.opname in ("LOAD_ATTR", "LOAD_METHOD") and not hasattr(np.ndarray, use.argval) for use in uses
        )

    def _chosen(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        as_method, as_function = (_fits(each._function, args, kwargs) for each in (self._method, self._plain))
        return self._method if as_method and (not as_function or self._takes_an_object) else self._plain

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._chosen(args, kwargs)(*args, **kwargs)

    def with_options(self, **options: Any) -> _MethodOrFunction:
        return _MethodOrFunction(self._method.with_options(**options), self._plain.with_options(**options))

    def __getattr__(self, name: str) -> Any:
        if name in ("reference", "explain", "mlir", "export"):
            return lambda *args, **kwargs: getattr(self._chosen(args, kwargs), name)(*args, **kwargs)
        return getattr(self._plain, name)

    def __reduce__(self) -> tuple[Any, ...]:
        return _MethodOrFunction, (self._method, self._plain)


def _fits(function: KernelFunction, args: tuple[Any, ...], kwargs: dict[str, Any]) -> bool:
    try:
        function.parameters.check(len(args), [name for name in kwargs if name in function.parameters.names])
    except CallError:
        return False
    return True
