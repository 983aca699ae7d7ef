"""Has the back end schedule each loop nest, with sizes that let the code serve other lengths too."""

from __future__ import annotations

from eltc.base import symbolic
from eltc.base.symbolic import Shape, Size
from eltc.lowering.backend import Backend
from eltc.lowering.forms.dispatches import Code, Dispatch, Fused, Scheduled
from eltc.lowering.forms.loops import size_symbols
from eltc.lowering.forms.nests import Group, LoopNest, Nests
from eltc.lowering.forms.request import Request
from eltc.lowering.forms.steps import Stage
from eltc.lowering.plan.axes import static_axes
from eltc.lowering.plan.fusion import steps_per_row
from eltc.lowering.plan.generalize import Symbols, generalize
from eltc.lowering.plan.in_place import may_overwrite
from eltc.lowering.plan.slabs import find_slabs
from eltc.runtime.descriptor import Buffer


def schedule(request: Request, nests: Nests, backend: Backend) -> Scheduled:
    values: dict[str, int] = {}
    dispatches: list[Dispatch | Fused] = []
    slabs, in_place = None, frozenset[tuple[int, int]]()
    for group in nests.groups:
        # An export's sizes are symbols already, where its signatures ask for that.
        symbols = None if request.is_export else Symbols(values, backend.max_size_symbols)
        own: list[Dispatch | Fused] = []
        if group.blocking is None:
            extents, stage = _with_symbols(group.nests[0], symbols)
            own += backend.schedule(group.nests[0], extents, stage, is_phase=False)
            if len(nests.groups) == 1:
                slabs = find_slabs(extents, stage, embedded_constants=request.is_export)
        else:
            own.append(_fused(group, symbols, backend))
        dispatches += own
        if group is nests.groups[-1]:
            in_place = may_overwrite(nests, [phase for dispatch in own for phase in dispatch.phases])
    buffers = sorted({buffer for dispatch in dispatches for buffer in dispatch.buffers}, key=Buffer.rank)
    sizes = list(values) or size_symbols(*(size for dispatch in dispatches for size in dispatch.sizes))
    return Scheduled(Code(tuple(buffers), tuple(sizes), tuple(dispatches), request.fast), values, in_place, slabs)


def _with_symbols(nest: LoopNest, symbols: Symbols | None, outermost: Size | None = None) -> tuple[Shape, Stage]:
    if symbols is None:
        return nest.extents, nest.stage
    return generalize(nest.loops, nest.stage, static_axes(nest), symbols, outermost)


def _fused(group: Group, symbols: Symbols | None, backend: Backend) -> Fused:
    def named(size: Size) -> Size:
        return size if symbols is None or size == 1 else symbols.fresh(symbolic.estimate(size))

    assert group.blocking is not None
    rows, block, _ = group.blocking
    blocking = group.blocking._replace(rows=named(rows))
    if symbols is not None and rows != 1:
        blocking = blocking._replace(block=symbols.fresh(symbolic.estimate(block)))
    steps = [named(steps_per_row(nest, rows)) for nest in group.nests]
    phases: list[Dispatch] = []
    for nest, step in zip(group.nests, steps):
        phases += backend.schedule(nest, *_with_symbols(nest, symbols, blocking.rows * step), is_phase=True)
    return Fused(tuple(phases), tuple(steps), blocking)
