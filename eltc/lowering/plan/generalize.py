"""Replaces the sizes of one call by symbols, so that its compiled code serves other lengths too."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from eltc.base import symbolic
from eltc.base.symbolic import Shape, Size
from eltc.lowering.forms.loops import Address, Loop
from eltc.lowering.forms.steps import Access, Stage
from eltc.lowering.plan.axes import vector_axes

_SMALL_STRIDE = 64  # vectors are shuffled out of strides up to this, which the code must know
_SMALL_NUMBER = 8


class Symbols:
    """Names the sizes of one dispatch, and adds their values to the call's. Beyond `budget`, they stay numbers."""

    def __init__(self, values: dict[str, int], budget: int):
        self._values, self._limit = values, len(values) + budget

    def fresh(self, value: int) -> Size:
        if len(self._values) >= self._limit:
            return value
        self._values[name := f"size{len(self._values)}"] = value
        return symbolic.symbol(name)


def generalize(
    loops: Sequence[Loop], stage: Stage, static: frozenset[int], symbols: Symbols, outermost: Size | None = None
) -> tuple[Shape, Stage]:
    """The loops `static` keep their numbers. `outermost` is the first loop's extent, if that is named already."""
    shared: dict[int, Size] = {}

    def dynamic(value: int, kept: int) -> Size:
        if abs(value) <= kept:
            return value
        if abs(value) not in shared:
            shared[abs(value)] = symbols.fresh(abs(value))
        return shared[abs(value)] * (1 if value > 0 else -1)

    lengths = [symbolic.estimate(loop.extent) for loop in loops]
    named = () if outermost is None else (outermost,)
    extents = (*named, *(n if axis in static else symbols.fresh(n) for axis, n in [*enumerate(lengths)][len(named) :]))
    small, column = vector_axes(tuple(lengths), stage)

    def generalized(access: Access) -> Access:
        buffer, known = access
        strides: list[Size] = [0] * len(loops)
        start, rewound = symbolic.estimate(known.offset), []
        span: tuple[int, Size] = (0, 0)  # of the faster axes, as a number and in symbols
        is_gathered = known.is_irregular_along(column, *small)
        shuffled = () if is_gathered else (column, *small, *known.axes[-1:] * (column in known.axes))
        for axis in reversed(known.axes):
            stride = symbolic.estimate(known.strides[axis])
            kept = _SMALL_STRIDE if axis in shuffled else 1
            step = span[1] if abs(stride) == span[0] else dynamic(abs(stride), kept)
            span = abs(stride) * lengths[axis], step * extents[axis]
            strides[axis] = step if stride > 0 else -step
            if stride < 0:  # a reversed axis starts at its far end, wherever that is
                start += stride * (lengths[axis] - 1)
                rewound.append(step * (extents[axis] - 1))
        irregular = _with_numbers(known.irregular, lambda number: dynamic(number, _SMALL_NUMBER))
        offset = start if known.is_uniform and buffer is not None else dynamic(start, _SMALL_NUMBER)
        return Access(buffer, Address(offset + sum(rewound), tuple(strides), irregular))

    return extents, stage.with_accesses(generalized)


def _with_numbers(size: Size, replace: Callable[[int], Size]) -> Size:
    """`size` with each coefficient replaced. Divisors stay, since dividing by a constant is cheap."""
    total: Size = 0
    for monomial, factor in symbolic.terms(size):
        term = replace(factor)
        for atom in monomial:
            if atom.function is None:
                term *= symbolic.symbol(atom.text)
            else:
                a, b = atom.args
                b = b if atom.function == "floordiv" else _with_numbers(b, replace)
                term *= symbolic.FUNCTIONS[atom.function](_with_numbers(a, replace), b)
        total += term
    return total
