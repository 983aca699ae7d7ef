"""Cuts a result that is joined from parts into regions, in each of which every element comes from the same part."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from eltc.base import symbolic
from eltc.base.inequalities import greatest, is_nonnegative, least
from eltc.base.symbolic import Size
from eltc.graph.geometry import Index
from eltc.lowering.forms.loops import Loop
from eltc.lowering.plan.loops import affine, split

_MAX_REGIONS = 32  # each takes time to compile; the last computes all its parts, and selects
_MAX_UNROLLED = 8  # steps of a loop whose tests are not linear, as for `y[1::3] = v`


class Region(NamedTuple):
    loops: tuple[Loop, ...]
    at: Index  # into the result, by the loops' counters


def regions_of(whole: Region, undecided: Callable[[Region], Sequence[Size]]) -> list[Region]:
    """`undecided` gives the tests that hold for only some elements of a region."""
    pending, done = [whole], list[Region]()
    while pending:
        region = pending.pop()
        tests = undecided(region) if len(done) + len(pending) + 1 < _MAX_REGIONS else ()
        if parts := next(filter(None, (_cut(region, test) for test in tests)), None):
            pending += reversed(parts)
        else:
            done.append(region)
    return done


def _cut(region: Region, test: Size) -> list[Region]:
    """Regions that bring the test nearer to being decided, or none."""
    loops, (_, *index) = split(list(region.loops), [test, *region.at])
    if len(loops) > len(region.loops):
        return [Region(tuple(loops), tuple(index))]
    offset, strides, irregular = address = affine(test, loops)
    if irregular != 0:
        moving = [loop for loop in loops if loop.counter in symbolic.symbols(test)]
        is_short = len(moving) == 1 and isinstance(moving[0].extent, int) and moving[0].extent <= _MAX_UNROLLED
        return _in_two(region, moving[0], 1) if is_short else []
    if not address.axes or not isinstance(stride := strides[axis := address.axes[0]], int):
        return []
    edge = offset // -stride + 1 if stride < 0 else symbolic.ceildiv(-offset, stride)
    tested = _in_two(region._replace(at=(test,)), loops[axis], edge)
    return _in_two(region, loops[axis], edge) if all(map(_decides, tested)) else []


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
