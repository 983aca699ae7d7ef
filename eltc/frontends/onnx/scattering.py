"""ScatterND and ScatterElements, where they are an assignment to a slice, as PyTorch writes one, or to a few places."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from eltc.api import ops
from eltc.base import symbolic
from eltc.base.errors import NeedsValues, TraceError
from eltc.base.inequalities import greatest, least
from eltc.base.symbolic import Shape, Size
from eltc.frontends.onnx.shape_arithmetic import Formulas, NoFormula
from eltc.graph import tracing
from eltc.graph.geometry import Index, replaced
from eltc.graph.lengths import length_of
from eltc.graph.tracing import Tracer, shape_of
from eltc.ops.dynamic_lengths import require_at_most
from eltc.ops.indexing import assign
from eltc.ops.layout import normalize_axis

_MAX_PLACES = 64  # that do not form a slice
_COMBINING: dict[str, Callable[..., Any]] = {
    **{"none": lambda _, new: new, "add": ops.add, "mul": ops.multiply},
    **{"max": ops.maximum, "min": ops.minimum},
}
# From an index into the updates to the place in x.
_Place: TypeAlias = Callable[[Index, Formulas], Sequence[Size]]
_Key: TypeAlias = tuple[Any, ...]


def scatter_nd(x: Tracer, indices: Tracer, updates: Tracer, *, reduction: str = "none") -> Any:
    def place(at: Index, formulas: Formulas) -> Sequence[Size]:
        return [formulas.element(indices.node, (*at, axis)) for axis in range(indices.shape[-1])]

    return _scattered(x, shape_of(indices)[:-1], place, updates, reduction)


def scatter_elements(x: Tracer, indices: Tracer, updates: Tracer, *, axis: int, reduction: str = "none") -> Any:
    def place(at: Index, formulas: Formulas) -> Sequence[Size]:
        return replaced(at, normalize_axis(str(tracing.state.label), axis, x.ndim), formulas.element(indices.node, at))

    return _scattered(x, shape_of(indices), place, updates, reduction)


def _scattered(x: Tracer, grid: Shape, place: _Place, updates: Tracer, reduction: str) -> Any:
    if reduction not in _COMBINING:
        raise TraceError(f"{tracing.state.label}: reduction is {reduction!r}; accepted: {', '.join(_COMBINING)}")
    try:
        x, parts = (x, []) if 0 in grid else _as_slices(x, grid, place)
    except NoFormula:
        if not isinstance(count := math.prod(grid), int) or count > _MAX_PLACES:
            raise NeedsValues(f"{tracing.state.label}: its indices form no slice; cut it out of the model") from None
        formulas = Formulas()
        parts = [(tuple(map(length_of, place(at, formulas))), at) for at in np.ndindex(*map(length_of, grid))]
        x = formulas.guarded(x)
    for key, part in parts:
        x = assign(x, _COMBINING[reduction](x[key], updates[*part, ...]), key)
    return x


def _as_slices(x: Tracer, grid: Shape, place: _Place) -> tuple[Tracer, list[tuple[_Key, _Key]]]:
    """x with the checks of the indices, and pairs of keys: into x, and into the updates that go there.

    Each axis of the updates must move one axis of x, in order, and in equal steps.
    """
    extents = {f"#{axis}": length for axis, length in enumerate(grid) if length != 1}
    counters = tuple(0 if length == 1 else symbolic.symbol(f"#{axis}", length) for axis, length in enumerate(grid))
    formulas, waiting = Formulas(extents), [counter for counter in counters if counter != 0]
    choices: list[list[tuple[Any, slice | None]]] = []
    for axis, (length, index) in enumerate(zip(shape_of(x), place(counters, formulas))):
        first = symbolic.substitute(index, dict.fromkeys(extents, 0))
        if index == first:
            choices.append([(length_of(first), None)])
            continue
        counter = waiting.pop(0) if waiting else 0
        step = symbolic.substitute(index, {str(counter): 1}) - first
        if not isinstance(step, int) or not step or index != first + step * counter:
            raise NoFormula
        count = extents[str(counter)]
        for end in (first, first + step * (count - 1)):
            for size, limit in ((-length, end), (end, length - 1)):
                problem = f"the index {end} is out of range for axis {axis}, of length {length}"
                x = require_at_most(x, least(count, 1) * (size - limit), 0, problem)
        choices.append([*_runs(first, step, count, length)])
    if waiting:
        raise NoFormula
    parts = []
    for chosen in itertools.product(*choices):
        moving = (part for _, part in chosen if part is not None)
        parts.append((tuple(key for key, _ in chosen), tuple(0 if n == 1 else next(moving) for n in grid)))
    return formulas.guarded(x), parts


def _runs(first: Size, step: int, count: Size, length: Size) -> Iterator[tuple[slice, slice]]:
    """The slices of an axis that `count` indexes in equal steps name, each with its slice of those indexes.

    There are two where the indexes pass 0, since the negative ones count from the end.
    """
    turn = least(greatest(symbolic.ceildiv(-first, step) if step > 0 else first // -step + 1, 0), count)
    for begin, end, is_negative in ((0, turn, step > 0), (turn, count, step < 0)):
        if begin != end:
            start = first + step * begin + length * is_negative
            if step > 0:
                run = slice(length_of(start), length_of(start + step * (end - begin)), step)
            else:  # its stop counts from the end, so that it may lie before the first element
                run = slice(length_of(start), length_of(start + step * (end - begin - 1) - 1 - length), step)
            yield run, slice(None) if end - begin == count else slice(length_of(begin), length_of(end))
