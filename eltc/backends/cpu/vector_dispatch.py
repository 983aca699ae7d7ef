"""Prepares a dispatch of the vector template: one nest, or several as the phases of a block of rows."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eltc.backends.cpu.phases import Block, PhaseForm, form_of
from eltc.backends.cpu.rows import RowsCode, emit_rows
from eltc.backends.cpu.schedule import Rows, Tiled
from eltc.backends.cpu.stack import slots_of
from eltc.backends.cpu.target import Cpu
from eltc.backends.cpu.tile_loop import Setting
from eltc.backends.cpu.tiled import TiledCode, emit_tiled
from eltc.base import symbolic
from eltc.base.dtypes import DType, storage_type
from eltc.base.symbolic import Size, ceildiv
from eltc.lowering.backend import Backend
from eltc.lowering.emit.body import parameter_names
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.emit.linearize import element_type
from eltc.lowering.forms.dispatches import Dispatch, Fused
from eltc.lowering.forms.mlir import Body, Executable, Function, IndexStep


class Routine(NamedTuple):
    """The code of one or more phases. It takes buffers, and the sizes q0, q1, ..."""

    code: TiledCode | RowsCode
    sizes: int = 0
    prologue: Sequence[IndexStep] = ()
    workgroups: str = ""  # of its own, which it runs in turn; none where it is the whole dispatch
    is_shared: bool = False  # it is a function, and not inlined


class Phase(NamedTuple):
    routine: int
    buffers: Sequence[int]  # for each of its own: the dispatch's binding, or after those its local buffer
    sizes: Sequence[str]
    rows: str  # that it has in this block, if it may have none


class VectorCode(NamedTuple):
    body: Body  # for its bindings
    parameters: int
    routines: Sequence[Routine]
    phases: Sequence[Phase] = ()
    prologue: Sequence[IndexStep] = ()
    ticks: str = ""  # how often it runs all phases, if it slides down its rows
    each_tick: Sequence[IndexStep] = ()
    local: Sequence[tuple[int, str]] = ()  # the length and the type of each buffer on the stack
    template: str = "cpu/vector_dispatch"

    @property
    def functions(self) -> Sequence[tuple[Function, int]]:
        loops = [loop for routine in self.routines for loop in routine.code.loops]
        return list({(f.name, loop.part): (f, loop.part) for loop in loops for f in loop.body.functions}.values())


def emit_on_vectors(dispatch: Dispatch | Fused, backend: Backend, cpu: Cpu) -> Executable:
    if isinstance(dispatch, Fused):
        sizes = parameter_names(*dispatch.sizes)
        code, workgroups = _emit_fused(dispatch, backend, cpu, sizes), ceildiv(*dispatch.blocking[:2])
        return Executable(code, dispatch.buffers, [workgroups], [*map(symbolic.symbol, sizes)])
    form, names = form_of(dispatch, {})
    parameters = [*map(symbolic.symbol, names)]
    code, workgroups = _emit_alone(form, backend, cpu)
    workgroups = symbolic.substitute(workgroups, dict(zip(form.sizes, parameters)))
    return Executable(code, dispatch.buffers, [workgroups], parameters)


@functools.lru_cache(maxsize=64)
def _emit_alone(form: PhaseForm, backend: Backend, cpu: Cpu) -> tuple[VectorCode, Size]:
    sizes = {name: f"p{number}" for number, name in enumerate(form.sizes)}
    nest, workgroups = _emit_nest(form.nest, Setting(backend, cpu, sizes))
    return VectorCode(nest.loops[0].body, len(sizes), [Routine(nest)]), workgroups


def _emit_nest(nest: Dispatch, setting: Setting) -> tuple[TiledCode | RowsCode, Size]:
    if isinstance(nest.schedule, Rows):
        return emit_rows(nest, nest.schedule, setting)
    assert isinstance(nest.schedule, Tiled)
    return emit_tiled(nest, nest.schedule, setting)


def _emit_fused(fused: Fused, backend: Backend, cpu: Cpu, sizes: Mapping[str, str]) -> VectorCode:
    bound, block = fused.buffers, Block(fused, sizes)
    slots = slots_of(dict(fused.blocking.local), [phase.buffers for phase in fused.phases])
    places = {b: i for i, b in enumerate(bound)} | {b: len(bound) + slot.number for b, slot in slots.items()}
    forms: dict[PhaseForm, int] = {}
    phases = []
    for number, phase in enumerate(fused.phases):
        form, arguments, rows = block.phase(number)
        phases.append(Phase(forms.setdefault(form, len(forms)), [places[b] for b in phase.buffers], arguments, rows))
    calls = Counter(phase.routine for phase in phases)
    routines = [_routine(form, backend, cpu)._replace(is_shared=calls[n] > 1) for form, n in forms.items()]
    written = {access.buffer for phase in fused.phases for access in phase.stage.writes}.intersection(bound)
    body = routines[0].code.loops[0].body._replace(bindings=[_type(b.dtype) for b in bound], written=len(written))
    on_stack = [(slot.elements, _type(slot.dtype)) for slot in sorted(set(slots.values()), key=lambda x: x.number)]
    steps = block.prologue.steps, block.ticks, block.each_tick.steps
    return VectorCode(body, len(sizes), routines, phases, *steps, on_stack)


@functools.lru_cache(maxsize=64)
def _routine(form: PhaseForm, backend: Backend, cpu: Cpu) -> Routine:
    names = {name: name for name in form.sizes}
    code, workgroups = _emit_nest(form.nest, Setting(backend, cpu, names, True, dict(form.ahead)))
    count = (prologue := IndexCode("g", names)).emit(workgroups)
    return Routine(code, len(names), prologue.steps, count)


def _type(dtype: DType) -> str:
    return element_type(storage_type(dtype))
