"""Tidies up after the nests are built: drops those whose scratch nothing reads, and numbers what is left."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.base.layout import Layout
from eltc.lowering.forms.nests import Group, LoopNest
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import Buffer


def needed_nests(nests: Sequence[LoopNest]) -> list[LoopNest]:
    needed: list[LoopNest] = []
    read: set[Buffer] = set()
    for nest in reversed(nests):
        if any(buffer in read or (buffer and buffer.role == "result") for buffer, _ in nest.stage.writes):
            needed.append(nest)
            read.update(nest.stage.buffers)
    return needed[::-1]


def renumbered_scratch(groups: Sequence[Group], scratch: Sequence[Layout]) -> tuple[list[Group], list[Layout]]:
    """The scratch that a call allocates comes first, and only that is listed."""
    local = {buffer for group in groups if group.blocking for buffer, _ in group.blocking.local}
    used = {b for group in groups for nest in group.nests for b in nest.stage.buffers if b.role == "scratch"}
    old = sorted(used, key=lambda buffer: (buffer in local, buffer.key))
    new: dict[Buffer | None, Buffer] = {buffer: buffer._replace(key=key) for key, buffer in enumerate(old)}

    def renumbered(access: Access) -> Access:
        return Access(new.get(access.buffer, access.buffer), access.address)

    changed = [
        Group(
            [nest._replace(stage=nest.stage.with_accesses(renumbered)) for nest in nests],
            blocking and blocking._replace(local=tuple((new[buffer], room) for buffer, room in blocking.local)),
        )
        for nests, blocking in groups
    ]
    return changed, [scratch[buffer.key] for buffer in old if buffer not in local]
