"""Lets a function use NumPy where NumPy offers no hook: `table[x]` on an array of its own, or `np.arange(x.shape[0])`.

NumPy then asks the tracer for its values, and the trace fails. It is tried once more on a copy of the function, in
which `np` and the captured arrays are the stand-ins below. Nothing outside that copy changes.
"""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.api.state.holders import CannotCopy
from eltc.api.state.snapshot import Snapshot
from eltc.base import dtypes
from eltc.graph import tracing
from eltc.graph.lengths import Length, NamedLength
from eltc.graph.tracing import Tracer, as_tracer

_FROM_A_SHAPE = ("arange", "empty", "full", "ones", "zeros")
_CONVERSIONS = ("array", "asanyarray", "asarray", "ascontiguousarray")


def _holds(value: Any, kinds: type | tuple[type, ...]) -> bool:
    return any(_holds(item, kinds) for item in value) if isinstance(value, tuple | list) else isinstance(value, kinds)


class _Constant(np.ndarray[Any, Any]):
    """An array that a traced one may index."""

    def __getitem__(self, key: Any) -> Any:
        is_traced = _holds(key, Tracer) or any(map(_has_named_bound, key if isinstance(key, tuple) else [key]))
        return as_tracer(self)[key] if is_traced else super().__getitem__(key)

    def take(self, *args: Any, **kwargs: Any) -> Any:
        return _wrapped(np.take)(np.asarray(self), *args, **kwargs)

    def searchsorted(self, *args: Any, **kwargs: Any) -> Any:
        return _wrapped(np.searchsorted)(np.asarray(self), *args, **kwargs)


def _has_named_bound(item: Any) -> bool:
    return _holds([item.start, item.stop] if isinstance(item, slice) else item, NamedLength)


def _converted(name: str, value: Any, dtype: Any = None, **_: Any) -> Any:
    if isinstance(value, tuple | list):
        value = tracing.FUNCTIONS["stack"]([_converted(name, x) if _holds(x, Tracer) else x for x in value])
    if dtype is not None and np.dtype(dtype) != value.dtype:
        return value.astype(dtype)
    return value.copy() if name == "array" or value.node.weak else value


def _wrapped(function: Callable[..., Any]) -> Callable[..., Any]:
    name = function.__name__

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if name in _CONVERSIONS and _holds(given, Tracer):
            return _converted(name, *args, **kwargs)
        traced = (Tracer, NamedLength, Length) if name in _FROM_A_SHAPE else Tracer
        if name in tracing.FUNCTIONS and _holds(given, traced):
            return tracing.FUNCTIONS[name](*args, **kwargs)
        return traced_constant(function(*args, **kwargs))

    return call


class _ScalarType:
    """Such as np.float32, which NumPy code also calls on arrays. NumPy takes it for a type by its `dtype`."""

    def __init__(self, kind: type[np.generic]):
        self.dtype = np.dtype(kind)

    def __call__(self, *args: Any) -> Any:
        is_traced = _holds(args, (Tracer, NamedLength))
        return as_tracer(*args).astype(self.dtype) if is_traced else self.dtype.type(*args)

    def __instancecheck__(self, value: Any) -> bool:
        return isinstance(value, self.dtype.type)

    def __eq__(self, other: object) -> bool:
        return bool(self.dtype == other)

    def __hash__(self) -> int:
        return hash(self.dtype.type)


class _Numpy(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        value = getattr(np, name)
        return _ScalarType(value) if any(value is each.type for each in dtypes.ALL) else traced_constant(value)


def traced_constant(value: Any) -> Any:
    """The stand-in for NumPy, one of its functions or an array, and any other value itself."""
    if value is np:
        return _Numpy("numpy")
    if type(value) is np.ndarray:
        return value.view(_Constant)
    is_function = callable(value) and not isinstance(value, type | np.ufunc)
    is_numpys = is_function and vars(np).get(getattr(value, "__name__", "")) is value
    return _wrapped(value) if is_numpys else value


class _Class:
    """The `cls` of a class method, through which it reaches other functions and tables."""

    def __init__(self, kind: type):
        self.__kind = kind

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__kind, name)
        return with_traced_numpy(value) if inspect.isroutine(value) else traced_constant(value)


def with_traced_numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    if inspect.ismethod(function) and isinstance(function.__self__, type):
        return types.MethodType(with_traced_numpy(function.__func__), _Class(function.__self__))
    try:
        return Snapshot(function).with_replaced(traced_constant)  # type: ignore[no-any-return]
    except CannotCopy:
        return function
