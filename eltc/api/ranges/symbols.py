"""Writes a call's layouts with ranged symbols in place of the lengths and strides that have varied."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping
from typing import Literal, NamedTuple, TypeAlias

from eltc.base import symbolic
from eltc.base.layout import Layout
from eltc.base.symbolic import Shape, Size
from eltc.lowering.forms.request import Request
from eltc.runtime.family import Bound

# An array's position among the arguments and then the results, and one of its axes.
Place: TypeAlias = tuple[int, int, Literal["length", "stride"]]
EIGHTH = -1  # in place of a number of octaves: only to the end of the value's eighth of its octave


def measures(request: Request) -> Iterator[tuple[Place, int]]:
    """The lengths and strides of a call's arguments and of its `out=`."""
    for position, layout in enumerate((*request.arguments, *request.results)):
        if isinstance(layout, Layout):
            for axis, (length, stride) in enumerate(zip(layout.lengths, layout.strides)):
                yield (position, axis, "length"), length
                yield (position, axis, "stride"), symbolic.estimate(stride)


class Reach(NamedTuple):
    """How far the range of each symbol goes, in octaves beyond that of its present value."""

    shortest: int  # a length below this stays a number
    up: int
    down: int
    floor: int = 2  # further octaves stop here; never at 1, since an axis of length 1 broadcasts
    probes: str = ""  # "up" or "down": the end of the range whose costs the lowering is to go by

    def bound(self, name: str, value: int) -> Bound:
        """A new symbol, and its range. An octave ends on a power of two, as the limits of schedules do."""
        top = 1 << (value - 1).bit_length()
        eighth = max(top >> 4, 1)
        low = (value - 1) // eighth * eighth + 1
        high = low + eighth - 1 if self.up == EIGHTH else top << self.up
        if self.down != EIGHTH:
            low = max((top >> 1 + self.down) + 1, min(self.floor, (top >> 1) + 1))
        likely = {"up": value << max(self.up, 0), "down": low}.get(self.probes, value)
        return Bound(symbolic.ranged(name, low, high, likely), low, high)

    def ends(self, symbols: Mapping[str, int]) -> Hashable:
        return tuple(self.bound(name, value)[1:] for name, value in symbols.items())


class Symbols:
    """Writes layouts with symbols for what has varied. Equal numbers share one, so that their axes broadcast."""

    def __init__(self, varied: frozenset[Place], reach: Reach):
        self._varied, self._reach = varied, reach
        self._by_value: dict[int, Size] = {}
        self.values: dict[str, int] = {}
        self.bounds: list[Bound] = []

    def _size(self, place: Place, value: int) -> Size:
        if place not in self._varied or value < self._reach.shortest:
            return value
        if value not in self._by_value:
            self.values[name := f"varied{len(self.values)}"] = value
            self.bounds.append(bound := self._reach.bound(name, value))
            self._by_value[value] = bound.size
        return self._by_value[value]

    def shape(self, position: int, layout: Layout) -> Shape:
        return tuple(self._size((position, axis, "length"), n) for axis, n in enumerate(layout.lengths))

    def layout(self, position: int, layout: Layout, shape: Shape) -> Layout:
        """An argument's layout for a shape of symbols.

        Its axes keep their order in memory, and where they have no gap between them, they never get one.
        """
        strides, numbers = list(layout.strides), [symbolic.estimate(stride) for stride in layout.strides]
        span: tuple[int, Size] = (1, 1)  # of the faster axes, as a number and in symbols
        reached: Size = 1  # their last element, plus one
        offset: Size = 0
        for axis in reversed(layout.order):
            length, stride = layout.lengths[axis], abs(numbers[axis])
            if length == 1 or stride == 0:
                continue
            step = span[1] if stride == span[0] else self._size((position, axis, "stride"), stride)
            if not isinstance(gap := step - reached, int):
                self.bounds.append(Bound(gap, 0))
            span, reached = (stride * length, step * shape[axis]), reached + step * (shape[axis] - 1)
            strides[axis] = step if numbers[axis] > 0 else -step
            offset += step * (shape[axis] - 1) * (numbers[axis] < 0)
        return Layout(layout.dtype, shape, tuple(strides), offset)
