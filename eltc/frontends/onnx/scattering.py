"""ScatterND and ScatterElements, where they are an assignment to a slice, as PyTorch writes one, or to a few places."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from eltc.api import ops
from eltc.base import symbolic
from eltc.base.errors import TraceError
from eltc.base.symbolic import Shape, Size
from eltc.frontends.onnx.shape_arithmetic import NoFormula, formula
from eltc.graph import tracing
from eltc.graph.geometry import Index, replaced
from eltc.graph.lengths import length_of
from eltc.graph.tracing import Tracer, shape_of
from eltc.ops.indexing import assign
from eltc.ops.layout import normalize_axis

_MAX_PLACES = 64  # that do not form a slice
_COMBINING: dict[str, Callable[..., Any]] = {
    **{"none": lambda _, new: new, "add": ops.add, "mul": ops.multiply},
    **{"max": ops.maximum, "min": ops.minimum},
}
# From an index into the updates, whose symbols have these extents, to the place in x.
_Place: TypeAlias = Callable[[Index, Mapping[str, Size]], Sequence[Size]]


def scatter_nd(x: Tracer, indices: Tracer, updates: Tracer, *, reduction: str = "none") -> Any:
    def place(at: Index, extents: Mapping[str, Size]) -> Sequence[Size]:
        return [formula(indices, (*at, axis), extents) for axis in range(indices.shape[-1])]

    return _scattered(x, shape_of(indices)[:-1], place, updates, reduction)


def scatter_elements(x: Tracer, indices: Tracer, updates: Tracer, *, axis: int, reduction: str = "none") -> Any:
    def place(at: Index, extents: Mapping[str, Size]) -> Sequence[Size]:
        return replaced(at, normalize_axis(str(tracing.state.label), axis, x.ndim), formula(indices, at, extents))

    return _scattered(x, shape_of(indices), place, updates, reduction)


def _scattered(x: Tracer, grid: Shape, place: _Place, updates: Tracer, reduction: str) -> Any:
    if reduction not in _COMBINING:
        raise TraceError(f"{tracing.state.label}: reduction is {reduction!r}; accepted: {', '.join(_COMBINING)}")
    try:
        parts = [(_as_slices(x, grid, place), updates[*(0 if n == 1 else slice(None) for n in grid), ...])]
    except NoFormula:
        lengths = [*map(length_of, grid)]
        if math.prod(lengths) > _MAX_PLACES:
            raise TraceError(f"{tracing.state.label}: its indices form no slice; cut it out of the model") from None
        parts = [(tuple(map(length_of, place(at, {}))), updates[at]) for at in np.ndindex(*lengths)]
    for key, value in parts:
        x = assign(x, _COMBINING[reduction](x[key], value), key)
    return x


def _as_slices(x: Tracer, grid: Shape, place: _Place) -> tuple[Any, ...]:
    """Each axis of the updates must move one axis of x, in order, and in equal steps."""
    extents = {f"#{axis}": length for axis, length in enumerate(grid) if length != 1}
    counters = tuple(0 if length == 1 else symbolic.symbol(f"#{axis}", length) for axis, length in enumerate(grid))
    key, waiting = [], [counter for counter in counters if counter != 0]
    for length, index in zip(shape_of(x), place(counters, extents)):
        first = symbolic.substitute(index, dict.fromkeys(extents, 0))
        start = first + length if isinstance(first, int) and first < 0 else first
        if index == first:
            key.append(length_of(start))
            continue
        counter = waiting.pop(0) if waiting else 0
        step = symbolic.substitute(index, {str(counter): 1}) - first
        if not isinstance(step, int) or step < 1 or index != first + step * counter:
            raise NoFormula
        key.append(slice(length_of(start), length_of(start + step * extents[str(counter)]), step))
    if waiting:
        raise NoFormula
    return tuple(key)
