"""Signature strings, such as "float32[n,3]", and the matching of arrays against them."""

from __future__ import annotations

import re
from typing import NamedTuple

from eltc.base import dtypes, limits, symbolic
from eltc.base.dtypes import DType
from eltc.base.errors import ArgumentError, ShapeError
from eltc.base.symbolic import Shape, Size

LEADING = "..."  # the symbol for all leading axes, flattened into one
_FORM = re.compile(r"\s*(\w+)\s*(?:\[(.*)\]\s*)?", re.DOTALL)
_WEAK = {"int": dtypes.I64, "float": dtypes.F64}


class Signature(NamedTuple):
    """The type and shape of one argument or result."""

    dtype: DType
    shape: Shape
    weak: bool = False

    def __str__(self) -> str:
        if self.weak:
            return "int" if self.dtype == dtypes.I64 else "float"
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


def has_the_form(value: object) -> bool:
    match = _FORM.fullmatch(value) if isinstance(value, str) else None
    return match is not None and (match[2] is not None or match[1] in _WEAK)


def parse(text: str) -> Signature:
    if not has_the_form(text) or (match := _FORM.fullmatch(text)) is None:
        raise ArgumentError(
            f'{text!r} is not a signature; write, for example, "float32[n,3]", "uint8[...]", '
            '"float32[]" for a 0-d array, or "float" or "int" for a Python number'
        )
    if match[2] is None:
        return Signature(_WEAK[match[1]], (), weak=True)
    dtype = dtypes.canonical(match[1], f"signature {text!r}")
    words = [word.strip() for word in match[2].split(",")] if match[2].strip() else []
    if len(words) > limits.MAX_RANK:
        raise ArgumentError(f"a signature has {len(words)} axes; the limit is {limits.MAX_RANK}")
    return Signature(dtype, tuple(_dimension(word, axis, text) for axis, word in enumerate(words)))


def _dimension(word: str, axis: int, text: str) -> Size:
    if re.fullmatch(r"[0-9]{1,15}", word):
        return int(word)
    if word.isidentifier() or (word == LEADING and axis == 0):
        return symbolic.symbol(word)
    raise ArgumentError(
        f"signature {text!r}: {word!r} is not a dimension; accepted: a number, a name, or a leading '...'"
    )


def has_leading(shape: Shape) -> bool:
    return bool(shape) and str(shape[0]) == LEADING


class Dimensions:
    """The values that one call gives to the names in its signatures."""

    def __init__(self) -> None:
        self.values: dict[str, int] = {}
        self._leading: tuple[int, ...] | None = None

    def match(self, signature: Signature, shape: tuple[int, ...], where: str) -> None:
        def refuse(reason: str = "") -> ShapeError:
            return ShapeError(f"{where}: got shape {shape}, accepted: {signature}{reason}")

        expected, given = signature.shape, shape
        if has_leading(expected) and len(shape) >= len(expected) - 1:
            split = len(shape) - len(expected) + 1
            leading, given, expected = shape[:split], shape[split:], expected[1:]
            if self._leading not in (None, leading):
                raise refuse(f", where ... is {self._leading} in an earlier argument")
            self._leading = leading
            self.values[LEADING] = symbolic.evaluate(symbolic.product(leading), {})
        if len(given) != len(expected):
            raise refuse()
        for size, length in zip(expected, given):
            if isinstance(size, int):
                if size != length:
                    raise refuse()
            elif self.values.setdefault(str(size), length) != length:
                raise refuse(f", where {size} is already {self.values[str(size)]}")

    def resolve(self, shape: Shape) -> tuple[int, ...]:
        """`shape` with its names replaced, and the flattened leading axes restored."""
        parts = (
            self._leading or () if str(size) == LEADING else (symbolic.evaluate(size, self.values),) for size in shape
        )
        return tuple(length for part in parts for length in part)
