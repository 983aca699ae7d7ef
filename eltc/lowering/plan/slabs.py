"""Finds out whether a dispatch can run on one part of its arrays at a time, for threads, or for a GPU's limit."""

from __future__ import annotations

from eltc.base import symbolic
from eltc.base.symbolic import Shape, Size
from eltc.lowering.forms.steps import Stage
from eltc.runtime.descriptor import Buffer, Slabs


def find_slabs(extents: Shape, stage: Stage, *, embedded_constants: bool) -> Slabs | None:
    """It has a step for each of the stage's buffers, in the order in which a function takes them."""
    accesses = stage.accesses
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
        return Slabs(name, tuple(steps[buffer] for buffer in sorted(steps, key=Buffer.rank)))
    return None
