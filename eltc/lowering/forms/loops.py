"""Loops, and the addresses that their counters move."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import NamedTuple

from eltc.base import symbolic
from eltc.base.symbolic import Shape, Size

_TAKEN = "#taken"
_MAX_CALL_TEXT = 400


class Loop(NamedTuple):
    counter: str
    extent: Size
    fixed: bool = False  # the extent is a block size, not an array's length


class Address(NamedTuple):
    """offset + Σ counter · stride + irregular, in elements."""

    offset: Size
    strides: Shape
    irregular: Size = 0  # what is not affine in the counters, which are named by `counter()`

    @property
    def axes(self) -> list[int]:
        """The loops that move this address, by falling stride."""
        moving = [axis for axis, stride in enumerate(self.strides) if stride != 0]
        return sorted(moving, key=lambda axis: -symbolic.magnitude(self.strides[axis]))

    def is_irregular_along(self, *axes: int) -> bool:
        """Whether these loops move it by other than its strides. An index that is a value may change along any."""
        names = symbolic.symbols(self.irregular)
        return any(name.startswith(_TAKEN) for name in names) or any(str(counter(axis)) in names for axis in axes)

    def moves_along(self, axis: int) -> bool:
        return self.strides[axis] != 0 or self.is_irregular_along(axis)

    @property
    def is_uniform(self) -> bool:
        return self.irregular == 0 and all(stride == 0 for stride in self.strides)

    def is_dense(self, extents: Shape) -> bool:
        """Whether this walks a gapless array, in any order of its axes."""
        axes = self.axes
        dense = symbolic.dense_strides(extents, axes)
        return self.irregular == 0 and all(self.strides[axis] == dense[axis] for axis in axes)

    def expression(self) -> Size:
        return self.offset + self.irregular + sum(counter(k) * step for k, step in enumerate(self.strides))


def counter(axis: int, extent: Size | None = None) -> symbolic.Expr:
    """The symbol for a loop's counter. Its name cannot be a dimension's."""
    return symbolic.symbol(f"#{axis}", extent)


@functools.lru_cache(maxsize=256)
def counters_of(shape: Shape) -> tuple[Size, ...]:
    """The index of an element of this shape, with a counter for each axis."""
    return tuple(0 if size == 1 else counter(axis, size) for axis, size in enumerate(shape))


def loops_over(shape: Shape, order: Iterable[int]) -> tuple[Loop, ...]:
    """The loops of `counters_of`, with the axes nested in this order."""
    return tuple(Loop(str(counter(axis)), shape[axis]) for axis in order if shape[axis] != 1)


def taken(number: int, length: Size | None = None) -> symbolic.Expr:
    """In the address of a `Gather` step, the symbol for the value of one of its inputs."""
    return symbolic.symbol(f"{_TAKEN}{number}", length)


def is_intricate(place: Size) -> bool:
    """Whether an index or an address has nested so many divisions that each further one would double its length."""
    return any(len(atom.text) > _MAX_CALL_TEXT for atoms, _ in symbolic.terms(place) for atom in atoms)


def size_symbols(*sizes: Size) -> list[str]:
    """The symbols in `sizes` that are not counters."""
    return [name for name in symbolic.symbols(*sizes) if not name.startswith("#")]
