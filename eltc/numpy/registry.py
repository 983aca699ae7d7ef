"""The tables of NumPy's functions and an array's methods that work inside a kernel, and how one is entered."""

from __future__ import annotations

import functools
import inspect
import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.base.errors import Error, NeedsValues, TraceError, is_eltcs
from eltc.graph import tracing
from eltc.graph.tracing import FUNCTIONS, Tracer, as_tracer
from eltc.ops.indexing import assign

__all__ = ["FUNCTIONS", "METHODS"]

Function = Callable[..., Any]
METHODS: dict[str, Function] = {}
_NO_VALUE = np._NoValue
# A first parameter of such a name is an array, which a function gets as a tracer whatever the caller gave.
_ARRAY_NAMES = {"a", "A", "arr", "ary", "m", "val", "x", "y", "z"}


class WritesToConstant(NeedsValues):
    """A traced value is stored in an array that is not traced."""

    def __init__(self, *args: object):
        message = (
            "a kernel cannot write to an array from outside it, nor to one that is computed from such arrays alone; "
            "write to np.array(...) of it, or pass it as an argument, with jit(inplace=True)"
        )
        super().__init__(*args or [message])


def writable(out: Any) -> Tracer:
    if not isinstance(out, Tracer):
        raise WritesToConstant
    return out


def check(condition: Any, kind: type[Exception], message: str) -> None:
    """Raises NumPy's error in each call in which `condition` is false. An export cannot, and goes on."""
    if (tracing.state.call is not None or not as_tracer(condition).node.varies) and not condition:
        raise kind(message)


def _says_nothing(name: str, value: Any) -> bool:
    """Whether a keyword has no effect on plain arrays."""
    defaults = {"device": "cpu", "order": "K", "casting": "same_kind"}
    return value is None or name in ("subok", "like") or (isinstance(value, str) and defaults.get(name) == value)


def _delivered(result: Tracer, out: Any, shown: str) -> Tracer:
    if writable(out).dtype != result.dtype or out.ndim != result.ndim:
        raise TraceError(f"{shown}: inside a kernel, out= needs the result's shape and its type, {result.dtype}")
    out.cell.write(assign(out, result, ...).node)
    return out  # type: ignore[no-any-return]


def _checked(function: Function, shown: str, *, fills_out: bool) -> Function:
    """Wraps a function in a check of its arguments.

    Its parameters are those of NumPy's that work, so any other is refused, unless it has no effect.
    """
    signature, label = inspect.signature(function), shown.removeprefix("np").lstrip(".")
    first = next(iter(signature.parameters))

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        kwargs = {
            name: value
            for name, value in kwargs.items()
            if value is not _NO_VALUE and (name in signature.parameters or not _says_nothing(name, value))
        }
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            accepted = ", ".join(signature.parameters)
            raise TraceError(f"{shown}: {error}; inside a kernel it takes ({accepted})") from None
        given = bound.arguments
        with tracing.labelled(label):
            if first in _ARRAY_NAMES:
                given[first] = as_tracer(given[first], label)
            try:
                result = function(*bound.args, **bound.kwargs)
            except (TypeError, AttributeError) as error:
                *_, (innermost, _) = traceback.walk_tb(error.__traceback__)
                if isinstance(error, Error) or not is_eltcs(innermost):
                    raise
                raise TraceError(f"{shown} does not take these arguments inside a kernel: {error}") from error
            return _delivered(result, given["out"], shown) if fills_out and given.get("out") is not None else result

    return call


def register(function: Function, *names: str, method: bool = False, fills_out: bool = False) -> Function:
    """Registers a function under NumPy's names.

    With `fills_out`, the function may ignore its parameter `out`, and its result is stored there.
    """
    for name in names:
        FUNCTIONS[name] = _checked(function, f"np.{name}", fills_out=fills_out)
    if method:
        METHODS[names[0]] = _checked(function, f".{names[0]}", fills_out=fills_out)
    return function


def numpy_function(function: Function) -> Function:
    return register(function, function.__name__)


def function_and_method(function: Function) -> Function:
    return register(function, function.__name__, method=True)


def filling_out(*aliases: str, method: bool = False) -> Callable[[Function], Function]:
    return lambda function: register(function, function.__name__, *aliases, method=method, fills_out=True)


def array_method(name: str) -> Callable[[Function], Function]:
    def enter(function: Function) -> Function:
        METHODS[name] = _checked(function, f".{name}", fills_out=False)
        return function

    return enter


def as_from_numpy(result: Any) -> Any:
    """Makes a weak result a NumPy scalar.

    On Python numbers alone, a function of NumPy's gives a scalar of its own, which is not weak.
    """
    if type(result) is tuple:
        return tuple(map(as_from_numpy, result))
    return result.astype(result.dtype) if isinstance(result, Tracer) and result.cell.node.is_python else result


def name_of(function: Function) -> str:
    """A NumPy function's key in FUNCTIONS, such as "linalg.norm"."""
    return f"{function.__module__}.{function.__name__}".removeprefix("numpy.")


def is_sequence(value: Any) -> bool:
    """Whether an option that takes one value or several has several."""
    return isinstance(value, tuple | list | range) or (isinstance(value, np.ndarray | Tracer) and value.ndim > 0)


def holds(value: Any, kinds: type | tuple[type, ...]) -> bool:
    """Whether `value` is of one of these kinds, or has one in its lists, tuples and slices."""
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    return any(holds(item, kinds) for item in value) if isinstance(value, tuple | list) else isinstance(value, kinds)
