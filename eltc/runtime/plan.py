"""The launch plan: a launch descriptor with the sizes of one call filled in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from eltc.base import symbolic
from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.base.symbolic import Size
from eltc.runtime.descriptor import OPAQUE_ONE, LaunchDescriptor

Slab: TypeAlias = tuple[list[tuple[int, int]], Sequence[int]]  # each buffer's offset and length, and the sizes


class LaunchPlan(NamedTuple):
    entry: str  # the function's name in its module
    name: str  # and in messages
    descriptor: LaunchDescriptor
    values: Mapping[str, int]  # of the descriptor's sizes
    results: Sequence[Layout]
    embedded: Sequence[Array] = ()  # the data of the descriptor's embedded constants

    @classmethod
    def of(cls, entry: str, name: str, descriptor: LaunchDescriptor, values: Mapping[str, int]) -> LaunchPlan:
        plan = cls(entry, name, descriptor, {**values, OPAQUE_ONE: 1}, ())
        return plan._replace(results=[layout.with_sizes(plan.value_of) for layout in descriptor.results])

    def value_of(self, size: Size) -> int:
        return symbolic.evaluate(size, self.values)

    @property
    def sizes(self) -> list[int]:
        return [self.values[name] for name in self.descriptor.sizes]

    @property
    def written(self) -> list[int]:
        """The results that the code takes a buffer for."""
        return self.descriptor.keys("result")

    @property
    def scratch(self) -> list[int]:
        return [*map(self.value_of, self.descriptor.scratch)]

    @property
    def work(self) -> int:
        return self.value_of(self.descriptor.work)

    @property
    def is_empty(self) -> bool:
        return not any(result.nbytes for result in self.results)

    def slab(self, first: int, count: int, lengths: Sequence[int]) -> Slab:
        """The ranges and sizes for `count` steps of the outermost loop from `first` on, in buffers of these lengths."""
        slabs = self.descriptor.slabs
        assert slabs is not None
        steps = map(self.value_of, slabs.steps)
        ranges = [(first * step, count * step if step else n) for n, step in zip(lengths, steps)]
        return ranges, [count if name == slabs.size else self.values[name] for name in self.descriptor.sizes]
