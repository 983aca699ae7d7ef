"""Finds the results that may be written exactly over an argument."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from eltc.base.symbolic import Size
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.loops import Address
from eltc.lowering.forms.nests import Group, LoopNest, Nests
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import Buffer


def may_overwrite(nests: Nests, last: Sequence[Dispatch]) -> frozenset[tuple[int, int]]:
    """The keys of a result and of an argument, for each such pair. `last` run the last group's nests."""
    group, pairs = nests.groups[-1], set[tuple[int, int]]()
    if group.blocking is not None and group.blocking.spans:  # a workgroup reads rows that others write
        return frozenset()
    writes = Counter(buffer for nest in nests.nests for buffer, _ in nest.stage.writes)
    for number, nest in enumerate(group.nests):
        own = last if group.blocking is None else [last[number]]
        if not all(dispatch.schedule.allows_in_place(len(nest.stage.writes)) for dispatch in own):
            continue
        arguments = {buffer for buffer in nest.stage.buffers if buffer.role == "argument"}
        for write in nest.stage.writes:
            if write.buffer is not None and write.buffer.role == "result" and writes[write.buffer] == 1:
                pairs.update((write.buffer.key, x.key) for x in arguments if _is_read_first(x, write, group, number))
    return frozenset(pairs)


def _is_read_first(argument: Buffer, write: Access, group: Group, writer: int) -> bool:
    """Whether each element is read only in the step that writes over it, or by earlier nests in the same block."""
    assert write.buffer is not None
    rows = group.blocking.rows if group.blocking else 1
    for number, nest in enumerate(group.nests):
        for address in (address for buffer, address in nest.stage.reads if buffer == argument):
            if number == writer:
                is_safe = address == write.address
            else:
                step = _block_step(nest, address, rows)
                is_same = step is not None and step == _block_step(group.nests[writer], write.address, rows)
                is_safe = number < writer and (rows == 1 or is_same)
            if not is_safe:
                return False
    return argument.dtype.itemsize == write.buffer.dtype.itemsize


def _block_step(nest: LoopNest, address: Address, rows: Size) -> Size | None:
    """The length of a row, if the address walks whole rows, one after the other."""
    is_in_rows = address.offset == 0 and address.is_dense(nest.extents) and address.axes[:1] == [0]
    return nest.row_stride(address, rows) if is_in_rows else None
