"""Cuts the steps of one loop nest into dispatches, each within the target's limit on bound buffers."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Sequence

from eltc.lowering.forms.loops import Address
from eltc.lowering.forms.steps import Access, Gather, Lookup, Read, Stage, Step, renumbered
from eltc.runtime.descriptor import Buffer


def cut(whole: Stage, dense: Address, max_bindings: int, scratch: list[Buffer]) -> list[Stage]:
    """Values that cross a cut go through buffers at `dense`, which are added to `scratch`."""
    if len(whole.buffers) <= max_bindings:
        return [whole]
    assert whole.reduction is None, "a cut would lose the reduction"
    # A store is a task like an op, so that many results of one value can be spread over stages too.
    tasks: list[tuple[int | Access, Sequence[int]]] = []
    for number, step in enumerate(whole.steps):
        if step.inputs:  # a read or a constant is cheaper to repeat in a later stage than to store
            tasks.append((number, step.inputs))
        tasks += [(write, [number]) for write, store in zip(whole.writes, whole.stores) if store == number]
    uses = Counter(number for _, inputs in tasks for number in inputs)
    stored: dict[int, Buffer] = {}
    free: list[Buffer] = []
    stages: list[Stage] = []
    while tasks:
        count = _tasks_that_fit(whole, tasks, uses.copy(), stored, max_bindings)
        now, tasks = tasks[:count], tasks[count:]
        uses.subtract(number for _, inputs in now for number in inputs)
        for made, _ in list(now):
            if isinstance(made, int) and uses[made]:
                dtype = whole.steps[made].dtype
                if not (reusable := [buffer for buffer in free if buffer.dtype == dtype]):
                    scratch.append(Buffer("scratch", len(scratch), dtype))
                else:
                    free.remove(reusable[0])
                stored[made] = reusable[0] if reusable else scratch[-1]
                now.append((Access(stored[made], dense), [made]))
        stages.append(_stage(whole, now, stored, dense))
        free += [stored.pop(number) for number in list(stored) if not uses[number]]
    return stages


def _tasks_that_fit(
    whole: Stage,
    tasks: Sequence[tuple[int | Access, Sequence[int]]],
    uses: Counter[int],
    stored: dict[int, Buffer],
    max_bindings: int,
) -> int:
    bound: set[Buffer | None] = {None}
    live: set[int] = set()
    for count, (made, inputs) in enumerate(tasks):
        for number in inputs:
            step = whole.steps[number]
            bound.add(whole.reads[step.access].buffer if isinstance(step, Read) else stored.get(number))
            uses[number] -= 1
            if not uses[number]:
                live.discard(number)
        if isinstance(made, int):
            live.add(made)
            if isinstance(step := whole.steps[made], Lookup | Gather):
                bound.add(whole.reads[step.access].buffer)
        else:
            bound.add(made.buffer)
        if count and len(bound) - 1 + len(live) > max_bindings:
            return count
    return len(tasks)


def _stage(
    whole: Stage,
    tasks: Sequence[tuple[int | Access, Sequence[int]]],
    stored: dict[int, Buffer],
    dense: Address,
) -> Stage:
    steps: list[Step] = []
    reads: list[Access] = []
    local: dict[int, int] = {}
    writes: dict[Access, int] = {}
    for made, inputs in tasks:
        for number in inputs:
            if number not in local:
                step = whole.steps[number]
                if number in stored:
                    reads.append(Access(stored[number], dense))
                    step = Read(step.dtype, len(reads) - 1)
                elif isinstance(step, Read):
                    reads.append(whole.reads[step.access])
                    step = Read(step.dtype, len(reads) - 1)
                local[number] = len(steps)
                steps.append(step)
        if isinstance(made, int):
            step = renumbered(whole.steps[made], local.__getitem__)
            if isinstance(step, Lookup | Gather):
                reads.append(whole.reads[step.access])
                step = dataclasses.replace(step, access=len(reads) - 1)
            local[made] = len(steps)
            steps.append(step)
        else:
            writes[made] = local[inputs[0]]
    return Stage(tuple(steps), tuple(writes.values()), tuple(reads), tuple(writes))
