"""Arithmetic among Python numbers, which stays Python's: an int has any size, and `2 ** -3` is a float."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

from eltc.errors import ArgumentError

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


def compute(op: str, operands: Sequence[Any]) -> Any:
    """Python's result, or None where it has none, as for a zero divisor. The op's own definition then holds."""
    if op not in _OPERATORS or not all(type(x) in (int, float) for x in operands):
        return None
    if op in ("power", "left_shift", "multiply") and all(type(x) is int for x in operands):
        a, b = operands
        bits = {"power": (abs(a) > 1) * a.bit_length() * b, "left_shift": b, "multiply": (a * b).bit_length()}
        if bits[op] > _MAX_BITS:
            raise ArgumentError(f"{op}: the Python int that this gives has more than the limit of {_MAX_BITS} bits")
    try:
        result = _OPERATORS[op](*operands)
    except (ArithmeticError, ValueError, TypeError):
        return None
    return None if isinstance(result, complex) else result
