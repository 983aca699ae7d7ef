"""Finds out whether a dispatch can run on one part of its arrays at a time, for threads, or for a GPU's limit."""

from __future__ import annotations

from typing import NamedTuple

from eltc import symbolic
from eltc.lowering.stages import Stage
from eltc.lowering.unfold import Buffer
from eltc.symbolic import Shape, Size


class Slabs(NamedTuple):
    size: str  # the symbol that counts the outermost loop
    steps: dict[Buffer, Size]  # the bytes of each buffer for one count; 0 if that loop does not move it


def find_slabs(extents: Shape, stage: Stage, *, embedded_constants: bool) -> Slabs | None:
    accesses = (*stage.reads, *stage.writes)
    elsewhere = symbolic.symbols(*extents[1:], *(access.address.expression() for access in accesses))
    for name in symbolic.symbols(extents[0]):
        unit = symbolic.substitute(extents[0], {name: 1})
        if name in elsewhere or unit * symbolic.symbol(name) != extents[0]:
            continue
        steps: dict[Buffer, Size] = {}
        for buffer, address in accesses:
            stride = address.strides[0]
            if buffer is None:
                if "#0" in symbolic.symbols(address.expression()):
                    return None
                continue
            step = stride * unit * buffer.dtype.itemsize
            walks = address.offset == 0 and address.is_dense(extents) and address.axes[:1] == [0]
            stays = "#0" not in symbolic.symbols(address.expression())
            movable = walks and not (embedded_constants and buffer.role == "constant")
            if not (stays or movable) or steps.setdefault(buffer, step) != step:
                return None
        return Slabs(name, steps)
    return None
