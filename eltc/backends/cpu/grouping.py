"""Groups neighbouring nests that can take a block of rows at a time, so that it is read from memory once."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Mapping, Sequence

from eltc.backends.cpu.blocks import blocking_of, is_held_whole
from eltc.backends.cpu.halos import with_halos
from eltc.backends.cpu.walks import WalkedNest, walk_rows
from eltc.base.layout import Layout
from eltc.lowering.backend import Backend
from eltc.lowering.forms.nests import Group, LoopNest
from eltc.runtime.descriptor import Buffer

_MAX_PHASES = 16  # without halos


def group(nests: Sequence[LoopNest], scratch: list[Layout], results: Sequence[Layout], backend: Backend) -> list[Group]:
    """Divides the nests into groups. From the last nest backwards, each group takes as many as it can."""
    if not _gain_by_grouping(nests):
        return [Group([nest]) for nest in nests]
    uses: defaultdict[Buffer, list[int]] = defaultdict(list)
    for number, nest in enumerate(nests):
        for buffer in nest.stage.buffers:
            uses[buffer].append(number)

    @functools.cache
    def walked(number: int) -> WalkedNest | None:
        return walk_rows(nests[number], lambda buffer: (scratch if buffer.role == "scratch" else results)[buffer.key])

    whole = [number for number, nest in enumerate(nests) if is_held_whole(nest)]
    groups: list[Group] = []
    end = len(nests)
    while end:
        earliest = max([end - _MAX_PHASES, 0, *(number + 1 for number in whole if number < end)])
        longest = _without_halos(nests, earliest, end, uses, scratch, backend)
        found = with_halos(end, walked, uses, scratch, backend) if len(longest.nests) < end else None
        if found is not None and len(found.group.nests) > len(longest.nests):
            longest = found.group
            for buffer, layout in found.rings.items():
                scratch[buffer.key] = layout
        groups.append(longest)
        end -= len(longest.nests)
    return groups[::-1]


def _without_halos(
    nests: Sequence[LoopNest],
    earliest: int,
    end: int,
    uses: Mapping[Buffer, Sequence[int]],
    scratch: Sequence[Layout],
    backend: Backend,
) -> Group:
    for start in range(earliest, end - 1):
        bound = Group(nests[start:end]).buffers
        own = {buffer for buffer in bound if start <= uses[buffer][0] and uses[buffer][-1] < end}
        blocking = blocking_of(nests[start:end], scratch, own, backend.costs)
        if blocking is not None and len(bound) - len(blocking.local) <= backend.max_bindings:
            return Group(nests[start:end], blocking)
    return Group(nests[end - 1 : end])


def _gain_by_grouping(nests: Sequence[LoopNest]) -> bool:
    """Whether some nests pass a value on, or write between each other's elements. A table is filled only once."""
    tables = {nest.stage.reads[read].buffer for nest in nests for read in nest.stage.tables}
    writes = [(write, nest.extents) for nest in nests for write in nest.stage.writes if write.buffer not in tables]
    is_shared = len({buffer for (buffer, _), _ in writes}) < len(writes)
    return any(
        (buffer is not None and buffer.role == "scratch") or (is_shared and not address.is_dense(extents))
        for (buffer, address), extents in writes
    )
