"""Lays out a dispatch's temporaries on the stack. One takes the room of another that is no longer needed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eltc.base.dtypes import DType
from eltc.lowering.forms.nests import LoopNest
from eltc.runtime.descriptor import Buffer

_MAX_BYTES = 80 << 10  # IREE's workers have 128 KB


class Slot(NamedTuple):
    number: int
    elements: int
    dtype: DType


def slots_of(rooms: Mapping[Buffer, int], phases: Sequence[Sequence[Buffer]]) -> dict[Buffer, Slot]:
    """The slot of each buffer in `rooms`, which gives its elements. `phases` lists the buffers that each uses."""
    last_use = {buffer: number for number, buffers in enumerate(phases) for buffer in buffers}
    slots: dict[Buffer, Slot] = {}
    free: list[Slot] = []
    for number, buffers in enumerate(phases):
        for buffer in (buffer for buffer in buffers if buffer in rooms and buffer not in slots):
            new = Slot(len(set(slots.values())), rooms[buffer], buffer.dtype)
            slots[buffer] = next((slot for slot in free if slot[1:] == new[1:]), new)
            free = [slot for slot in free if slot != slots[buffer]]
        free += [slots[buffer] for buffer in buffers if buffer in rooms and last_use[buffer] == number]
    return slots


def fitting_the_stack(rooms: Mapping[Buffer, int], nests: Sequence[LoopNest]) -> tuple[tuple[Buffer, int], ...]:
    """Chooses the buffers that go on the stack, as many as there is room for, each with its count of elements."""
    phases, chosen = [nest.stage.buffers for nest in nests], dict[Buffer, int]()
    for buffer, room in rooms.items():
        slots = set(slots_of({**chosen, buffer: room}, phases).values())
        if sum(slot.elements * slot.dtype.itemsize for slot in slots) <= _MAX_BYTES:
            chosen[buffer] = room
    return tuple(chosen.items())
