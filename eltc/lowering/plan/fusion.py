"""Groups neighbouring nests that can take a block of rows at a time, so that it is read from memory once."""

from __future__ import annotations

import functools
from collections.abc import Sequence

from eltc.base import symbolic
from eltc.base.inequalities import common_factor, exact_quotient
from eltc.base.layout import Layout
from eltc.base.symbolic import Size
from eltc.lowering.forms.loops import Address, counter
from eltc.lowering.forms.nests import Blocking, Group, LoopNest
from eltc.lowering.plan.axes import vector_axes
from eltc.runtime.descriptor import Buffer

BLOCK_ELEMENTS = 8192  # at most
_BLOCK_BYTES = 32 << 10  # of all its arrays, which then stay in a core's first cache
_MAX_BLOCK_ROWS = 256
_MAX_ROW_ELEMENTS = 32768  # beyond this, threads would better share the row
_MAX_PHASES = 16
_MAX_STACK_BYTES = 80 << 10  # IREE's workers have 128 KB
_FEW_PER_ROW = 4


def fuse(nests: Sequence[LoopNest], scratch: Sequence[Layout], max_bindings: int) -> list[Group]:
    """From the last nest backwards, each group takes as many as it can."""
    groups: list[Group] = []
    end = len(nests)
    while end:
        group = Group(nests[end - 1 : end])
        for start in reversed(range(max(end - _MAX_PHASES, 0), end - 1)):
            outside = {buffer for nest in (*nests[:start], *nests[end:]) for buffer in nest.stage.buffers}
            blocking = _blocking(nests[start:end], scratch, outside)
            bound = {buffer for nest in nests[start:end] for buffer in nest.stage.buffers}
            if blocking is not None and len(bound) - len(blocking.local) <= max_bindings:
                group = Group(nests[start:end], blocking)
        groups.insert(0, group)
        end -= len(group.nests)
    return groups


def steps_per_row(nest: LoopNest, rows: Size) -> Size:
    """Of its outermost loop."""
    steps = exact_quotient(nest.extents[0], rows)
    assert steps is not None
    return steps


def row_stride(nest: LoopNest, address: Address, rows: Size) -> Size | None:
    """How far each row moves the address, if all move it equally far."""
    is_even = str(counter(0)) not in symbolic.symbols(address.irregular)
    return address.strides[0] * steps_per_row(nest, rows) if is_even else None


def _blocking(nests: Sequence[LoopNest], scratch: Sequence[Layout], outside: set[Buffer]) -> Blocking | None:
    if any(0 in vector_axes(nest.extents, nest.stage)[0] for nest in nests):  # a tile holds that loop whole
        return None
    outermost = [nest.extents[0] for nest in nests]
    made = {b: None for nest in nests for b, _ in nest.stage.writes if b is not None and b.role == "scratch"}
    for rows in (outermost[0] if len(set(outermost)) == 1 else common_factor(outermost), 1):
        per_row = {buffer: exact_quotient(symbolic.product(scratch[buffer.key].shape), rows) for buffer in made}
        # Every address is inside its buffer for the first row and for the last, so it then stays in its own row.
        is_closed = rows == 1 or all(
            per_row[buffer] is not None and row_stride(nest, address, rows) == per_row[buffer]
            for nest in nests
            for buffer, address in nest.stage.accesses
            if buffer in per_row
        )
        sizes = {buffer: size for buffer, size in per_row.items() if size is not None}
        elements = [steps_per_row(nest, rows) * symbolic.product(nest.extents[1:]) for nest in nests]
        widest = functools.reduce(symbolic.maximum, dict.fromkeys([*elements, *sizes.values()]))
        if is_closed and symbolic.estimate(widest) <= _MAX_ROW_ELEMENTS and (rows != 1 or isinstance(widest, int)):
            block = _block_elements(nests, elements) // symbolic.maximum(widest, 1)
            block = symbolic.maximum(symbolic.minimum(block, _MAX_BLOCK_ROWS), 1)
            own = {buffer: size for buffer, size in sizes.items() if buffer not in outside}
            return Blocking(rows, 1 if rows == 1 else block, _on_the_stack(own))
    return None


def _block_elements(nests: Sequence[LoopNest], per_row: Sequence[Size]) -> int:
    most = max(map(symbolic.estimate, per_row))
    streamed = {
        buffer
        for nest, elements in zip(nests, per_row)
        for buffer, address in nest.stage.accesses
        if buffer and 2 * symbolic.estimate(elements) >= most and address.strides[0] != 0 != address.strides[-1]
    }
    return min(_BLOCK_BYTES // max(sum(buffer.dtype.itemsize for buffer in streamed), 1), BLOCK_ELEMENTS)


def _on_the_stack(per_row: dict[Buffer, Size]) -> tuple[tuple[Buffer, int], ...]:
    """There are only two amounts of room, so that other row lengths get the same code."""
    local, used = [], 0
    for buffer, size in per_row.items():
        if isinstance(size, int) and size <= BLOCK_ELEMENTS:
            room = _FEW_PER_ROW * _MAX_BLOCK_ROWS if size <= _FEW_PER_ROW else BLOCK_ELEMENTS
            if used + room * buffer.dtype.itemsize <= _MAX_STACK_BYTES:
                used += room * buffer.dtype.itemsize
                local.append((buffer, room))
    return tuple(local)
