"""A family: the calls that differ only in their lengths, and that the launcher prepares by itself.

Its formulas become a small integer program, which launcher/family.c runs on the lengths and strides of a new call.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from eltc.base import symbolic
from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.base.symbolic import Size

_LARGEST = 2**63 - 1


class Bound(NamedTuple):
    """A condition: `low <= size <= high`."""

    size: Size
    low: int
    high: int = _LARGEST


class Opcode(enum.IntEnum):
    NUMBER = 0  # its first operand is the value, and not a register
    ADD = 1
    MUL = 2
    FLOORDIV = 3
    MIN = 4
    MAX = 5
    SAME = 6  # the call is in the family only if both operands are equal


class Program(NamedTuple):
    """The formulas of a family's sizes, as `native.Family` takes them."""

    measure_count: int
    instructions: tuple[tuple[int, int, int], ...]
    sizes: tuple[int, ...]


class Family(NamedTuple):
    """Every symbol in it is the length or the stride of an axis of one of the call's arrays."""

    arguments: Mapping[int, Layout]  # by their place in the call; any other array keeps its lengths and strides
    results: Sequence[Layout]  # which an `out=` must have too
    values: Mapping[str, Size]  # of the launch descriptor's sizes, where those are not the family's own symbols
    bounds: Sequence[Bound]  # with those first that rule out the most

    def program(self, arguments: Sequence[Any], out: int | None, sizes: Iterable[Size]) -> Program | None:
        """Tests whether a call like this one is in the family, and computes `sizes`. None if int64 is too narrow."""
        axes = [*self._axes(arguments, out)]
        measures = [size for axis in axes for size in axis]  # the first registers
        builder = _Builder(len(measures))
        for register in (*range(0, len(measures), 2), *range(1, len(measures), 2)):  # a stride only if no length does
            builder.solve(measures[register], register)
        for size, low, high in self.bounds:
            value = builder.evaluate(size)
            raised = builder.emit(Opcode.MAX, value, builder.number(low))
            builder.emit(Opcode.SAME, value, builder.emit(Opcode.MIN, raised, builder.number(high)))
        for i, (length, stride) in enumerate(axes):
            builder.emit(Opcode.SAME, 2 * i, builder.evaluate(length))
            moves = builder.evaluate(symbolic.minimum(length - 1, 1))  # an axis of length 1 may have any stride
            strides = (builder.emit(Opcode.MUL, each, moves) for each in (2 * i + 1, builder.evaluate(stride)))
            builder.emit(Opcode.SAME, *strides)
        registers = tuple(map(builder.evaluate, sizes))
        if any(abs(a) > _LARGEST for _, a, _ in builder.instructions):
            return None
        return Program(len(measures), tuple(builder.instructions), registers)

    def _axes(self, arguments: Sequence[Any], out: int | None) -> Iterator[tuple[Size, Size]]:
        """The length and the stride in bytes of each axis of each array, in the order of the launcher's measures."""
        for index, value in enumerate(arguments):
            given: Iterable[tuple[Any, Layout | None]] = [(value, self.arguments.get(index))]
            if index == out:
                given = zip(value if type(value) is tuple else [value], self.results)
            for item, layout in given:
                for array in _arrays_in(item):
                    if layout is None:
                        yield from zip(array.shape, array.strides)
                    else:
                        yield from zip(layout.shape, (stride * array.itemsize for stride in layout.strides))


def _arrays_in(value: Any) -> Iterator[Array]:
    if type(value) is np.ndarray:
        yield value
    elif type(value) in (tuple, list):
        for item in value:
            yield from _arrays_in(item)


class _Builder:
    """Collects instructions, each only once. Its methods give the register that holds the result."""

    def __init__(self, first_register: int):
        self.instructions: dict[tuple[int, int, int], int] = {}
        self._first_register = first_register
        self._names: dict[str, int] = {}
        self._functions = {name: functools.partial(self.emit, Opcode[name.upper()]) for name in symbolic.FUNCTIONS}

    def emit(self, opcode: Opcode, a: int, b: int) -> int:
        return self.instructions.setdefault((opcode, a, b), self._first_register + len(self.instructions))

    def solve(self, size: Size, register: int) -> None:
        """Gives a symbol its value, if it has none yet and `size`, which is in `register`, is a multiple of it."""
        match symbolic.terms(size):
            case [((atom,), factor)] if atom.function is None and atom.text not in self._names:
                divided = register if factor == 1 else self.emit(Opcode.FLOORDIV, register, self.number(factor))
                self._names[atom.text] = divided

    def number(self, value: int) -> int:
        return self.emit(Opcode.NUMBER, value, 0)

    def evaluate(self, size: Size) -> int:
        register: int = symbolic.fold(size, lambda atom: self._names[atom.text], self.number, self._functions)
        return register
