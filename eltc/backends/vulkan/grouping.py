"""Groups a reduction along rows with the nests around it, so that one dispatch takes each row through them all."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Sequence

from eltc.base import symbolic
from eltc.base.inequalities import exact_quotient
from eltc.base.symbolic import Size
from eltc.lowering.forms.loops import Address, Loop
from eltc.lowering.forms.nests import Blocking, Group, LoopNest
from eltc.ops.summation import LANES, STEPS
from eltc.runtime.descriptor import Buffer

HELD_ELEMENTS = STEPS * STEPS * LANES  # of a row that stays in registers
MAX_HELD_WORDS = 3  # for each element of such a row; a thread has 64 elements
MAX_PHASES = 12
_ALONG_ROW = "along the row"  # the counter's name, in a grouped nest


def is_row_reduction(nest: LoopNest) -> bool:
    return nest.stage.reduction is not None and nest.stage.reduction.lanes > 0


def row_loops(nest: LoopNest) -> int:
    """How many loops count the rows, in a reduction along rows or a nest of a group."""
    return len(nest.loops) - (1 if nest.stage.reduction else sum(loop.counter == _ALONG_ROW for loop in nest.loops))


def held_words(buffer: Buffer) -> int:
    return -(-buffer.dtype.itemsize // 4)


def group_rows(nests: Sequence[LoopNest], max_bindings: int) -> list[Group]:
    """Each reduction takes as many of the later nests as it can, and then of the earlier ones that are still alone."""
    groups: list[Group] = []
    done = 0
    for number, nest in enumerate(nests):
        if number < done or not is_row_reduction(nest):
            continue
        start, end, group = number, number + 1, Group([nest])
        while end < len(nests) and (longer := _grouped(nests, start, end + 1, nest, max_bindings)):
            end, group = end + 1, longer
        while start > done and (longer := _grouped(nests, start - 1, end, nest, max_bindings)):
            start, group = start - 1, longer
        groups += [*(Group([each]) for each in nests[done:start]), group]
        done = end
    return [*groups, *(Group([each]) for each in nests[done:])]


def _grouped(nests: Sequence[LoopNest], start: int, end: int, leader: LoopNest, max_bindings: int) -> Group | None:
    """A thread must read only what it has itself written: a value of its row, or one of its own elements."""
    rows, length = symbolic.product(leader.extents[:-1]), leader.extents[-1]
    phases = [phase for nest in nests[start:end] if (phase := _as_phase(nest, leader, rows))]
    if len(phases) < end - start or len(phases) > MAX_PHASES:
        return None
    places: dict[Buffer | None, Hashable] = {}
    in_rows: set[Buffer] = set()  # written for each element
    for phase in phases:
        for buffer, address in phase.stage.writes:
            assert buffer is not None
            places.setdefault(buffer, _place(phase, address))
            in_rows.update([buffer] if _has_elements(phase) and not phase.stage.reduction else [])
    for phase in phases:
        for number, (buffer, address) in enumerate(phase.stage.accesses):
            is_indexed = address.irregular != 0 or number in phase.stage.tables
            if buffer in places and (is_indexed or _place(phase, address) != places[buffer]):
                return None

    is_held = isinstance(length, int) and length <= HELD_ELEMENTS
    reread = [buffer for buffer in in_rows if any(buffer == b for phase in phases for b, _ in phase.stage.reads)]
    # Narrow elements are stored by atomics, which another thread may repeat while this one loads them.
    if sum(map(held_words, reread)) > MAX_HELD_WORDS if is_held else any(b.dtype.itemsize < 4 for b in reread):
        return None
    return as_group(phases, [*nests[:start], *nests[end:]], () if is_held else in_rows, max_bindings)


def as_group(
    phases: Sequence[LoopNest], others: Sequence[LoopNest], stored: Collection[Buffer], max_bindings: int
) -> Group | None:
    """Keeps scratch in registers, unless it is `stored` or `others` need it. None if too many buffers are left."""
    needed = {*stored, *(buffer for nest in others for buffer in nest.stage.buffers)}
    written = dict.fromkeys(buffer for phase in phases for buffer, _ in phase.stage.writes)
    local = tuple((buffer, 0) for buffer in written if buffer and buffer.role == "scratch" and buffer not in needed)
    group = Group(phases, Blocking(1, 1, local, by_teams=True))
    return group if len(group.buffers) - len(local) <= max_bindings else None


def _has_elements(phase: LoopNest) -> bool:
    return row_loops(phase) < len(phase.loops)


def _as_phase(nest: LoopNest, leader: LoopNest, rows: Size) -> LoopNest | None:
    """The nest with loops that count the leader's rows, and then any that run along one."""
    reduction, length, total = leader.stage.reduction, leader.extents[-1], symbolic.product(nest.extents)
    assert reduction is not None
    if nest is leader or (nest.stage.reduction is None and total == rows):
        return nest
    if reduction.lanes != LANES or reduction.left is not None or total != rows * length:
        return None
    if (own := nest.stage.reduction) is not None:
        return nest if own.lanes == LANES and own.left is None and nest.extents[-1] == length else None
    return cut_into_rows(nest, length)


def cut_into_rows(nest: LoopNest, length: Size) -> LoopNest | None:
    """The nest with its innermost loops marked as running along rows of this length, one of them split if need be."""
    for axis in reversed(range(len(nest.loops))):
        inner = exact_quotient(length, symbolic.product(nest.extents[axis + 1 :]))
        if inner is not None and (outer := exact_quotient(nest.extents[axis], inner)) is not None:
            return _split(nest, axis, outer, inner)
    return None


def _split(nest: LoopNest, axis: int, outer: Size, inner: Size) -> LoopNest | None:
    """Rows start inside this loop, at every `inner` steps."""
    loop, along = nest.loops[axis], [each._replace(counter=_ALONG_ROW) for each in nest.loops[axis:]]
    if outer == 1:
        return nest._replace(loops=[*nest.loops[:axis], *along])
    if any(access.address.irregular != 0 for access in nest.stage.accesses):
        return None

    def split(address: Address) -> Address:
        strides = address.strides
        return address._replace(strides=(*strides[:axis], strides[axis] * inner, *strides[axis:]))

    loops = [*nest.loops[:axis], loop._replace(extent=outer), Loop(_ALONG_ROW, inner), *along[1:]]
    return nest._replace(loops=loops, stage=nest.stage.with_addresses(split))


def _place(phase: LoopNest, address: Address) -> Hashable:
    """Equal for addresses that give the same element for each row and column, however the loops are cut."""

    def merged(axes: range) -> tuple[tuple[Size, Size], ...]:
        walks: list[tuple[Size, Size]] = []
        for extent, stride in ((phase.extents[a], address.strides[a]) for a in axes if phase.extents[a] != 1):
            joins = walks and walks[-1][1] == stride * extent
            walks.append((walks.pop()[0] * extent if joins else extent, stride))
        return tuple(walks) if any(stride != 0 for _, stride in walks) else ()

    return address.offset, merged(range(row_loops(phase))), merged(range(row_loops(phase), len(phase.loops)))
