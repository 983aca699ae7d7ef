"""Finds the range of lengths that a call's code also serves, so that the launcher can prepare those calls itself.

The lengths that have varied become symbols with a range, and the kernel is lowered again. That is kept only if it gives
the code that this call has anyway. So a range costs no compile, and ends about where other code would be chosen.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from eltc.api.prepared import Prepared
from eltc.api.specialize import Specialization
from eltc.base import symbolic
from eltc.base.errors import Error, warn
from eltc.base.layout import Layout
from eltc.base.symbolic import Shape, Size
from eltc.lowering.plan.axes import SMALL_AXIS
from eltc.runtime.family import Bound, Family

# An array's position among the arguments and then the results, one of its axes, and "length" or "stride".
_Place: TypeAlias = tuple[int, int, str]

_EIGHTH = -1  # in place of a number of octaves: only to the end of the value's eighth of its octave
_OCTAVES_UP, _OCTAVES_DOWN = (3, 6, 12), 3  # the steps by which a range is widened, for all its symbols together
_ALL_THE_WAY = 64
# Each try at widening is a lowering. A search may lower so many steps for each search until now, so a long kernel
# starts with narrow ranges, and gets wide ones only if new lengths keep coming.
_STEPS_PER_SEARCH = 60
# Where ranges do not help, most new lengths must not pay for a search.
_FREE_SEARCHES, _THEN_ONE_IN = 32, 8


class _Reach(NamedTuple):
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
        high = low + eighth - 1 if self.up == _EIGHTH else top << self.up
        if self.down != _EIGHTH:
            low = max((top >> 1 + self.down) + 1, min(self.floor, (top >> 1) + 1))
        likely = {"up": value << max(self.up, 0), "down": low}.get(self.probes, value)
        return Bound(symbolic.ranged(name, low, high, likely), low, high)

    def ends(self, symbols: Mapping[str, int]) -> Hashable:
        return tuple(self.bound(name, value)[1:] for name, value in symbols.items())


class History:
    """What has varied among the calls of one graph."""

    def __init__(self) -> None:
        self._first: dict[_Place, Size] = {}
        self._varied: frozenset[_Place] = frozenset()
        self._searches = 0

    def family_of(self, exact: Specialization) -> tuple[Prepared, Family] | None:
        """Notes a call with new lengths or strides. Gives its family, and a prepared call to model that on."""
        self._varied |= {place for place, value in _measures(exact) if self._first.setdefault(place, value) != value}
        self._searches += bool(self._varied)
        if not self._varied or (self._searches > _FREE_SEARCHES and self._searches % _THEN_ONE_IN):
            return None
        try:
            found = _widest(exact, self._varied, self._searches * _STEPS_PER_SEARCH // _steps(exact))
            return found and (found.specialization.prepare(), found.family)
        except Exception as error:  # the call itself has its code, and must not fail for this
            warn(
                f"{exact.call.name}: each new length will take longer, because of a bug in eltc: {error!r}",
                RuntimeWarning,
            )
            return None


def _measures(exact: Specialization) -> Iterator[tuple[_Place, Size]]:
    for position, layout in enumerate((*exact.request.arguments, *exact.request.results)):
        if isinstance(layout, Layout):
            for axis, (length, stride) in enumerate(zip(layout.shape, layout.strides)):
                yield from (((position, axis, "length"), length), ((position, axis, "stride"), stride))


def _steps(exact: Specialization) -> int:
    """A measure of the time that it takes to lower."""
    phases = [phase for dispatch in exact.function.scheduled.code.dispatches for phase in dispatch.phases]
    return sum(len(phase.stage.steps) + len(phase.stage.writes) for phase in phases)


class _Found(NamedTuple):
    specialization: Specialization
    family: Family
    reach: _Reach
    symbols: Mapping[str, int]


def _widest(exact: Specialization, varied: frozenset[_Place], tries: int) -> _Found | None:
    """Starts from one octave, or a part of one, and widens that upward and then downward."""
    has_short = any(place in varied and 2 <= symbolic.estimate(n) <= SMALL_AXIS for place, n in _measures(exact))
    shortest = (2, SMALL_AXIS + 1)[: 1 + has_short]  # a short inner axis is compiled in
    starts = (_Reach(length, octaves, octaves) for octaves in (0, _EIGHTH) for length in shortest)
    found = next(filter(None, (_within(exact, varied, reach) for reach in starts)), None)
    if found is None:
        return None

    def widened(start: _Found, steps: Sequence[_Reach]) -> _Found:
        """The last step mostly holds, so it is tried first. The others are taken in turn, while they hold."""
        nonlocal tries
        by_ends = {step.ends(start.symbols): step for step in steps}
        by_ends.pop(start.reach.ends(start.symbols), None)
        distinct = [*by_ends.values()]
        for step in [*distinct[-1:], *distinct[:-1]][: max(tries, 0)]:
            tries -= 1
            wider = _within(exact, varied, step)
            start = wider or start
            if (wider is not None) if step is distinct[-1] else (wider is None):
                break
        return start

    count, reach = len(found.symbols), found.reach
    ups = sorted({0, *(octaves // count for octaves in _OCTAVES_UP)})
    found = widened(found, [reach._replace(up=up, probes="up") for up in ups if up > reach.up])
    downs = [
        (0, 2),
        (max(_OCTAVES_DOWN // count, 1), SMALL_AXIS + 1),
        (_ALL_THE_WAY, SMALL_AXIS + 1),
        (_ALL_THE_WAY, 2),
    ]
    reach = found.reach._replace(probes="down")
    return widened(found, [reach._replace(down=down, floor=floor) for down, floor in downs if down > reach.down])


def _within(exact: Specialization, varied: frozenset[_Place], reach: _Reach) -> _Found | None:
    """The family with this reach, if it has the exact call's code and sizes."""
    request, symbols = exact.request, _Symbols(varied, reach)
    arguments = [symbols.layout(i, layout, symbols.shape(i, layout)) for i, layout in enumerate(request.arguments)]
    if not symbols.values:
        return None
    try:
        shapes, _ = request.graph.shapes([layout.shape for layout in arguments])
        results = [
            symbols.layout(i, given, shapes[node]) if isinstance(given, Layout) else given
            for i, (node, given) in enumerate(zip(request.graph.results, request.results), len(arguments))
        ]
        general = exact.with_layouts(arguments, results, symbols.values)
    except Error:  # as for an op that needs a length as a number
        return None
    _, nests, scheduled, launch = general.function
    bounds = [*symbols.bounds, *(Bound(zero, 0, 0) for zero, _ in nests.conditions)]
    bounds += [Bound(length, 1) for layout in launch.results for length in layout.shape]
    if _summary(general) != _summary(exact) or not all(
        low <= symbolic.evaluate(size, symbols.values) <= high for size, low, high in bounds
    ):
        return None
    family = Family(dict(zip(exact.call.positions, arguments)), launch.results, scheduled.values, bounds)
    return _Found(general, family, reach, symbols.values)


def _summary(each: Specialization) -> Hashable:
    """All that decides how fast a call runs, and how its results are laid out."""
    plan = each.plan
    return each.lowered.key, tuple(plan.sizes), tuple(plan.results), plan.descriptor.overwrites, tuple(each.watched)


class _Symbols:
    """Writes layouts with symbols for what has varied. Equal numbers share one, so that their axes broadcast."""

    def __init__(self, varied: frozenset[_Place], reach: _Reach):
        self._varied, self._reach = varied, reach
        self._by_value: dict[int, Size] = {}
        self.values: dict[str, int] = {}
        self.bounds: list[Bound] = []

    def _size(self, place: _Place, value: int) -> Size:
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
        """Its axes keep their order in memory, and where they have no gap between them, they never get one."""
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
