"""Has the back end schedule each loop nest, with sizes that let the code serve other lengths too."""

from __future__ import annotations

from eltc.lowering.backend import Backend
from eltc.lowering.forms.dispatches import Code, Dispatch, Scheduled
from eltc.lowering.forms.loops import size_symbols
from eltc.lowering.forms.nests import Nests
from eltc.lowering.forms.request import Request
from eltc.lowering.forms.steps import Stage
from eltc.lowering.plan.axes import static_axes
from eltc.lowering.plan.generalize import generalize
from eltc.lowering.plan.slabs import find_slabs
from eltc.runtime.descriptor import Buffer


def schedule(request: Request, nests: Nests, backend: Backend) -> Scheduled:
    values: dict[str, int] = {}
    dispatches: list[Dispatch] = []
    slabs, in_place = None, frozenset[tuple[int, int]]()
    is_written_last = all(b.role != "result" for nest in nests.nests[:-1] for b in nest.stage.buffers)
    for nest in nests.nests:
        extents, stage = nest.extents, nest.stage
        if not request.is_export:  # whose sizes are symbols already, where its signatures ask for that
            extents, stage = generalize(nest.loops, stage, static_axes(nest), values, backend.max_size_symbols)
        own = backend.schedule(nest, extents, stage)
        dispatches += own
        if len(nests.nests) == 1:
            slabs = find_slabs(extents, stage, embedded_constants=request.is_export)
        allowed = all(dispatch.schedule.allows_in_place(len(stage.writes)) for dispatch in own)
        if allowed and is_written_last and nest is nests.nests[-1]:
            in_place = _read_where_written(nest.stage)
    buffers = sorted({buffer for dispatch in dispatches for buffer in dispatch.stage.buffers}, key=Buffer.rank)
    sizes = list(values) or size_symbols(
        *(access.address.expression() for dispatch in dispatches for access in dispatch.stage.accesses),
        *(extent for dispatch in dispatches for extent in dispatch.extents),
    )
    return Scheduled(Code(tuple(buffers), tuple(sizes), tuple(dispatches), request.fast), values, in_place, slabs)


def _read_where_written(stage: Stage) -> frozenset[tuple[int, int]]:
    """Each result and argument where an element is read only in the step that writes the result's in its place."""
    arguments = [(buffer, address) for buffer, address in stage.reads if buffer and buffer.role == "argument"]
    pairs: set[tuple[int, int]] = set()
    for written, place in stage.writes:
        assert written is not None
        elsewhere = {b for b, address in arguments if address != place or b.dtype.itemsize != written.dtype.itemsize}
        pairs.update((written.key, buffer.key) for buffer, _ in arguments if buffer not in elsewhere)
    return frozenset(pairs)
