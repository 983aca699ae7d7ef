"""Replaces the sizes of one call by symbols, so that its compiled code serves other lengths too."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence

from eltc.base import symbolic
from eltc.base.errors import NeedsValues
from eltc.base.inequalities import is_nonnegative
from eltc.base.symbolic import Atom, Monomial, Shape, Size, estimate
from eltc.lowering.forms.loops import Address, Loop
from eltc.lowering.forms.steps import Access, Stage
from eltc.lowering.plan.axes import vector_axes

_SMALL_STRIDE = 64  # vectors are shuffled out of strides up to this, which the code must know
_SMALL_NUMBER = 8


class Symbols:
    """Names the sizes of one dispatch. Beyond `budget`, they stay numbers.

    The names sort alike for every `prefix`, so dispatches that differ only in their sizes get the same code.
    """

    def __init__(self, prefix: str, budget: int):
        self._prefix, self._budget = prefix, budget
        self._shared: dict[Hashable, Size] = {}
        self.values: dict[str, Size] = {}

    def fresh(self, value: Size) -> Size:
        """A new symbol for a value that is not negative."""
        if len(self.values) >= self._budget or not is_nonnegative(value):
            if isinstance(value, int):
                return value
            raise NeedsValues(f"the code needs the number {value}")
        self.values[name := f"{self._prefix}{len(self.values)}"] = value
        return symbolic.symbol(name)

    def shared(self, value: Size, kept: int = _SMALL_NUMBER, role: Hashable = None) -> Size:
        """One symbol for all equal values of a role. Numbers up to `kept` are compiled in."""
        if isinstance(value, int) and abs(value) <= kept:
            return value
        sign = -1 if estimate(value) < 0 else 1
        if (key := (role, value * sign)) not in self._shared:
            self._shared[key] = self.fresh(value * sign)
        return self._shared[key] * sign


def generalize(
    loops: Sequence[Loop], stage: Stage, static: frozenset[int], symbols: Symbols, outermost: Size | None = None
) -> tuple[Shape, Stage]:
    """The loops `static` keep their numbers. `outermost` is the first loop's extent, if that is named already."""
    lengths = tuple(loop.extent for loop in loops)
    named = () if outermost is None else (outermost,)
    own = [*enumerate(lengths)][len(named) :]
    extents = (*named, *(n if axis in static else symbols.shared(n, -1, len(loops) - axis) for axis, n in own))
    small, column = vector_axes(lengths, stage)

    def with_strides(known: Address) -> tuple[Size, Address]:
        """Where the address would start if it ran forwards along each loop, and all of it but that start."""
        strides: list[Size] = [0] * len(loops)
        start, rewound = known.offset, []
        span: tuple[Size, Size] = (0, 0)  # of the faster axes, in the call's sizes and in symbols
        is_gathered = known.is_irregular_along(column, *small)
        shuffled = () if is_gathered else (column, *small, *known.axes[-1:] * (column in known.axes))
        for axis in reversed(known.axes):
            sign = -1 if estimate(known.strides[axis]) < 0 else 1
            stride = known.strides[axis] * sign
            step = span[1] if stride == span[0] else symbols.shared(stride, _SMALL_STRIDE if axis in shuffled else 1)
            span = stride * lengths[axis], step * extents[axis]
            strides[axis] = step * sign
            if sign < 0:  # a reversed axis starts at its far end, wherever that is
                start -= stride * (lengths[axis] - 1)
                rewound.append(step * (extents[axis] - 1))
        return start, Address(sum(rewound), tuple(strides), with_numbers(known.irregular, symbols.shared))

    parts = [with_strides(address) for _, address in stage.accesses]
    starts: dict[Hashable, set[Size]] = {}
    for (buffer, _), (start, address) in zip(stage.accesses, parts):
        if buffer is None or buffer.role != "numbers":  # whose places never change
            starts.setdefault((buffer, address.strides), set()).add(start)
    offsets = {key: _offsets(each, symbols) for key, each in starts.items()}
    accesses = [
        Access(buffer, address._replace(offset=address.offset + offsets.get(key, {}).get(start, start)))
        for (buffer, _), (start, address) in zip(stage.accesses, parts)
        for key in [(buffer, address.strides)]
    ]
    return extents, stage.with_all(accesses)


def _offsets(starts: set[Size], symbols: Symbols) -> dict[Size, Size]:
    """Names each start by its distance from the one before. The taps of a stencil then need few symbols, or none."""
    named: dict[Size, Size] = {}
    before: tuple[Size, Size] = (0, 0)
    for start in sorted(starts, key=lambda size: (estimate(size), str(size))):
        named[start] = before[1] + symbols.shared(start - before[0])
        before = start, named[start]
    return named


def with_numbers(size: Size, replace: Callable[[Size], Size]) -> Size:
    """`size` with each coefficient of its counters replaced. Divisors stay, since dividing by a constant is cheap."""
    coefficients: dict[Monomial, Size] = {}
    for monomial, factor in symbolic.terms(size):
        moving = tuple(atom for atom in monomial if _moves(atom))
        rest = symbolic.polynomial([(tuple(atom for atom in monomial if atom not in moving), factor)])
        coefficients[moving] = coefficients.get(moving, 0) + rest
    total: Size = 0
    for moving, coefficient in coefficients.items():
        term = replace(coefficient)
        for atom in moving:
            if atom.function is None:
                term *= symbolic.symbol(atom.text)
            else:
                a, b = atom.args
                b = b if atom.function == "floordiv" and isinstance(b, int) else with_numbers(b, replace)
                term *= symbolic.FUNCTIONS[atom.function](with_numbers(a, replace), b)
        total += term
    return total


def _moves(atom: Atom) -> bool:
    return "#" in atom.text  # a counter, or a call with one in it
