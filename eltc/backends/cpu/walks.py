"""Tells which rows of its buffers a nest walks. A row is one index of the axis that is slowest in memory."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from eltc.base import symbolic
from eltc.base.inequalities import exact_quotient, is_nonnegative
from eltc.base.layout import Layout
from eltc.base.symbolic import Shape, Size, estimate
from eltc.lowering.forms.loops import Address, counter
from eltc.lowering.forms.nests import OWN_ROW, ROW, LoopNest
from eltc.runtime.descriptor import Buffer

_MAX_REACH = 256  # rows


class Walk(NamedTuple):
    """How an address follows the rows that its nest writes."""

    row: Size  # of its buffer, by `ROW` and `OWN_ROW`
    reach: tuple[int, int]  # the least and the most by which that is ahead of the row that is written
    column: Size  # its offset in that row
    length: Size  # of the buffer's rows


class WalkedNest(NamedTuple):
    nest: LoopNest
    first: Size  # of the rows that it writes
    rows: Size
    steps: Size  # of its outermost loop, for each row
    walks: Sequence[Walk | None]  # for each access; None unless it is in scratch or a result, and stays near


def row_length(layout: Layout) -> Size:
    return layout.strides[_slowest(layout)] if any(size != 1 for size in layout.shape) else 1


def _slowest(layout: Layout) -> int:
    return next(axis for axis in layout.order if layout.shape[axis] != 1)


def walk_rows(nest: LoopNest, layout_of: Callable[[Buffer], Layout]) -> WalkedNest | None:
    """None unless the nest can be run on some of its rows alone."""
    stage, (buffer, address) = nest.stage, nest.stage.writes[0]
    assert buffer is not None
    layout = layout_of(buffer)
    is_uneven = any(str(counter(0)) in symbolic.symbols(each.irregular) for _, each in stage.accesses)
    if is_uneven or (stage.reduction and stage.reduction.left is not None) or all(n == 1 for n in layout.shape):
        return None
    for first, count, steps in _guesses(nest.extents, address, layout):
        walks = [
            _walk(each, row_length(layout_of(b)), first, count, (steps, *nest.extents[1:]))
            if b is not None and b.is_written
            else None
            for b, each in stage.accesses
        ]
        if all(walk is not None and walk.reach == (0, 0) for walk in walks[len(stage.reads) :]):
            return WalkedNest(nest, first, count, steps, walks)
    return None


def _guesses(extents: Shape, write: Address, layout: Layout) -> Iterator[tuple[Size, Size, Size]]:
    """The first row, the rows, and the steps for each, as the likely sizes suggest. `_walk` proves or rejects them."""
    length, rows = row_length(layout), layout.shape[_slowest(layout)]
    if estimate(length) < 1:
        return

    def as_formulas(number: int) -> Sequence[Size]:
        """A number of rows is fixed, or else differs from all rows by a fixed number."""
        return list(dict.fromkeys([number, rows - estimate(rows) + number]))

    steps = exact_quotient(length, write.strides[0])
    for first in filter(is_nonnegative, as_formulas(estimate(write.offset) // estimate(length))):
        yield first, 1, extents[0]
        if steps is not None and estimate(steps) > 0:
            counts = [extents[0]] if steps == 1 else as_formulas(estimate(extents[0]) // estimate(steps))
            yield from ((first, count, steps) for count in counts if count * steps == extents[0])


def _walk(address: Address, length: Size, first: Size, count: Size, in_a_row: Shape) -> Walk | None:
    """`in_a_row` are the extents of the loops for one row."""
    moved = 0 if count == 1 else in_a_row[0] * address.strides[0]
    pace = 1 if count == 1 else {length: 1, 0: 0, -length: -1}.get(moved)
    if address.irregular != 0 or estimate(length) < 1 or pace is None or (pace != 1 and not isinstance(count, int)):
        return None
    reaches = [stride * (extent - 1) for stride, extent in zip(address.strides, in_a_row)]
    low = address.offset + sum(reach for reach in reaches if estimate(reach) < 0)
    high = address.offset + sum(reach for reach in reaches if estimate(reach) >= 0)
    ahead = estimate(low) // estimate(length) - estimate(first)
    start, last = (first + ahead) * length, ahead + (pace - 1) * (estimate(count) - 1)
    is_signed = all(is_nonnegative(reach if estimate(reach) >= 0 else -reach) for reach in reaches)
    is_inside = is_signed and is_nonnegative(low - start) and is_nonnegative(start + length - 1 - high)
    if not is_inside or max(abs(ahead), abs(last)) > _MAX_REACH:
        return None
    return Walk(ROW + ahead + (pace - 1) * OWN_ROW, (last, ahead), address.offset - start, length)
