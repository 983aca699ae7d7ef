"""Finds out whether a function can run on one slab of its arrays at a time, as for arrays beyond what a GPU binds."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from eltc.base import symbolic
from eltc.base.symbolic import Size
from eltc.lowering.forms.dispatches import Dispatch
from eltc.lowering.forms.loops import Address, counter
from eltc.runtime.descriptor import Buffer, Slabs


def find_slabs(phases: Sequence[Dispatch], lengths: Mapping[Buffer, Size], *, embedded_constants: bool) -> Slabs | None:
    """Looks for a size that counts the outermost loop of each phase that depends on it.

    `lengths` has the bytes of each buffer that the function binds. The slabs have a step for each, in that order.
    """
    for name in symbolic.symbols(*(phase.extents[0] for phase in phases)):
        steps: dict[Buffer, Size] = {}
        is_even = all(_adds_steps(phase, name, lengths, steps) for phase in phases)
        if is_even and not (embedded_constants and any(b.role == "constant" and step for b, step in steps.items())):
            return Slabs(name, tuple(steps[buffer] for buffer in lengths))
    return None


def _adds_steps(phase: Dispatch, name: str, lengths: Mapping[Buffer, Size], steps: dict[Buffer, Size]) -> bool:
    """Notes how far one count of the size moves each buffer. False if they do not all move evenly, or stay."""
    extents, size, outermost = phase.extents, symbolic.symbol(name), str(counter(0))
    unit = symbolic.substitute(extents[0], {name: 1}) if name in symbolic.symbols(extents[0]) else 0
    elsewhere = symbolic.symbols(*extents[1:], *(access.address.expression() for access in phase.stage.accesses))
    if name in elsewhere or (unit != 0 and unit * size != extents[0]):
        return False

    def is_dense(address: Address) -> bool:
        return address.offset == 0 and address.is_dense(extents) and address.axes[:1] == [0]

    for buffer, address in phase.stage.accesses:
        step: Size = 0
        if unit != 0 and outermost in symbolic.symbols(address.expression()):
            if buffer is None or outermost in symbolic.symbols(address.irregular):
                return False
            step = address.strides[0] * unit * buffer.dtype.itemsize
            # An address is inside its buffer for the first count and for the last, so it then stays in its own slab.
            if not (is_dense(address) or lengths.get(buffer) == step * size):
                return False
        if buffer is not None and steps.setdefault(buffer, step) != step:
            return False
    return True
