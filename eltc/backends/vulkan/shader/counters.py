"""Finds the loop counters of elements from their numbers in the order of the loops."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.backends.vulkan.shader.builder import Builder
from eltc.base.dtypes import I32
from eltc.base.symbolic import Shape, Size
from eltc.scalar.values import Value, const, convert, equal, select


def counters_of(builder: Builder, index: Size, extents: Shape) -> Shape:
    """The loop counters of the element at a flat index."""
    return counters_of_run(builder, index, 1, extents)[0]


def counters_of_run(builder: Builder, run: Size, length: int, extents: Shape) -> list[Shape]:
    """For the `length` elements from number `run * length` on.

    While a loop's extent and the length divide one another, the counters of neighbours differ by known amounts, so that
    their accesses can be joined.
    """
    if len(extents) <= 1:
        return [(run * length + number,)[: len(extents)] for number in range(length)]
    outer, extent = extents[:-1], extents[-1]
    if isinstance(extent, int) and length % extent == 0:
        rows = counters_of_run(builder, run, length // extent, outer)
        return [(*row, number) for row in rows for number in range(extent)]
    if length == 1 or (isinstance(extent, int) and extent % length == 0):
        row, place = builder.divided(run, extent // length)
        shared = counters_of(builder, row, outer)
        return [(*shared, place * length + number) for number in range(length)]
    return _by_carrying(builder, counters_of(builder, run * length, extents), length, extents)


def _by_carrying(builder: Builder, first: Shape, length: int, extents: Shape) -> list[Shape]:
    """A run may cross the end of a row, so each element counts on from the last."""
    found, limits = [first], [*map(builder.value, extents)]
    values: Sequence[Value] = [*map(builder.value, first)]
    for _ in range(1, length):
        carry, following = const(1, I32), list[Value]()
        for value, limit in zip(values[:0:-1], limits[:0:-1]):
            wraps = equal(value + carry, limit)
            following.insert(0, select(wraps, 0, value + carry))
            carry = convert(wraps, I32)
        values = [values[0] + carry, *following]
        found.append(tuple(map(builder.symbol, values)))
    return found
