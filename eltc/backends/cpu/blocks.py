"""Finds blocks of rows in which each nest needs only the same rows of the nests before it, as in a softmax."""

from __future__ import annotations

import functools
from collections.abc import Container, Mapping, Sequence

from eltc.backends.cpu.costs import BLOCK_ELEMENTS
from eltc.backends.cpu.prefetching import prefetches
from eltc.backends.cpu.stack import fitting_the_stack
from eltc.base import symbolic
from eltc.base.inequalities import common_factor, exact_quotient
from eltc.base.layout import Layout
from eltc.base.symbolic import Size, is_at_most
from eltc.lowering.backend import Costs
from eltc.lowering.forms.nests import Blocking, LoopNest
from eltc.lowering.plan.axes import SMALL_AXIS, vector_axes
from eltc.runtime.descriptor import Buffer

_BLOCK_BYTES = 32 << 10  # of all its arrays, which then stay in a core's first cache
_MAX_BLOCK_ROWS = 256
_MAX_ROW_ELEMENTS = 32768  # beyond this, threads would better share the row
_FEW_PER_ROW = 4


def is_held_whole(nest: LoopNest) -> bool:
    """Whether one tile takes all steps of its outermost loop, which can then not be cut into blocks."""
    return 0 in vector_axes(nest.extents, nest.stage)[0]


def blocking_of(
    nests: Sequence[LoopNest], scratch: Sequence[Layout], own: Container[Buffer], costs: Costs
) -> Blocking | None:
    """The blocks of these nests, none of which `is_held_whole`. `own` is the scratch that no other nest uses."""
    outermost = [nest.extents[0] for nest in nests]
    made = {b: None for nest in nests for b, _ in nest.stage.writes if b is not None and b.role == "scratch"}
    factor = outermost[0] if len(set(outermost)) == 1 else common_factor(outermost)
    is_by_chance = factor not in outermost and is_at_most(factor, SMALL_AXIS)  # another length would lack it
    for rows in (1,) if is_by_chance else (factor, 1):
        per_row = {buffer: exact_quotient(symbolic.product(scratch[buffer.key].shape), rows) for buffer in made}
        # Every address is inside its buffer for the first row and for the last, so it then stays in its own row.
        is_closed = rows == 1 or all(
            per_row[buffer] is not None and nest.row_stride(address, rows) == per_row[buffer]
            for nest in nests
            for buffer, address in nest.stage.accesses
            if buffer in per_row
        )
        if not is_closed:
            continue
        sizes = {buffer: size for buffer, size in per_row.items() if size is not None}
        elements = [nest.steps_per_row(rows) * symbolic.product(nest.extents[1:]) for nest in nests]
        widest = functools.reduce(symbolic.maximum, dict.fromkeys([*elements, *sizes.values()]))
        if symbolic.is_likely_at_most(widest if rows == 1 else symbolic.estimate(widest), _MAX_ROW_ELEMENTS):
            most = _MAX_BLOCK_ROWS * (_FEW_PER_ROW if is_at_most(widest, _FEW_PER_ROW) else 1)
            block = _block_elements(nests, elements, rows, made) // symbolic.maximum(widest, 1)
            block = symbolic.maximum(symbolic.minimum(block, most), 1)
            rooms = _rooms({buffer: size for buffer, size in sizes.items() if buffer in own}, most, costs)
            return Blocking(rows, 1 if rows == 1 else block, fitting_the_stack(rooms, nests))
    return None


def _block_elements(nests: Sequence[LoopNest], per_row: Sequence[Size], rows: Size, made: Container[Buffer]) -> int:
    most = max(map(symbolic.estimate, per_row))
    streamed = {
        buffer
        for nest, elements in zip(nests, per_row)
        for buffer, address in nest.stage.accesses
        if buffer and 2 * symbolic.estimate(elements) >= most and address.strides[0] != 0 != address.strides[-1]
    }
    coming = [  # their next block needs room too
        buffer
        for buffer, prefetch in prefetches([nest.stage for nest in nests], made).items()
        if buffer in streamed and symbolic.estimate(rows) * most * buffer.dtype.itemsize >= prefetch.from_bytes
    ]
    return min(_BLOCK_BYTES // max(sum(buffer.dtype.itemsize for buffer in (*streamed, *coming)), 1), BLOCK_ELEMENTS)


def _rooms(per_row: Mapping[Buffer, Size], rows: int, costs: Costs) -> dict[Buffer, int]:
    """The elements that each buffer would take on the stack. There are few amounts, so other lengths share the code."""
    return {
        buffer: _FEW_PER_ROW * rows if is_at_most(size, _FEW_PER_ROW) else BLOCK_ELEMENTS
        for buffer, size in per_row.items()
        if is_at_most(size, min(costs.row_elements, BLOCK_ELEMENTS))
    }
