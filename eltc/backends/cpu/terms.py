"""Puts a reduction along rows into the loop that makes its terms, such as the sum of a softmax's exponentials."""

from __future__ import annotations

import dataclasses
import math

from eltc.backends.cpu.schedule import Rows, Tiled
from eltc.lowering.forms.dispatches import Dispatch, Fused
from eltc.lowering.forms.steps import Read, Stage, renumbered
from eltc.scalar.machine import BYTE_PRIMITIVES
from eltc.scalar.program import ScalarProgram
from eltc.scalar.rewriting import rewrite

_MAX_COST = 64  # primitives; a longer body has no registers for the totals, and gains nothing by one pass less


def with_terms_in_their_sums(fused: Fused) -> Fused:
    """The nest of such a phase writes the totals first, and then the terms."""
    if fused.blocking.spans:
        return fused
    phases, steps = [fused.phases[0]], [fused.steps[0]]
    for phase, step in zip(fused.phases[1:], fused.steps[1:]):
        if _reduces_all_of(phases[-1], phase):
            phases[-1] = _joined(phases[-1], phase)
        else:
            phases, steps = [*phases, phase], [*steps, step]
    return dataclasses.replace(fused, phases=tuple(phases), steps=tuple(steps))


def _reduces_all_of(terms: Dispatch, total: Dispatch) -> bool:
    tiled, rows, reduction = terms.schedule, total.schedule, total.stage.reduction
    if not isinstance(tiled, Tiled) or terms.stage.reduction or not isinstance(rows, Rows) or reduction is None:
        return False
    (buffer, address), *_ = terms.stage.writes
    return (
        terms.extents == total.extents
        and terms.stage.writes == total.stage.reads
        and len(terms.stage.writes) == 1
        and address.strides[-1] == 1
        and math.prod(tiled.tile) == tiled.tile[-1]
        and not rows.may_be_short
        and reduction.lanes > 1
        # The last vector of a row steps back, so no write may lie over anything that the terms are made from.
        and buffer is not None
        and buffer.role == "scratch"
        and total.stage.writes[0].buffer not in terms.buffers
        and terms.program.cost + total.program.cost <= _MAX_COST
        and not (terms.program.functions or total.program.functions)
        and (terms.program.machine_primitives | total.program.machine_primitives).isdisjoint(BYTE_PRIMITIVES)
    )


def _joined(terms: Dispatch, total: Dispatch) -> Dispatch:
    first, second = terms.stage, total.stage
    steps, numbers = list(first.steps), list[int]()
    for step in second.steps:
        steps += [] if isinstance(step, Read) else [renumbered(step, numbers.__getitem__)]
        numbers.append(first.stores[0] if isinstance(step, Read) else len(steps) - 1)
    stores, writes = (numbers[second.stores[0]], *first.stores), second.writes + first.writes
    (term,) = terms.program.results
    combined = rewrite(total.program.results, lambda x: term if x.primitive == "read" else x)
    stage = Stage(tuple(steps), stores, first.reads, writes, second.reduction)
    return Dispatch(total.extents, stage, total.schedule, ScalarProgram.of([*combined, term]))
