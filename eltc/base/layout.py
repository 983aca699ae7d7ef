"""Where an array's elements are in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeAlias

from eltc.base import symbolic
from eltc.base.dtypes import DType
from eltc.base.symbolic import Shape, Size

Order: TypeAlias = tuple[int, ...]  # axes, from the slowest in memory to the fastest


class Layout(NamedTuple):
    """An array in a buffer. Strides and the offset count elements. In an export, they may be symbolic."""

    dtype: DType
    shape: Shape
    strides: Shape
    offset: Size = 0  # of element [0, 0, ...], which is past the start where a stride is negative

    @classmethod
    def dense(cls, dtype: DType, shape: Shape, order: Iterable[int] | None = None) -> Layout:
        """An array without gaps, in C order unless `order` is given."""
        return cls(dtype, shape, symbolic.dense_strides(tuple(1 if n == 0 else n for n in shape), order))

    @property
    def order(self) -> Order:
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -symbolic.magnitude(self.strides[axis])))

    def address(self, index: Iterable[Size]) -> Size:
        return self.offset + sum(i * stride for i, stride in zip(index, self.strides))

    def with_sizes(self, value_of: Callable[[Size], Size]) -> Layout:
        shape, strides = (tuple(map(value_of, sizes)) for sizes in (self.shape, self.strides))
        return Layout(self.dtype, shape, strides, value_of(self.offset))

    # The rest needs sizes that are plain ints.

    @property
    def lengths(self) -> tuple[int, ...]:
        return tuple(symbolic.evaluate(size, {}) for size in self.shape)

    @property
    def byte_strides(self) -> tuple[int, ...]:
        return tuple(symbolic.evaluate(stride, {}) * self.dtype.itemsize for stride in self.strides)

    @property
    def byte_offset(self) -> int:
        return symbolic.evaluate(self.offset, {}) * self.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The length of the buffer: from the lowest element's first byte to the highest one's last."""
        reach = sum(abs(stride) * (n - 1) for n, stride in zip(self.lengths, self.byte_strides))
        return 0 if 0 in self.shape else reach + self.dtype.itemsize

    def __str__(self) -> str:
        offset = f", offset {self.offset}" if self.offset != 0 else ""
        return f"{self.dtype}{list(self.shape)}, strides {list(self.strides)}{offset}"
