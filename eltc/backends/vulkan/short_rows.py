"""Groups the nests around an unrolled reduction, so that one thread takes each short row through them all."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.backends.vulkan.grouping import MAX_PHASES, as_group, cut_into_rows, row_loops
from eltc.base import symbolic
from eltc.base.inequalities import exact_quotient
from eltc.lowering.forms.nests import Group, LoopNest
from eltc.runtime.descriptor import Buffer

SHORT_ROW = 8  # a longer one is worth the eight threads of a team
_MAX_CODE = 2000  # primitives for one row
_THREADS_ROW = "a thread's row"  # the outermost counter's name, in a grouped nest


def has_short_rows(nest: LoopNest) -> bool:
    return nest.loops[0].counter == _THREADS_ROW


def group_short_rows(groups: Sequence[Group], max_bindings: int) -> list[Group]:
    """Joins nests that are still alone, each with as many of the next as it can."""
    nests, joined, done = [nest for group in groups for nest in group.nests], list[Group](), 0
    remaining = list(groups)
    while remaining:
        alone = next((i for i, group in enumerate(remaining) if group.blocking), len(remaining))
        longer = (_grouped(nests, done, done + count, max_bindings) for count in range(min(alone, MAX_PHASES), 1, -1))
        group = next(filter(None, longer), None)
        joined.append(group or remaining[0])
        del remaining[: len(group.nests) if group else 1]
        done += len(joined[-1].nests)
    return joined


def _grouped(nests: Sequence[LoopNest], start: int, end: int, max_bindings: int) -> Group | None:
    own, phases, code = nests[start:end], list[LoopNest](), 0
    rows = min((nest.extents[0] for nest in own), key=symbolic.estimate)
    for nest in own:
        length = exact_quotient(symbolic.product(nest.extents), rows)
        if nest.stage.reduction or not isinstance(length, int) or length > SHORT_ROW:
            return None
        phase = nest if length == 1 else cut_into_rows(nest, length)
        if phase is None or row_loops(phase) != 1:
            return None
        first, *along = phase.loops
        phases.append(
            phase._replace(loops=[first._replace(counter=_THREADS_ROW), *(x._replace(fixed=True) for x in along)])
        )
        code += length * nest.program.cost
    if all(len(phase.loops) == 1 for phase in phases) or code > _MAX_CODE or not _keep_to_their_rows(phases):
        return None
    used = [buffer for phase in phases for buffer in phase.stage.buffers if buffer.role != "numbers"]
    if len(set(used)) == len(used):  # they share no memory, so there is nothing to gain
        return None
    return as_group(phases, [*nests[:start], *nests[end:]], (), max_bindings)


def _keep_to_their_rows(phases: Sequence[LoopNest]) -> bool:
    """Whether each buffer that they write is in rows, and is accessed only in the thread's own."""
    lengths: dict[Buffer | None, int] = {
        buffer: symbolic.estimate(symbolic.product(phase.extents[1:]))
        for phase in phases
        for buffer, _ in phase.stage.writes
    }
    for phase in phases:
        for number, (buffer, (offset, (row, *strides), irregular)) in enumerate(phase.stage.accesses):
            if irregular != 0:  # the nest's small strides might then become symbols, which the shader cannot compare
                return False
            if buffer not in lengths:
                continue
            if row != lengths[buffer] or number in phase.stage.tables:
                return False
            last = offset + sum(stride * (extent - 1) for stride, extent in zip(strides, phase.extents[1:]))
            if not all(isinstance(n, int) and 0 <= n < lengths[buffer] for n in (offset, *strides, last)):
                return False
    return True
