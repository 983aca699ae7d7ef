"""Arrays of other libraries on which a call is not run directly, such as Dask's.

A front end registers itself here, so that the layers below it need not know it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple


class FrontEnd(NamedTuple):
    recognizes: Callable[[Any], bool]  # such an array has a `dtype` and an `ndim`
    call: Callable[[Any], Any]  # takes the traced call, and returns its results


FRONT_ENDS: list[FrontEnd] = []


def front_end_for(values: Iterable[Any]) -> FrontEnd | None:
    return next((each for value in values for each in FRONT_ENDS if each.recognizes(value)), None)


class Wrapper(NamedTuple):
    """How to call a kernel on arrays with labels, which are taken off before the call and put on its results."""

    recognizes: Callable[[Any], bool]
    # Takes the kernel, the name of the method that was called on it, and its arguments. It may give NotImplemented.
    call: Callable[[Any, str, Sequence[Any], dict[str, Any]], Any]
    is_traced: bool = False  # it recognizes tracers, in a call inside another kernel


WRAPPERS: list[Wrapper] = []


def call_wrapped(
    kernel: Any, method: str, args: Sequence[Any], kwargs: dict[str, Any], *, is_traced: bool = False
) -> Any:
    """What the first wrapper that recognizes an argument gives, or NotImplemented."""
    values = (*args, *kwargs.values())
    for wrapper in WRAPPERS:
        if wrapper.is_traced == is_traced and any(map(wrapper.recognizes, values)):
            return wrapper.call(kernel, method, args, kwargs)
    return NotImplemented
