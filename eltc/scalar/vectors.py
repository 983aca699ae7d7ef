"""Primitives on whole vectors, in which a back end writes its machine instructions.

Unlike all others, each has its own number of lanes. Only one that has the body's may feed an ordinary primitive.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from eltc.base.dtypes import BOOL, DType
from eltc.scalar.values import Value, from_bits

VECTOR_PRIMITIVES = ("shuffle", "reinterpret", "intrinsic", "entries")


def lanes_of(x: Value) -> int | None:
    """None for a value that has the body's lanes, and 0 for a scalar."""
    return x.immediate if x.primitive in VECTOR_PRIMITIVES or x.primitive == "table" else None


def shuffle(lanes: Iterable[int], a: Value, b: Value | None = None) -> Value:
    """These lanes of `a`, which `b` continues."""
    items = tuple(lanes)
    return Value("shuffle", (a,) if b is None else (a, b), a.dtype, len(items), items=items)


def reinterpret(x: Value, dtype: DType, lanes: int) -> Value:
    return Value("reinterpret", (x,), dtype, lanes)


def intrinsic(name: str, dtype: DType, lanes: int, *args: Value) -> Value:
    return Value("intrinsic", args, dtype, lanes, name=name)


def any_at_most(a: Value, b: Value) -> Value:
    """In each of the body's lanes: whether a <= b in any of theirs. They are signed integers."""
    return Value("any_at_most", (a, b), BOOL)


def entries(patterns: Sequence[int], dtype: DType) -> Value:
    """The constant vector with these bits."""
    return Value("entries", (), dtype, len(patterns), items=tuple(from_bits(p, dtype).immediate for p in patterns))


def immediate(number: int, dtype: DType) -> Value:
    """A scalar operand of an intrinsic."""
    return Value("entries", (), dtype, 0, items=(from_bits(number, dtype).immediate,))


def table(name: str, dtype: DType, length: int) -> Value:
    """A vector that the template defines."""
    return Value("table", (), dtype, length, name=name)


def split(x: Value, lanes: int, each: int) -> list[Value]:
    return [shuffle(range(start, start + each), x) for start in range(0, lanes, each)]


def concatenate(parts: Sequence[Value]) -> Value:
    """The parts have their own lanes."""
    if len(parts) == 1:
        return parts[0]
    a, b = concatenate(parts[: len(parts) // 2]), concatenate(parts[len(parts) // 2 :])
    return shuffle(range(a.immediate + b.immediate), a, b)
