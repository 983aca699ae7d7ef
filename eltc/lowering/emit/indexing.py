"""Turns sizes into code: index arithmetic around a body, or primitives inside it."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from eltc.base import symbolic
from eltc.base.dtypes import DType
from eltc.base.symbolic import Size
from eltc.lowering.forms.loops import taken
from eltc.lowering.forms.mlir import IndexStep
from eltc.scalar.values import Value, const, convert, greater, lesser, named_input, select

_OPCODES = {"add": "addi", "mul": "muli", "min": "minsi", "max": "maxsi"}


class IndexCode:
    """A block of index arithmetic. `names` gives each symbol's name in the MLIR."""

    def __init__(self, prefix: str, names: Mapping[str, str]):
        self.steps: list[IndexStep] = []
        self.names = dict(names)
        self._prefix = prefix
        self._known: dict[tuple[Any, ...], str] = {}
        self._shifts: dict[str, int] = {}  # for the constants that are powers of two
        self._functions: dict[str, Callable[[str, str], str]] = {
            **{name: partial(self._step, opcode) for name, opcode in _OPCODES.items()},
            "floordiv": self._floordiv,
        }

    def _step(self, opcode: str, *args: Any) -> str:
        if (opcode, args) not in self._known:
            self._known[opcode, args] = f"{self._prefix}{len(self.steps)}"
            self.steps.append(IndexStep(self._known[opcode, args], opcode, args))
        return self._known[opcode, args]

    def _constant(self, number: int) -> str:
        name = self._step("constant", number)
        if number > 0 and number.bit_count() == 1:
            self._shifts[name] = number.bit_length() - 1
        return name

    def _floordiv(self, a: str, b: str) -> str:
        """LLVM does not find the shift in the steps that a floored division expands to."""
        if b in self._shifts:
            return self._step("shrsi", a, self._constant(self._shifts[b]))
        return self._step("floordivsi", a, b)

    def emit(self, size: Size) -> str:
        return symbolic.fold(size, lambda atom: self.names[atom.text], self._constant, self._functions)

    def quotient(self, dividend: Size, divisor: Size) -> Size:
        """As `bind(dividend // divisor)`, in one instruction. Neither may be negative."""
        return self._symbol(self._step("divui", self.emit(dividend), self.emit(divisor)))

    def bind(self, size: Size) -> Size:
        """Computes `size` now, and gives a symbol for it, which keeps later polynomials short."""
        return size if isinstance(size, int) else self._symbol(self.emit(size))

    def _symbol(self, name: str) -> Size:
        self.names[f"%{name}"] = name
        return symbolic.symbol(f"%{name}")


def _floordiv(a: Value, b: Value) -> Value:
    if (divisor := b.literal) is None:
        return select(a < 0, a - (b - 1), a) / greater(b, 1)
    if divisor & divisor - 1 == 0:
        return a >> divisor.bit_length() - 1  # type: ignore[no-any-return]
    return select(a < 0, a - (divisor - 1), a) / b


def as_primitives(size: Size, symbol: Callable[[str], Value], dtype: DType) -> Value:
    """`size` as primitives, from the value of each of its symbols."""
    functions: dict[str, Callable[[Value, Value], Value]] = {
        "add": operator.add,
        "mul": operator.mul,
        "floordiv": _floordiv,
        "min": lesser,
        "max": greater,
    }
    return symbolic.fold(size, lambda atom: symbol(atom.text), lambda number: const(number, dtype), functions)


def as_value(size: Size, names: Mapping[str, str], dtype: DType, indexes: Sequence[Value] = ()) -> Value:
    """`size` as primitives. The template defines an input "int_<name>" for each symbol but those of `indexes`."""
    given = {str(taken(number)): convert(index, dtype) for number, index in enumerate(indexes)}
    return as_primitives(
        size, lambda name: given[name] if name in given else named_input(f"int_{names[name]}", dtype), dtype
    )
