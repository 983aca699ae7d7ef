"""Enters a function under NumPy's name for it."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

from eltc.base.errors import TraceError
from eltc.graph import tracing

Function = Callable[..., Any]


def _checked(function: Function, shown: str) -> Function:
    """Its parameters are those of NumPy's that work, so any other is refused. NumPy's own default, None, is let in."""
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs = {name: value for name, value in kwargs.items() if value is not None or name in signature.parameters}
        try:
            signature.bind(*args, **kwargs)
        except TypeError as error:
            accepted = ", ".join(signature.parameters)
            raise TraceError(f"{shown}: {error}; inside a kernel it takes ({accepted})") from None
        with tracing.labelled(shown.removeprefix("np").lstrip(".")):
            return function(*args, **kwargs)

    return call


def register(function: Function, *names: str, method: bool = False) -> Function:
    for name in names:
        tracing.FUNCTIONS[name] = _checked(function, f"np.{name}")
    if method:
        tracing.METHODS[names[0]] = _checked(function, f".{names[0]}")
    return function


def numpy_function(function: Function) -> Function:
    return register(function, function.__name__)


def function_and_method(function: Function) -> Function:
    return register(function, function.__name__, method=True)


def array_method(name: str) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        tracing.METHODS[name] = function if name.startswith("__") else _checked(function, f".{name}")
        return function

    return enter
