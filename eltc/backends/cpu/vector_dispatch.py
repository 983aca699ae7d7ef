"""Prepares a dispatch of the vector template: one nest, or several as the phases of a block of rows."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eltc.backends.cpu.rows import RowsCode, emit_rows
from eltc.backends.cpu.schedule import Rows, Tiled
from eltc.backends.cpu.target import Cpu
from eltc.backends.cpu.tile_loop import Setting
from eltc.backends.cpu.tiled import TiledCode, emit_tiled
from eltc.base import symbolic
from eltc.base.dtypes import storage_type
from eltc.base.symbolic import Size, ceildiv, minimum
from eltc.lowering.backend import Backend
from eltc.lowering.emit.body import parameter_names
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.emit.linearize import element_type
from eltc.lowering.forms.dispatches import Dispatch, Fused
from eltc.lowering.forms.loops import counter
from eltc.lowering.forms.mlir import Body, Executable, Function, IndexStep
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import Buffer


class Phase(NamedTuple):
    code: TiledCode | RowsCode
    buffers: Sequence[int] = ()  # for each of its own: the dispatch's binding, or after those its local buffer
    workgroups: str = ""  # of its own, which it runs in turn; none where it is the whole dispatch


class VectorCode(NamedTuple):
    body: Body  # for its bindings
    parameters: int
    phases: Sequence[Phase]
    prologue: Sequence[IndexStep] = ()
    local: Sequence[tuple[int, str]] = ()  # the length and the type of each buffer on the stack
    template: str = "cpu/vector_dispatch"

    @property
    def functions(self) -> Sequence[tuple[Function, int]]:
        loops = [loop for phase in self.phases for loop in phase.code.loops]
        return list({(f.name, loop.part): (f, loop.part) for loop in loops for f in loop.body.functions}.values())


def emit_on_vectors(dispatch: Dispatch | Fused, backend: Backend, cpu: Cpu) -> Executable:
    sizes = parameter_names(*dispatch.sizes)
    if isinstance(dispatch, Fused):
        code, workgroups = _emit_fused(dispatch, backend, cpu, sizes)
    else:
        nest, workgroups = _emit_nest(dispatch, Setting(backend, cpu, sizes))
        code = VectorCode(nest.loops[0].body, len(sizes), [Phase(nest)])
    return Executable(code, dispatch.buffers, [workgroups], [*map(symbolic.symbol, sizes)])


def _emit_nest(nest: Dispatch, setting: Setting) -> tuple[TiledCode | RowsCode, Size]:
    if isinstance(nest.schedule, Rows):
        return emit_rows(nest, nest.schedule, setting)
    assert isinstance(nest.schedule, Tiled)
    return emit_tiled(nest, nest.schedule, setting)


def _emit_fused(fused: Fused, backend: Backend, cpu: Cpu, sizes: Mapping[str, str]) -> tuple[VectorCode, Size]:
    (rows, block, rooms), bound = fused.blocking, fused.buffers
    prologue, local = IndexCode("f", {**sizes, "block": "block"}), dict(rooms)
    first: Size = 0
    count = rows
    if rows != 1:
        first = prologue.bind(symbolic.symbol("block") * prologue.bind(block))
        count = prologue.bind(minimum(rows - first, prologue.bind(block)))
    phases = []
    for phase, steps in zip(fused.phases, fused.steps):
        own = _on_a_block(phase, first * steps, count * steps, local)
        ahead = {b: prologue.bind(count * steps * stride) for b, stride in _prefetched(fused, phase).items()}
        code, workgroups = _emit_nest(own, Setting(backend, cpu, prologue.names, True, ahead))
        phases.append(Phase(code, [[*bound, *local].index(b) for b in phase.buffers], prologue.emit(workgroups)))
    written = {access.buffer for phase in fused.phases for access in phase.stage.writes}.intersection(bound)
    body = phases[0].code.loops[0].body._replace(bindings=[*map(_type_of, bound)], written=len(written))
    on_stack = [(room, _type_of(buffer)) for buffer, room in rooms]
    return VectorCode(body, len(sizes), phases, prologue.steps, on_stack), ceildiv(rows, block)


def _prefetched(fused: Fused, phase: Dispatch) -> dict[Buffer, Size]:
    """The buffers whose next block it asks for, and their strides. Or memory would idle while phases compute."""
    users = {buffer: [each for each in fused.phases if buffer in each.buffers] for buffer in fused.buffers}
    read_again = [buffer for buffer, phases in users.items() if phases[1:] and phases[-1] is phase]
    return {b: address.strides[0] for b, address in phase.stage.reads if b in read_again and address.strides[0] != 0}


def _type_of(buffer: Buffer) -> str:
    return element_type(storage_type(buffer.dtype))


def _on_a_block(phase: Dispatch, first: Size, count: Size, local: Mapping[Buffer, int]) -> Dispatch:
    """The phase for `count` steps of its outermost loop, from `first` on. A local buffer starts with the block."""

    def moved(access: Access) -> Access:
        buffer, (offset, strides, irregular) = access
        irregular = symbolic.substitute(irregular, {str(counter(0)): counter(0) + first})
        offset += 0 if buffer in local else first * strides[0]
        return Access(buffer, access.address._replace(offset=offset, irregular=irregular))

    return dataclasses.replace(phase, extents=(count, *phase.extents[1:]), stage=phase.stage.with_accesses(moved))
