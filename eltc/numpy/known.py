"""Traced arrays that depend on no argument, such as a table that a function fills. NumPy may have their values."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import numpy as np

from eltc.base.symbolic import Expr
from eltc.base.traversal import post_order
from eltc.graph import reference
from eltc.graph.tracing import Tracer, is_traced
from eltc.numpy.registry import holds


def known_value(x: Tracer) -> Any:
    """A read-only array, or a number. None if it depends on an argument, or on a length that only a call has."""
    if x.node.varies:
        return None
    nodes = post_order([x.node], lambda node: node.inputs)
    if any(holds([*node.attrs.values()], Expr) for node in nodes):
        return None
    (value,) = reference.evaluate_nodes(nodes, {}, [x.node])
    if isinstance(value, np.ndarray):
        value = value.view() if x.cell.is_array else value[()]
        value.setflags(write=False)  # a write would not reach the tracer
    return value


def lent_value(x: Tracer) -> Any:
    """The known value of x, for code that may keep a view of it. While it does, x cannot be written."""
    if isinstance(value := known_value(x), np.ndarray):
        value = value.copy()
        value.setflags(write=False)
        x.cell.loans.append(weakref.ref(value))
    return value


def is_known(value: Any) -> bool:
    """Whether NumPy may have the values of all that is traced in it."""
    if isinstance(value, slice):
        value = value.start, value.stop, value.step
    if isinstance(value, tuple | list):
        return all(map(is_known, value))
    return known_value(value) is not None if isinstance(value, Tracer) else not is_traced(value)


def on_known_values(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], refuse: Callable[[], NoReturn]
) -> Any:
    """Calls a function that a kernel lacks, as NumPy would have on constants."""

    def plain(value: Any) -> Any:
        if type(value) in (tuple, list):
            return type(value)(map(plain, value))
        if not isinstance(value, Tracer):
            return value
        return refuse() if (known := lent_value(value)) is None else known

    if not holds([*args, *kwargs.values()], Tracer):  # they are in a container that is not looked into
        refuse()
    try:
        return function(*map(plain, args), **{name: plain(value) for name, value in kwargs.items()})
    except ValueError as error:
        if "read-only" in str(error):  # the function works in place
            refuse()
        raise
