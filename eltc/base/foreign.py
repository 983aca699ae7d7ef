"""Arrays of other libraries on which a call is not run directly, such as Dask's.

A front end registers itself here, so that the layers below it need not know it.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple


class FrontEnd(NamedTuple):
    recognizes: Callable[[Any], bool]  # such an array has a `dtype` and an `ndim`
    call: Callable[[Any], Any]  # takes the traced call, and returns its results


FRONT_ENDS: list[FrontEnd] = []


def front_end_for(values: Iterable[Any]) -> FrontEnd | None:
    return next((each for value in values for each in FRONT_ENDS if each.recognizes(value)), None)


class Wrapper(NamedTuple):
    """For arrays with labels, which are taken off before the call and put on its results."""

    recognizes: Callable[[Any], bool]
    call: Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]  # takes the kernel and its arguments


WRAPPERS: list[Wrapper] = []


def wrapper_for(values: Iterable[Any]) -> Wrapper | None:
    return next((each for value in values for each in WRAPPERS if each.recognizes(value)), None)
