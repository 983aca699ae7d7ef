"""Works out which rows each phase of a dispatch takes in one block, and where those are in its buffers."""

from __future__ import annotations

import dataclasses
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from eltc.backends.cpu.prefetching import prefetches
from eltc.base import symbolic
from eltc.base.symbolic import Size, maximum, minimum
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.forms.dispatches import Dispatch, Fused
from eltc.lowering.forms.loops import Address, counter, size_symbols
from eltc.lowering.forms.nests import BLOCK, OWN_ROW, ROW
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import Buffer


class PhaseForm(NamedTuple):
    """A phase with its buffers and sizes named by their order. Phases of one form share their code."""

    nest: Dispatch
    ahead: tuple[tuple[Buffer, Size], ...]  # as in `Setting`
    sizes: tuple[str, ...]
    primitives: Hashable  # which `nest` does not compare, and which also depend on `fast=`


class Block:
    """The rows of one workgroup."""

    def __init__(self, fused: Fused, sizes: Mapping[str, str]):
        self._fused, (rows, block) = fused, fused.blocking[:2]
        self.prologue = IndexCode("f", {**sizes, "block": "block", "tick": "tick"})
        self._first: Size = 0
        self._count = rows
        if rows != 1:
            self._first = self.prologue.bind(symbolic.symbol("block") * self.prologue.bind(block))
            self._count = self.prologue.bind(minimum(rows - self._first, self.prologue.bind(block)))
        # A sliding block starts so many rows early that the phases which lead can compute the halo.
        self._early = max((span.need[1] - span.need[0] for span in fused.blocking.spans), default=0)
        self.ticks = self.prologue.emit(self._count + self._early) if fused.blocking.slides else ""
        self.each_tick = IndexCode("h", self.prologue.names)
        self._prefetches = prefetches([phase.stage for phase in fused.phases], dict(fused.blocking.local))

    def phase(self, number: int) -> tuple[PhaseForm, list[str], str]:
        """A phase's form, the values of that form's sizes, and its number of rows if it may have none."""
        phase, code = self._fused.phases[number], self.each_tick
        if self._fused.blocking.spans:
            (placed, count), ahead = self._with_halo(number), {}
            rows = code.emit(count)
        else:
            steps, rows = self._fused.steps[number], ""
            placed = self._on_own_rows(phase, self._first * steps, self._count * steps)
            ahead = self._ahead(number)
        form, names = form_of(self._with_bound_offsets(placed), ahead)
        return form, [code.names[name] for name in names], rows

    def _on_own_rows(self, phase: Dispatch, first: Size, count: Size) -> Dispatch:
        """The phase for `count` steps of its outermost loop, from `first` on. A local buffer starts with the block."""
        local = dict(self._fused.blocking.local)

        def moved(access: Access) -> Access:
            buffer, (offset, strides, irregular) = access
            irregular = symbolic.substitute(irregular, {str(counter(0)): counter(0) + first})
            offset += 0 if buffer in local else first * strides[0]
            return Access(buffer, Address(offset, strides, irregular))

        return dataclasses.replace(phase, extents=(count, *phase.extents[1:]), stage=phase.stage.with_accesses(moved))

    def _with_halo(self, number: int) -> tuple[Dispatch, Size]:
        """The phase for the rows that are needed of it now, and how many those are."""
        phase, blocking, code = self._fused.phases[number], self._fused.blocking, self.each_tick
        span = blocking.spans[number]
        start, end = self._first + span.need[0], self._first + self._count + span.need[1]
        if blocking.slides:
            row = self._first + symbolic.symbol("tick") - self._early + span.need[1]
            start, end = maximum(row, start), row + 1
        start = code.bind(maximum(start, span.first))
        count = code.bind(maximum(minimum(end, span.first + span.rows) - start, 0))
        block = symbolic.symbol("block") if blocking.slides else self._first
        at = {str(ROW): start, str(OWN_ROW): start - span.first, str(BLOCK): block}
        accesses = [
            Access(buffer, address._replace(offset=address.offset + symbolic.substitute(rows, at) * length))
            for (buffer, address), (rows, length) in zip(phase.stage.accesses, span.moves)
        ]
        extents = phase.extents if blocking.runs_whole(number) else (count * span.steps, *phase.extents[1:])
        return dataclasses.replace(phase, extents=extents, stage=phase.stage.with_all(accesses)), count

    def _with_bound_offsets(self, phase: Dispatch) -> Dispatch:
        """Computes the offsets before the phase. Those that differ by a fixed number share a value."""
        lowest: dict[Size, int] = {}
        for _, address in phase.stage.accesses:
            varying, fixed = _parts(address.offset)
            lowest[varying] = min(lowest.get(varying, fixed), fixed)

        def bound(address: Address) -> Address:
            varying, fixed = _parts(address.offset)
            return address._replace(offset=self.each_tick.bind(varying + lowest[varying]) + fixed - lowest[varying])

        return dataclasses.replace(phase, stage=phase.stage.with_addresses(bound))

    def _ahead(self, number: int) -> dict[Buffer, Size]:
        """How far past its reads a phase prefetches: one block, or nothing in an array that is small."""
        fused, wanted, ahead = self._fused, self._prefetches, {}
        for buffer, address in fused.phases[number].stage.reads:
            if buffer in wanted and wanted[buffer].phase == number and address.strides[0] != 0:
                row = fused.steps[number] * address.strides[0]
                is_large = minimum(fused.blocking.rows * row * buffer.dtype.itemsize // wanted[buffer].from_bytes, 1)
                ahead[buffer] = self.each_tick.bind(self._count * row * maximum(is_large, 0))
        return ahead


def _parts(offset: Size) -> tuple[Size, int]:
    fixed = sum(factor for atoms, factor in symbolic.terms(offset) if not atoms)
    return offset - fixed, fixed


def form_of(phase: Dispatch, ahead: Mapping[Buffer, Size]) -> tuple[PhaseForm, Sequence[str]]:
    """The nest's form, and the symbols that its sizes stand for."""
    parts = (size for _, (offset, strides, irregular) in phase.stage.accesses for size in (offset, *strides, irregular))
    names = list(dict.fromkeys(name for x in (*phase.extents, *parts, *ahead.values()) for name in size_symbols(x)))
    symbols = {name: symbolic.symbol(f"q{number}") for number, name in enumerate(names)}
    buffers = {buffer: Buffer("scratch", key, buffer.dtype) for key, buffer in enumerate(phase.buffers)}

    def renamed(size: Size) -> Size:
        return symbolic.substitute(size, symbols)

    def access(old: Access) -> Access:
        buffer, (offset, strides, irregular) = old
        return Access(
            buffer and buffers[buffer], Address(renamed(offset), (*map(renamed, strides),), renamed(irregular))
        )

    nest = dataclasses.replace(phase, extents=(*map(renamed, phase.extents),), stage=phase.stage.with_accesses(access))
    prefetched = tuple((buffers[buffer], renamed(size)) for buffer, size in ahead.items())
    return PhaseForm(nest, prefetched, tuple(map(str, symbols.values())), phase.program.results), names
