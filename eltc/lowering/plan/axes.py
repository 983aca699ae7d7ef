"""What any schedule needs to know of a nest's loops: which are short, and which cross an operand's order."""

from __future__ import annotations

import math
from collections.abc import Sequence

from eltc.base import symbolic
from eltc.base.symbolic import Shape, Size
from eltc.lowering.forms.loops import Address, counter
from eltc.lowering.forms.nests import LoopNest
from eltc.lowering.forms.steps import Stage

SMALL_AXIS = 32  # an inner axis up to this long is compiled in, and held whole in a vector
_SMALL_GATHERED_AXIS = 4  # a gather takes time to compile for each of its lanes
_MAX_FOLDED = 64  # elements of all the small axes of one tile


def _is_small(extent: Size, is_gathered: bool) -> bool:
    return isinstance(extent, int) and extent <= (_SMALL_GATHERED_AXIS if is_gathered else SMALL_AXIS)


def small_axes(extents: Shape, addresses: Sequence[Address]) -> tuple[list[int], int]:
    """The short axes that are fastest in the result or in a streamed operand, and the axis after them."""
    small: list[int] = []
    gathered = symbolic.symbols(*(address.irregular for address in addresses))

    def take(axes: Sequence[int]) -> bool:
        joined = [*small, *(axis for axis in axes if axis not in small)]
        fits = all(_is_small(extents[axis], str(counter(axis)) in gathered) for axis in joined)
        if fits := fits and math.prod(symbolic.estimate(extents[axis]) for axis in joined) <= _MAX_FOLDED:
            small[:] = joined
        return fits

    column = len(extents) - 1
    while column > 0 and take([column]):
        column -= 1
    for address in addresses:
        if column in (axes := address.axes):
            take(axes[axes.index(column) + 1 :])
    return small, column


def parallel_part(extents: Shape, stage: Stage) -> tuple[Shape, list[Address]]:
    """The loops that are not reduced, and the addresses of buffers in those."""
    rank = len(extents) - (stage.reduction is not None)
    accesses = (access for access in (*stage.writes, *stage.reads) if access.buffer is not None)
    return extents[:rank], [address._replace(strides=address.strides[:rank]) for _, address in accesses]


def vector_axes(extents: Shape, stage: Stage) -> tuple[list[int], int]:
    """The short loops and the loop that vectors run along, which is a reduced loop only where that is a row."""
    if stage.reduction is not None and stage.reduction.lanes:
        return [], len(extents) - 1
    return small_axes(*parallel_part(extents, stage))


def crossing_axis(addresses: Sequence[Address], small: Sequence[int], column: int) -> int | None:
    """The fastest axis of a transposed operand: one that strides along the column."""
    for address in addresses:
        axes = [axis for axis in address.axes if axis not in small]
        if column in axes[:-1]:
            return axes[-1]
    return None


def is_regular(stage: Stage, extents: Shape) -> bool:
    """Whether every access walks a gapless array."""
    return all(a.buffer is not None and a.address.is_dense(extents) for a in stage.accesses)


def power_of_two_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def static_axes(nest: LoopNest) -> frozenset[int]:
    """The loops whose extents are compiled in."""
    small, _ = vector_axes(nest.extents, nest.stage)
    return frozenset([*small, *(axis for axis, loop in enumerate(nest.loops) if loop.fixed)])


def invariant_reads(stage: Stage, extents: Shape) -> list[int]:
    """The reads that give the same elements all along the loop that vectors run on, and any reduced loop inside it."""
    inner = {vector_axes(extents, stage)[1], *[len(extents) - 1] * (stage.reduction is not None)}
    return [i for i, (_, address) in enumerate(stage.reads) if not any(map(address.moves_along, inner))]
