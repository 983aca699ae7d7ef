"""Has the back end schedule each loop nest, with sizes that let the code serve other lengths too."""

from __future__ import annotations

from eltc.base import symbolic
from eltc.base.symbolic import Shape, Size
from eltc.lowering.backend import Backend
from eltc.lowering.forms.dispatches import Code, Dispatch, Fused, Scheduled
from eltc.lowering.forms.loops import size_symbols
from eltc.lowering.forms.nests import Group, LoopNest, Move, Nests, Span
from eltc.lowering.forms.request import Request
from eltc.lowering.forms.steps import Stage
from eltc.lowering.plan.axes import static_axes
from eltc.lowering.plan.generalize import Symbols, generalize
from eltc.lowering.plan.in_place import may_overwrite
from eltc.lowering.plan.pieces import in_pieces
from eltc.lowering.plan.slabs import find_slabs
from eltc.runtime.descriptor import OFFSET_ALIGNMENT, Buffer


def schedule(request: Request, nests: Nests, backend: Backend) -> Scheduled:
    values: dict[str, Size] = {}
    dispatches: list[Dispatch | Fused] = []
    in_place = frozenset[tuple[int, int]]()
    for number, group in enumerate(nests.groups):
        # An export's sizes are symbols already, where its signatures ask for that.
        symbols = (
            None if request.is_export else Symbols(f"size{number}_" if number else "size", backend.max_size_symbols)
        )
        own: list[Dispatch | Fused] = []
        if group.blocking is None:
            extents, stage = _with_symbols(group.nests[0], symbols)
            own += backend.schedule(group.nests[0], extents, stage, is_phase=False)
        else:
            own.append(_fused(group, symbols, backend))
        dispatches += own
        values |= symbols.values if symbols else {}
        if group is nests.groups[-1]:
            in_place = may_overwrite(nests, [phase for dispatch in own for phase in dispatch.phases])
    buffers = sorted({buffer for dispatch in dispatches for buffer in dispatch.buffers}, key=Buffer.rank)
    sizes = list(values) or size_symbols(*(size for dispatch in dispatches for size in dispatch.sizes))
    scheduled = Scheduled(Code(tuple(buffers), tuple(sizes), tuple(dispatches), request.fast), values, in_place, None)
    return _within_the_buffer_limit(scheduled, request, nests, backend)


def _within_the_buffer_limit(scheduled: Scheduled, request: Request, nests: Nests, backend: Backend) -> Scheduled:
    """An export has slabs if it can. A call knows whether it needs any, and can also run in pieces."""
    code, limit = scheduled.code, backend.max_buffer_bytes
    if limit is None and (len(code.dispatches) != 1 or isinstance(code.dispatches[0], Fused)):
        return scheduled
    layouts = {"argument": request.arguments, "result": nests.results, "scratch": nests.scratch}

    def length(buffer: Buffer) -> Size:
        if buffer.role not in layouts:
            return nests.constants[buffer.key].nbytes if buffer.role == "constant" else 0
        layout = layouts[buffer.role][buffer.key]
        return (
            symbolic.product(layout.shape) * layout.dtype.itemsize
            if symbolic.symbols(*layout.shape, *layout.strides)
            else layout.nbytes
        )

    lengths = {buffer: length(buffer) for buffer in code.buffers}
    phases = [phase for dispatch in code.dispatches for phase in dispatch.phases]
    slabs = find_slabs(phases, lengths, embedded_constants=request.is_export)
    scheduled = scheduled._replace(slabs=slabs)
    if limit is None or request.is_export:
        return scheduled
    known = {buffer: symbolic.estimate(n) for buffer, n in lengths.items()}
    steps = [symbolic.evaluate(step, scheduled.likely_values) for step in slabs.steps] if slabs else [0] * len(known)
    if all(n <= limit or 0 < step <= limit // OFFSET_ALIGNMENT for n, step in zip(known.values(), steps)):
        return scheduled
    return in_pieces(scheduled, known, limit, backend.max_size_symbols)


def _with_symbols(nest: LoopNest, symbols: Symbols | None, outermost: Size | None = None) -> tuple[Shape, Stage]:
    if symbols is None:
        return nest.extents, nest.stage
    return generalize(nest.loops, nest.stage, static_axes(nest), symbols, outermost)


def _fused(group: Group, symbols: Symbols | None, backend: Backend) -> Fused:
    assert group.blocking is not None
    blocking, rows = group.blocking, group.blocking.rows
    steps = [span.steps for span in blocking.spans] or [nest.steps_per_row(rows) for nest in group.nests]
    if symbols is not None:
        if rows != 1:
            blocking = blocking._replace(rows=symbols.fresh(rows), block=symbols.fresh(blocking.block))
        # A phase that runs whole has its own extents, and so needs no steps.
        steps = [1 if blocking.runs_whole(i) else symbols.shared(n, 1, "steps") for i, n in enumerate(steps)]
        blocking = blocking._replace(spans=tuple(_named(*each, symbols) for each in zip(blocking.spans, steps)))
    phases: list[Dispatch] = []
    for number, nest in enumerate(group.nests):
        count = blocking.spans[number].rows if blocking.spans else blocking.rows
        outermost = None if blocking.runs_whole(number) else count * steps[number]
        phases += backend.schedule(nest, *_with_symbols(nest, symbols, outermost), is_phase=True)
    return Fused(tuple(phases), tuple(steps), blocking)


def _named(span: Span, steps: Size, symbols: Symbols) -> Span:
    first, count = (symbols.shared(size, role="rows") for size in (span.first, span.rows))
    return Span(first, count, steps, span.need, tuple(Move(rows, symbols.shared(n)) for rows, n in span.moves))
