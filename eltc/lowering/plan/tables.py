"""Turns a costly part of a nest that depends on one value of 8 bits or fewer into a look-up.

Another nest, which runs first, fills the table by the very same steps. So the look-up gives the same bits, and scales
that come at run time need no other code. Where those differ by channel, there is a table for each. A table
of constants is mostly known before any call.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import BOOL, I32, U8, Array
from eltc.base.layout import Layout
from eltc.base.symbolic import Shape, Size
from eltc.base.traversal import post_order
from eltc.lowering.forms.loops import Address, Loop, taken
from eltc.lowering.forms.steps import (
    MAX_INTERLEAVED_TABLES,
    Access,
    Apply,
    Gather,
    Lookup,
    Read,
    Stage,
    Step,
    renumbered,
)
from eltc.lowering.plan.axes import invariant_reads, vector_axes
from eltc.lowering.plan.decompose import decompose
from eltc.lowering.plan.known_tables import known_entries
from eltc.ops.formulas import FROM_BITS
from eltc.runtime.descriptor import Buffer
from eltc.scalar.machine import Abilities

_MAX_STEPS = 2000  # in a nest that is searched
_MAX_TABLES = 4  # in one nest; each takes registers
_USES_PER_ENTRY = 4  # from which on the tables of many channels pay for being filled
_INTERLEAVING_WEIGHT = 3  # for each byte of an entry that has several
_LEAST_GAIN = 1.5
_GATHER_WEIGHT = 64


class Nest(NamedTuple):
    loops: Sequence[Loop]
    stage: Stage


def with_tables(nest: Nest, abilities: Abilities, room: int, scratch: list[Layout], known: list[Array]) -> list[Nest]:
    """The nests that fill tables, and then `nest` with look-ups. It adds up to `room` to `scratch` and to `known`."""
    if abilities.lookup_weights is None or len(nest.stage.steps) > _MAX_STEPS or nest.stage.reduction:
        return [nest]
    loops, stage = nest = nest._replace(stage=_gathers_as_lookups(nest, abilities))
    extents = tuple(loop.extent for loop in loops)
    steps, reads, fills = list(stage.steps), list(stage.reads), list[Nest]()
    for number, key in _candidates(stage, invariant_reads(stage, extents)).items():
        part, entries = _only([number], stage, stop=key), 2 ** dtypes.bit_width(steps[key].dtype)
        channels = sorted({axis for read in part.reads[1:] for axis in read.address.axes})
        if len(reads) - len(stage.reads) >= min(room, _MAX_TABLES):
            break
        if not (_is_costly(part, entries, abilities) and _has_few_tables(stage, extents, channels, entries)):
            continue
        strides: dict[int, Size] = {}
        if (data := known_entries(part.steps, entries)) is not None:
            table = Buffer("constant", len(known), data.dtype)
            known.append(data)
        else:
            table = Buffer("scratch", len(scratch), steps[number].dtype)
            fills.append(_fill(part, [loops[axis] for axis in channels], channels, entries, table))
            scratch.append(Layout.dense(table.dtype, (symbolic.product(loop.extent for loop in fills[-1].loops),)))
            strides = dict(zip(channels, fills[-1].stage.writes[0].address.strides))
        reads.append(Access(table, Address(0, tuple(strides.get(axis, 0) for axis in range(len(loops))))))
        steps[number] = Lookup(table.dtype, (key,), len(reads) - 1, entries)
    if len(reads) == len(stage.reads):
        return [nest]
    changed = _only(stage.stores, stage._replace(steps=tuple(steps), reads=tuple(reads)))
    return [*fills, Nest(loops, changed._replace(writes=stage.writes))]


def _gathers_as_lookups(nest: Nest, abilities: Abilities) -> Stage:
    """Turns gathers from a user's own tables into lookups, where they fill registers as the plan's tables do."""
    stage, extents = nest.stage, tuple(loop.extent for loop in nest.loops)
    steps, reads = list(stage.steps), list(stage.reads)
    for number, step in enumerate(stage.steps):
        if isinstance(step, Gather) and steps[step.inputs[0]].dtype == U8 and step.dtype.itemsize <= 4:
            buffer, address = stage.reads[step.access]
            for entries in (n for n in (16, 256) if buffer is not None and address.irregular == taken(0, n)):
                is_cheaper = _lookup_weight(step.dtype.itemsize, entries, abilities) < _GATHER_WEIGHT
                if is_cheaper and _has_few_tables(stage, extents, address.axes, entries):
                    reads.append(Access(buffer, address._replace(irregular=0)))
                    steps[number] = Lookup(step.dtype, step.inputs, len(reads) - 1, entries)
    if len(reads) == len(stage.reads):
        return stage
    return _only(stage.stores, stage._replace(steps=tuple(steps), reads=tuple(reads)))._replace(writes=stage.writes)


def _candidates(stage: Stage, invariant: Sequence[int]) -> Mapping[int, int]:
    """The last steps that depend on nothing that varies but one narrow value, and the step of that key."""
    sources: dict[int, int | None] = {}  # for each step that varies, the earliest key that it follows from
    needed = set(stage.stores)
    for number, step in enumerate(stage.steps):
        keys = {sources[earlier] for earlier in step.inputs if earlier in sources}
        if isinstance(step, Lookup | Gather):
            keys = {None}
        elif isinstance(step, Read):
            buffer, address = stage.reads[step.access]
            keys = set() if step.access in invariant and buffer is not None and address.irregular == 0 else {None}
        if len(keys) == 1 and None not in keys:
            sources[number] = keys.pop()
        elif keys:
            sources[number] = number if step.dtype.itemsize == 1 and step.dtype != BOOL else None
            needed.update(step.inputs)
    found = {number: sources.get(number) for number in sorted(needed)}
    return {number: key for number, key in found.items() if key is not None and key != number}


def _only(results: Sequence[int], stage: Stage, stop: int | None = None) -> Stage:
    """The steps and reads that `results` need, with no writes. The step `stop` becomes the first, and reads first."""
    first = [] if stop is None else [stop]
    order = post_order([*first, *results], lambda n: () if n == stop else stage.steps[n].inputs)
    numbers = {old: new for new, old in enumerate(order)}
    steps: list[Step] = []
    reads: list[Access] = []
    for number in order:
        step = stage.steps[number]
        if number == stop:
            step = Read(step.dtype, 0)
            reads.append(Access(None, Address(0, ())))
        elif isinstance(step, Read | Lookup | Gather):
            reads.append(stage.reads[step.access])
            step = dataclasses.replace(step, access=len(reads) - 1)
        steps.append(renumbered(step, numbers.__getitem__))
    return Stage(tuple(steps), tuple(numbers[number] for number in results), tuple(reads), ())


def _lookup_weight(planes: int, entries: int, abilities: Abilities) -> int:
    assert abilities.lookup_weights is not None
    return planes * (abilities.lookup_weights[entries > 16] + _INTERLEAVING_WEIGHT * (planes > 1))


def _is_costly(part: Stage, entries: int, abilities: Abilities) -> bool:
    looked_up = _lookup_weight(part.steps[-1].dtype.itemsize, entries, abilities)
    return decompose(part, range(1, len(part.reads)), abilities, fast=False).weight > _LEAST_GAIN * looked_up


def _has_few_tables(stage: Stage, extents: Shape, channels: Sequence[int], entries: int) -> bool:
    count = symbolic.product(extents[axis] for axis in channels)
    if isinstance(count, int) and count <= MAX_INTERLEAVED_TABLES:
        return True
    small, column = vector_axes(extents, stage)
    uses = extents[column]  # while a table is in registers
    return not set(small).intersection(channels) and isinstance(uses, int) and uses >= _USES_PER_ENTRY * entries


def _fill(part: Stage, channel_loops: list[Loop], channels: Sequence[int], entries: int, table: Buffer) -> Nest:
    """The nest that runs `part` on every value of its key, which is the counter of the inner loop."""
    loops = [*channel_loops, Loop("entry", entries, fixed=True)]
    counter = Access(None, Address(0, (*[0] * len(channels), 1)))
    parameters = (
        Access(buffer, Address(address.offset, (*(address.strides[axis] for axis in channels), 0)))
        for buffer, address in part.reads[1:]
    )
    key = Apply(part.steps[0].dtype, (0,), FROM_BITS, (U8,), (("dtype", part.steps[0].dtype.name),), "a table")
    later = (renumbered(step, lambda number: number + 1) for step in part.steps[1:])
    write = Access(table, Address(0, symbolic.dense_strides(tuple(loop.extent for loop in loops))))
    return Nest(loops, Stage((Read(I32, 0), key, *later), (len(part.steps),), (counter, *parameters), (write,)))
