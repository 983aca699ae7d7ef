"""Cuts a result that is joined from parts into regions, in each of which every element comes from the same part."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from eltc.base import symbolic
from eltc.base.inequalities import greatest, is_nonnegative, least
from eltc.base.symbolic import Shape, Size
from eltc.graph.geometry import Choice, Index, Join
from eltc.graph.nodes import Node
from eltc.lowering.forms.loops import Address, Loop
from eltc.lowering.plan.axes import SMALL_AXIS
from eltc.lowering.plan.loops import affine, split

MAX_SHARING = 8  # regions in one nest
_MAX_UNROLLED = 8  # steps of a loop whose tests are not linear, as for `y[1::3] = v`
_LONG_PERIOD = 64  # of such a test, as for a diagonal
_MANY_TESTS = 16
_REMEMBERED = 512  # answers, since the steps of a loop ask the same questions

Edge: TypeAlias = tuple[str, Hashable]  # a loop's counter, and a place along it


class Region(NamedTuple):
    loops: tuple[Loop, ...]
    at: Index  # into the result, by the loops' counters


def possible_choices(
    node: Node, index: Index, shapes: Sequence[Shape], extents: Mapping[str, Size]
) -> Sequence[Choice]:
    """Drops the choices and tests of a join that the loop bounds decide. `shapes` are those of its operands."""
    assert node.op is not None and isinstance(node.op.geometry, Join)
    return _possible_choices(node.op.geometry, tuple(node.attrs.items()), index, tuple(shapes), tuple(extents.items()))


@functools.lru_cache(maxsize=_REMEMBERED)
def _possible_choices(
    join: Join,
    attrs: tuple[tuple[str, Hashable], ...],
    index: Index,
    shapes: tuple[Shape, ...],
    loops: tuple[tuple[str, Size], ...],
) -> Sequence[Choice]:
    choices, possible, extents = join.choices(index, shapes, dict(attrs)), list[Choice](), dict(loops)
    for choice in choices:
        if 0 in shapes[choice.operand] or any(is_nonnegative(-test - 1, extents) for test in choice.tests):
            continue
        possible.append(choice._replace(tests=[test for test in choice.tests if not is_nonnegative(test, extents)]))
        if not possible[-1].tests:
            break
    return [*possible[:-1], (possible or choices)[-1]._replace(tests=())]


def regions_of(whole: Region, undecided: Callable[[Region], Sequence[Size]], limit: int) -> list[Region]:
    """`undecided` gives the tests that hold for only some elements of a region. Past `limit`, regions keep those."""
    pending, done = [whole], list[Region]()
    while pending:
        region = pending.pop()
        tests = undecided(region) if len(done) + len(pending) + 1 < limit else ()
        if len(tests) > _MANY_TESTS:  # by halves, so that each later region has few
            tests = [tests[len(tests) // 2], *tests]
        if parts := next(filter(None, (_cut(region, test) for test in tests)), None):
            pending += reversed(parts)
        else:
            done.append(region)
    return done


def in_nests(regions: Sequence[Region], axis: int, length: Size) -> list[list[Region]]:
    """The regions that share each nest, and so their common steps. `axis` is the result's slowest, of this length."""

    def border(region: Region) -> int:
        """The first and the last rows get nests of their own, which a block of rows can take or leave."""
        first, last = _corners(affine(region.at[axis], region.loops), region.loops)
        rows = symbolic.estimate(length)
        return 0 if rows <= 2 * SMALL_AXIS else -1 if last < SMALL_AXIS else int(first >= rows - SMALL_AXIS)

    alike: dict[Hashable, list[Region]] = {}
    for region in regions:
        alike.setdefault((region.loops, border(region)), []).append(region)
    return [
        group[start : start + step]
        for group in alike.values()
        for step in [MAX_SHARING if group[0].loops else len(group)]
        for start in range(0, len(group), step)
    ]


@functools.lru_cache(maxsize=_REMEMBERED)
def edge_of(test: Size, loops: tuple[Loop, ...]) -> Edge | None:
    """Where these loops are cut to decide the test, or None if no cut does."""
    names = [name for name in symbolic.symbols(test) if name.startswith("#")]
    if not {loop.counter for loop in loops}.issuperset(names) or not _cut(Region(loops, ()), test):
        return None
    finer, (rest,) = split(list(loops), [test])
    if affine(rest, finer).irregular != 0 and not _cut_periodic(Region(tuple(finer), ()), rest):
        return None  # as for `(i - 2) % 70`, which still divides once `i` is split
    address = affine(test, loops)
    if len(names) == 1 and address.irregular == 0 and isinstance(stride := address.strides[address.axes[0]], int):
        return names[0], _edge(address.offset, stride)
    return names[0], test


