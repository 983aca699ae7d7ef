"""Arithmetic among Python numbers, which stays Python's: an int has any size, and `2 ** -3` is a float."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from eltc.base.errors import ArgumentError

NO_RESULT = (ArithmeticError, ValueError, TypeError)
_MAX_BITS = 1 << 16
_OPERATORS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "floor_divide": operator.floordiv,
    "remainder": operator.mod,
    "power": operator.pow,
    "left_shift": operator.lshift,
    "right_shift": operator.rshift,
    "bitwise_and": operator.and_,
    "bitwise_or": operator.or_,
    "bitwise_xor": operator.xor,
    "invert": operator.invert,
    "negative": operator.neg,
    "identity": operator.pos,
    "abs": operator.abs,
    "equal": operator.eq,
    "not_equal": operator.ne,
    "less": operator.lt,
    "less_equal": operator.le,
    "greater": operator.gt,
    "greater_equal": operator.ge,
}


class TooManyBits(ArgumentError, OverflowError):
    """An int that would take too long to compute."""


def is_foldable(op: str, operands: Sequence[Any]) -> bool:
    if op in ("bitwise_and", "bitwise_or") and all(type(x) is bool for x in operands):
        return True
    return op in _OPERATORS and all(type(x) in (int, float) for x in operands)


def fold(op: str, operands: Sequence[Any]) -> Any:
    """Python's result for an op that `is_foldable`. Raises one of `NO_RESULT` where it has none."""
    if op in ("power", "left_shift", "multiply") and all(type(x) is int for x in operands):
        a, b = operands
        bits = {"power": (abs(a) > 1) * a.bit_length() * b, "left_shift": bool(a) * b, "multiply": (a * b).bit_length()}
        if bits[op] > _MAX_BITS:
            raise TooManyBits(f"{op}: the Python int that this gives has more than the limit of {_MAX_BITS} bits")
    result = _OPERATORS[op](*operands)
    if isinstance(result, complex):
        raise ValueError("the result is complex")
    return result
