"""Sorts a call's arguments into run-time values, which a kernel reads, and compile-time ones, which shape it."""

from __future__ import annotations

import dataclasses
import enum
import inspect
import pathlib
import types
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.api.state.snapshot import Snapshot
from eltc.base import dtypes
from eltc.base.arrays import as_array, python_number
from eltc.base.errors import ArgumentError, CallError
from eltc.base.foreign import front_end_for
from eltc.base.process import Cache
from eltc.graph.nodes import Node
from eltc.runtime.device_array import DeviceArray, fingerprint
from eltc.runtime.launcher import WarmCallable


class CompileTimeValue:
    """Base of eltc's own types whose instances are never operands."""


# Values that stay as they are, so that their identity or their text tells them apart.
UNCHANGING = (
    *(types.NoneType, int, bytes, str, np.dtype, np.ufunc, enum.Enum, pathlib.PurePath, types.EllipsisType),
    *(WarmCallable, CompileTimeValue),
)


class Static:
    """A compile-time value. Two are equal only if they trace alike, which 1 and 1.0, or 0.0 and -0.0, do not."""

    __slots__ = ("_key", "may_change", "state", "value")

    def __init__(self, value: Any, state: Snapshot | None = None):
        """`state` tells the versions of an object apart, where it `may_change` while it stays equal to itself."""
        objects: list[object] = []
        self.value, self.state, self._key = value, state, (_key(value, objects), state)
        self.may_change = bool(objects)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Static) and self._key == other._key


def _key(value: Any, objects: list[object]) -> object:
    """Adds to `objects` those whose content is not part of the key."""
    if isinstance(value, float | np.generic | np.ndarray):
        array = np.asarray(value)
        return type(value), array.dtype, array.shape, array.tobytes()
    if isinstance(value, tuple | list):
        return type(value), *(_key(item, objects) for item in value)
    if isinstance(value, dict):
        return dict, _key(list(value.items()), objects)
    if isinstance(value, slice):
        return slice, _key((value.start, value.stop, value.step), objects)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return type(value), *(_key(getattr(value, field.name), objects) for field in dataclasses.fields(value))
    try:
        hash(value)
    except TypeError:
        raise ArgumentError(
            f"a compile-time argument must be hashable, a list, a dict, a dataclass or an array; "
            f"got a {type(value).__name__}"
        ) from None
    if not isinstance(value, UNCHANGING):
        objects.append(value)
    return type(value), value


class StaticState:
    """Follows the objects that a kernel gets as compile-time arguments, so that a changed one is traced again."""

    def __init__(self, function: Callable[..., Any]):
        self._function = function
        self._latest: Cache[Static, list[Static]] = Cache(128)

    def current(self, static: Static) -> Static:
        latest = self._latest.make(static, lambda: [self._version(static)])
        if latest[0].state is not None and latest[0].state.changes():
            latest[0] = self._version(static)
        return latest[0]

    def _version(self, static: Static) -> Static:
        state = Snapshot(static.value, "argument", read_by=self._function)
        return Static(static.value, state) if state.holds_data else static


def describe(value: Any, where: str) -> tuple[Any, object]:
    """`value` as an array, a number or a `Static`, and its part of the call's cache key."""
    kind = type(value)
    if kind is np.ndarray or kind is DeviceArray:
        return value, fingerprint(value)
    if kind is Static:
        return value, value
    if value is None or isinstance(value, bool | str | np.dtype | CompileTimeValue) or callable(value):
        return (static := Static(value)), static
    if isinstance(value, np.generic):
        return value, kind
    if (number := python_number(value)) is not None:
        return number, type(number)
    if front_end_for([value]):
        return value, kind
    array = as_array(value, where)
    return array, fingerprint(array)


def node_for(value: Any, name: str, where: str) -> Node:
    """The argument node for a run-time value that `describe` gave."""
    if type(value) in (int, float):
        return Node(dtypes.I64 if type(value) is int else dtypes.F64, 0, name, weak=True, number=True)
    return Node(dtypes.canonical(value.dtype, where), value.ndim, name, number=isinstance(value, np.generic))


class Parameters:
    """A function's parameters, by position and by name."""

    def __init__(self, function: Callable[..., Any], name: str):
        self._name = name
        try:
            self.signature = inspect.signature(function, follow_wrapped=False)
            # A wrapper that only passes its arguments on has those of what it wraps.
            if all(p.kind in (p.VAR_POSITIONAL, p.VAR_KEYWORD) for p in self.signature.parameters.values()):
                self.signature = inspect.signature(function)
        except ValueError:  # a ufunc, or another callable written in C
            self.signature = inspect.signature(lambda *operands: None)
        every = self.signature.parameters.values()
        self.names = frozenset(p.name for p in every if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD))
        self.positional = [p.name for p in every if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        self._accepted: set[tuple[Any, ...]] = set()  # the counts and keywords that fit
        self._rest = next((p.name for p in every if p.kind is p.VAR_POSITIONAL), "argument")

    def name_at(self, position: int) -> str:
        extra = position - len(self.positional)
        return self.positional[position] if extra < 0 else f"{self._rest}[{extra}]"

    def check(self, count: int, keywords: Sequence[str], shown: inspect.Signature | None = None) -> None:
        if (count, *keywords) in self._accepted:
            return
        try:
            self.signature.bind(*[None] * count, **dict.fromkeys(keywords))
        except TypeError as error:
            names = ", ".join((shown or self.signature).parameters)
            raise CallError(f"{self._name}: {error}; it takes ({names})") from None
        self._accepted.add((count, *keywords))