def region_count(edges: Collection[Edge]) -> int:
    """An upper bound on the number of regions between these edges."""
    return math.prod(count + 1 for count in Counter(counter for counter, _ in edges).values())


@functools.lru_cache(maxsize=_REMEMBERED)
def share_of(test: Size, loops: tuple[Loop, ...]) -> float:
    """About which share of the loops' steps the test holds for."""
    if (address := affine(test, loops)).irregular != 0:
        return 0.5
    low, high = _corners(address, loops)
    return min(max((high + 1) / (high - low + 1), 0), 1)


def _corners(address: Address, loops: Sequence[Loop]) -> tuple[int, int]:
    """The least and the greatest value that it is likely to take."""
    reaches = [symbolic.estimate(stride * (loop.extent - 1)) for stride, loop in zip(address.strides, loops)]
    start = symbolic.estimate(address.offset)
    return start + sum(min(reach, 0) for reach in reaches), start + sum(max(reach, 0) for reach in reaches)


def _edge(offset: Size, stride: int) -> Size:
    """The first step at which `offset + stride * step >= 0` has changed its answer."""
    return offset // -stride + 1 if stride < 0 else symbolic.ceildiv(-offset, stride)


@functools.lru_cache(maxsize=_REMEMBERED)
def _cut(region: Region, test: Size) -> Sequence[Region]:
    """Regions that bring the test nearer to being decided, or none."""
    loops, (_, *index) = split(list(region.loops), [test, *region.at])
    if len(loops) > len(region.loops):
        return [Region(tuple(loops), tuple(index))]
    if (address := affine(test, loops)).irregular != 0:
        return _cut_periodic(region, test)
    if not address.axes:
        return []
    loop, stride = loops[axis := address.axes[0]], address.strides[axis]

    def decided(edge: Size) -> list[bool]:
        return [*map(_decides, _in_two(region._replace(at=(test,)), loop, edge))]

    if isinstance(stride, int) and all(decided(edge := _edge(address.offset, stride))):
        return _in_two(region, loop, edge)
    # The answer may change within one row, as after a `ravel`. That row is cut off, to be cut along its own loops.
    inner = address._replace(strides=tuple(0 if i == axis else each for i, each in enumerate(address.strides)))
    likely = symbolic.estimate(stride) or 1
    first, last = sorted(symbolic.estimate(_edge(corner, likely)) for corner in _corners(inner, loops))
    edge = first if first > 0 else last
    return _in_two(region, loop, edge) if last - first == 1 and sorted(decided(edge)) == [False, True] else []


def _cut_periodic(region: Region, test: Size) -> list[Region]:
    """Cuts a region for a test such as `i % 3 == 0`: the first of few steps goes, or the rest after whole periods.

    A loop within one period is cut where its quotient changes.
    """
    loop, *others = [loop for loop in region.loops if loop.counter in symbolic.symbols(test)] or [Loop("", 0)]
    if others or not isinstance(loop.extent, int) or not loop.extent:
        return []
    if loop.extent <= _MAX_UNROLLED:
        return _in_two(region, loop, 1)
    for dividend, period in (atom.args for atom in symbolic.atoms(test) if atom.function == "floordiv"):
        if not isinstance(period, int):
            continue
        shift = dividend - symbolic.symbol(loop.counter, loop.extent)
        if isinstance(shift, int) and 0 < -shift % period < loop.extent <= period:
            return _in_two(region, loop, -shift % period)
        # With periods in between, each length of the rest would have its own code.
        pays = period <= _MAX_UNROLLED or (isinstance(shift, int) and period >= _LONG_PERIOD)
        if pays and loop.extent > period and loop.extent % period:
            return _in_two(region, loop, loop.extent - loop.extent % period)
    return []


def _decides(region: Region) -> bool:
    (test,), extents = region.at, {loop.counter: loop.extent for loop in region.loops}
    return is_nonnegative(test, extents) or is_nonnegative(-test - 1, extents)


def _in_two(region: Region, loop: Loop, edge: Size) -> list[Region]:
    def part(start: Size, extent: Size) -> Region:
        value = start if extent == 1 else start + symbolic.symbol(loop.counter, extent)
        loops = (each._replace(extent=extent) if each == loop else each for each in region.loops)
        index = (symbolic.substitute(size, {loop.counter: value}) for size in region.at)
        return Region(tuple(each for each in loops if each.extent != 1), tuple(index))

    edge = greatest(edge, 0)
    spans = (0, least(edge, loop.extent)), (edge, greatest(loop.extent - edge, 0))
    return [part(start, extent) for start, extent in spans if extent != 0]
