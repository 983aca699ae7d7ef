"""A copy of a function in which `np` and the captured arrays are stand-ins, so that `table[i]` can be traced.

It serves where `eltc.numpy.rewriting` has no source to work from, as at a prompt. Nothing outside the copy changes.
"""

from __future__ import annotations

import functools
import inspect
import sys
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.api.state.holders import CannotCopy
from eltc.api.state.snapshot import Snapshot
from eltc.graph.tracing import is_traced
from eltc.numpy import interception
from eltc.numpy.memory import borrowed


class _Constant(np.ndarray[Any, Any]):
    """An array that a traced one may index."""

    def __getitem__(self, key: Any) -> Any:
        return borrowed(np.asarray(self))[key] if is_traced(key) else super().__getitem__(key)

    def take(self, *args: Any, **kwargs: Any) -> Any:
        return interception.call_method(np.asarray(self), "take", *args, **kwargs)

    def searchsorted(self, *args: Any, **kwargs: Any) -> Any:
        return interception.call_method(np.asarray(self), "searchsorted", *args, **kwargs)


class _Numpy(types.ModuleType):
    def __getattr__(self, name: str) -> Any:
        value = getattr(np, name)
        if interception.tests_identity(sys._getframe(1)):
            return value
        return interception.ScalarType(value) if interception.is_scalar_type(value) else stand_in(value)


def stand_in(value: Any) -> Any:
    """The stand-in for NumPy, one of its functions or an array, and any other value itself."""
    if value is np:
        return _Numpy("numpy")
    if type(value) is np.ndarray:
        return value.view(_Constant)
    if not interception.is_numpys_function(value):
        return value
    function = interception.function_stand_in(value)
    return functools.wraps(value)(lambda *args, **kwargs: stand_in(function(*args, **kwargs)))


class _Class:
    """The `cls` of a class method, through which it reaches other functions and tables."""

    def __init__(self, kind: type):
        self.__kind = kind

    def __getattr__(self, name: str) -> Any:
        value = getattr(self.__kind, name)
        return with_stand_ins(value) if inspect.isroutine(value) else stand_in(value)


def with_stand_ins(function: Callable[..., Any]) -> Callable[..., Any]:
    if inspect.ismethod(function) and isinstance(function.__self__, type):
        return types.MethodType(with_stand_ins(function.__func__), _Class(function.__self__))
    try:
        return Snapshot(function).with_replaced(stand_in)  # type: ignore[no-any-return]
    except CannotCopy:
        return function
