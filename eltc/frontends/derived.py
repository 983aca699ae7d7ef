"""Kernels that run another kernel's function with steps of their own around it, such as its gradient."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TypeAlias

from eltc.api import structure
from eltc.api.kernel import Kernel
from eltc.base.process import Cache

# For each argument of a call, its keyword, or None if it is given by position. Those with a keyword come last.
Keywords: TypeAlias = tuple[str | None, ...]
Rebuild: TypeAlias = Callable[[Sequence[Any]], Any]
ONLY: Rebuild = operator.itemgetter(0)  # for a function that returns one array


def flattened(args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Keywords, list[Any]]:
    """A call's arguments in one list."""
    return (*[None] * len(args), *kwargs), [*args, *kwargs.values()]


def unflattened(keywords: Keywords, values: Iterable[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    pairs = [*zip(keywords, values)]
    return tuple(x for name, x in pairs if name is None), {name: x for name, x in pairs if name is not None}


def leaves(returned: Any) -> tuple[list[Any], Rebuild]:
    """What becomes a result of a traced function, and a function that puts other values in their places."""
    if not structure.is_array_or_flat_tuple(returned):
        return structure.flatten(returned)
    if isinstance(returned, tuple | list):
        return list(returned), getattr(type(returned), "_make", tuple)
    return [returned], ONLY


def split_options(kernel: Kernel, kwargs: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords that go to the kernel's function, and the call's options, such as `target`."""
    options = {name: value for name, value in kwargs.items() if name in kernel._function.call_options}
    return {name: value for name, value in kwargs.items() if name not in options}, options


def parameter_names(kernel: Kernel, keywords: Keywords) -> list[str]:
    function = kernel._function
    return [name or function.parameters.name_at(i) for i, name in enumerate(keywords, len(function.bound))]


def derived_kernel(
    kernel: Kernel, keywords: Keywords, body: Callable[..., Any], settings: tuple[Any, ...], extra: int = 0
) -> Kernel:
    """The kernel of `body(function, values, *settings)`, which is made once for these hashable settings.

    It takes the arguments of a call of `kernel` by position, and `extra` more. Those are `values`, and
    `function(values)` traces that call.
    """
    kernel._function.captured.check()
    cache: Cache[Any, Kernel] = vars(kernel).get("_derived") or vars(kernel).setdefault("_derived", Cache(128))
    key = kernel._options, keywords, body, settings
    return cache.get(key) or cache.make(key, lambda: _derive(kernel, keywords, body, settings, extra))


def _derive(
    kernel: Kernel, keywords: Keywords, body: Callable[..., Any], settings: tuple[Any, ...], extra: int
) -> Kernel:
    def inline(values: Sequence[Any]) -> Any:
        return kernel._function.inline(*unflattened(keywords, values))

    def function(*values: Any) -> Any:
        return body(inline, values, *settings)

    given = parameter_names(kernel, keywords)
    kernel._function.parameters.check(keywords.count(None) + len(kernel._function.bound), [*filter(None, keywords)])
    names = [name if name.isidentifier() else f"argument_{i}" for i, name in enumerate([*given, *[""] * extra])]
    parameters = [inspect.Parameter(name, inspect.Parameter.POSITIONAL_ONLY) for name in names]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    function.__name__ = kernel.__name__
    own = kernel._function
    derived = Kernel(function, static=own.static.intersection(names), options=kernel._options, inplace=own.inplace)
    derived._function.static_state = own.static_state  # which knows what the user's code reads of an object
    return derived
