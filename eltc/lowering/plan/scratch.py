"""The passes that keep scratch small: they drop what nothing reads, and let later values take the room of earlier."""

from __future__ import annotations

import functools
from collections.abc import Mapping

from eltc.base import symbolic
from eltc.base.inequalities import greatest
from eltc.base.layout import Layout
from eltc.base.symbolic import Size
from eltc.lowering.backend import Backend
from eltc.lowering.forms.nests import Group, LoopNest, Nests
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import Buffer


def drop_unread_nests(nests: Nests, backend: Backend) -> Nests:
    needed: list[LoopNest] = []
    read: set[Buffer] = set()
    for nest in reversed(nests.nests):
        if any(buffer in read or (buffer and buffer.role == "result") for buffer, _ in nest.stage.writes):
            needed.append(nest)
            read.update(nest.stage.buffers)
    return nests.with_nests(needed[::-1])._replace(temporaries=[x for x in nests.temporaries if x.buffer in read])


def reuse_scratch(nests: Nests, backend: Backend) -> Nests:
    """Gives each buffer a flat one that no group in between needs. Those in a block come last, and are not listed."""
    local = {buffer: None for group in nests.groups if group.blocking for buffer, _ in group.blocking.local}
    # The workgroups of a dispatch are in different phases at one time, unless there is only one.
    turns: list[Group] = []
    for group in nests.groups:
        is_serial = group.blocking and group.blocking.rows == 1 and not group.blocking.by_teams
        turns += [Group([nest]) for nest in group.nests] if is_serial else [group]
    own = [[b for b in turn.buffers if b.role == "scratch" and b not in local] for turn in turns]
    last_use = {buffer: number for number, buffers in enumerate(own) for buffer in buffers}
    new: dict[Buffer, Buffer] = {}
    sizes: list[dict[Size, None]] = []  # of all that share each new buffer
    free: list[Buffer] = []
    for number, buffers in enumerate(own):
        for buffer in (buffer for buffer in buffers if buffer not in new):
            size = symbolic.product(nests.scratch[buffer.key].shape)
            # By the order in which they were freed, and not by size, so that other sizes get the same code.
            if (taken := next((each for each in free if each.dtype == buffer.dtype), None)) is None:
                taken = buffer._replace(key=len(sizes))
                sizes.append({})
            else:
                free.remove(taken)
            sizes[taken.key][size] = None
            new[buffer] = taken
        free += [new[buffer] for buffer in buffers if last_use[buffer] == number]
    dtypes = {buffer.key: buffer.dtype for buffer in new.values()}
    new |= {buffer: buffer._replace(key=key) for key, buffer in enumerate(local, len(sizes))}
    homes = {buffer: where for group in nests.groups for buffer, where in group.homes.items()}
    return nests._replace(
        groups=[_renamed(group, new) for group in nests.groups],
        scratch=[Layout.dense(dtypes[key], (functools.reduce(greatest, each),)) for key, each in enumerate(sizes)],
        temporaries=[x._replace(buffer=new[x.buffer], where=homes.get(x.buffer, x.where)) for x in nests.temporaries],
    )


def _renamed(group: Group, new: Mapping[Buffer, Buffer]) -> Group:
    def renamed(access: Access) -> Access:
        return access._replace(buffer=access.buffer and new.get(access.buffer, access.buffer))

    nests = [nest._replace(stage=nest.stage.with_accesses(renamed)) for nest in group.nests]
    return Group(nests, group.blocking and group.blocking.with_buffers(lambda buffer: new.get(buffer, buffer)))
