"""Takes the arrays out of what a function returns, such as a dict of named tuples, and puts others in their places."""

from __future__ import annotations

import copy
import dataclasses
import enum
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from eltc.base.errors import TraceError
from eltc.graph.lengths import Length, Ratio
from eltc.graph.tracing import is_traced

_KEPT = (types.NoneType, int, float, str, bytes, range, np.generic, np.dtype, enum.Enum, type)
_MAX_DEPTH = 32
_Builder = Callable[[Iterator[Any]], Any]


def is_array_or_flat_tuple(value: Any) -> bool:
    """Whether a graph alone can give it. Its numbers then become arrays, and a list becomes a tuple."""

    def is_one_array(item: Any) -> bool:
        if isinstance(item, list):
            return all(isinstance(x, int | float | np.generic) for x in item)
        return _is_array(item) or isinstance(item, int | float | np.generic)

    return bool(value) and all(map(is_one_array, value)) if isinstance(value, tuple | list) else is_one_array(value)


def _is_array(value: Any) -> bool:
    if isinstance(value, (tuple, list, *_KEPT)):
        return False
    return is_traced(value) or hasattr(type(value), "__array__") or hasattr(type(value), "__dlpack__")


def flatten(value: Any) -> tuple[list[Any], Callable[[Sequence[Any]], Any]]:
    """The arrays in `value`, and a function that builds its like around as many others."""
    arrays: list[Any] = []
    build = _builder(value, arrays, 0)
    return arrays, lambda others: build(iter(others))


def _builder(value: Any, arrays: list[Any], depth: int) -> _Builder:
    if _is_array(value):
        arrays.append(value)
        return next
    if isinstance(value, _KEPT):
        kept = int(value) if type(value) is Length else float(value) if type(value) is Ratio else value
        return lambda _: kept
    if depth == _MAX_DEPTH:
        raise TraceError(f"a kernel's results may be nested {_MAX_DEPTH} deep, and may not hold themselves")
    items, assemble = _parts(value)
    builders = [_builder(item, arrays, depth + 1) for item in items]
    return lambda remaining: assemble([build(remaining) for build in builders])


def _parts(value: Any) -> tuple[Sequence[Any], Callable[[list[Any]], Any]]:
    """What a container holds, and how one like it is made. A constructor of the user's has run once already."""
    kind = type(value)
    if isinstance(value, tuple):
        return value, lambda items: tuple.__new__(kind, items)
    if isinstance(value, list):
        return value, list
    if isinstance(value, dict):
        keys, empty = list(value), copy.copy(value)
        empty.clear()

        def filled(items: list[Any]) -> Any:
            result = {} if kind is dict else copy.copy(empty)
            result.update(zip(keys, items))
            return result

        return list(value.values()), filled
    if not dataclasses.is_dataclass(value) and kind is not types.SimpleNamespace:
        raise TraceError(
            f"a kernel cannot return a {kind.__name__}; accepted: arrays, and tuples, lists, dicts, named tuples and "
            "dataclasses of them"
        )
    fields = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    names = [name for name in dict.fromkeys([*fields, *getattr(value, "__dict__", ())]) if hasattr(value, name)]

    def instance(items: list[Any]) -> Any:
        result = kind() if kind is types.SimpleNamespace else object.__new__(kind)
        for name, item in zip(names, items):
            object.__setattr__(result, name, item)
        return result

    return [getattr(value, name) for name in names], instance
