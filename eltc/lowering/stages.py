"""Cuts the steps of one loop nest into dispatches, each within the target's limit on bound buffers."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from eltc.lowering.nest import Address
from eltc.lowering.unfold import Buffer, Step


class Access(NamedTuple):
    buffer: Buffer | None  # None for a "position" step, whose value is the address itself
    address: Address


class Stage(NamedTuple):
    steps: tuple[Step, ...]
    stores: tuple[int, ...]  # the step that each of `writes` gets
    reads: tuple[Access, ...]  # numbered by the "read" and "position" steps
    writes: tuple[Access, ...]

    def moved(self, change: Callable[[Address], Address]) -> Stage:
        reads, writes = (tuple(Access(b, change(a)) for b, a in side) for side in (self.reads, self.writes))
        return self._replace(reads=reads, writes=writes)


_FREE = ("read", "position", "constant")  # cheaper to repeat in a later stage than to store


def cut(whole: Stage, dense: Address, max_bindings: int, scratch: list[Buffer]) -> list[Stage]:
    """Values that cross a cut go through buffers at `dense`, which are added to `scratch`."""
    if len({access.buffer for access in (*whole.reads, *whole.writes)} - {None}) <= max_bindings:
        return [whole]
    # A store is a task like an op, so that many results of one value can be spread over stages too.
    tasks: list[tuple[int | Access, Sequence[int]]] = []
    for number, step in enumerate(whole.steps):
        if step.kind not in _FREE:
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
            bound.add(whole.reads[step.detail].buffer if step.kind == "read" else stored.get(number))
            uses[number] -= 1
            if not uses[number]:
                live.discard(number)
        if isinstance(made, int):
            live.add(made)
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
                    step = Step("read", (), step.dtype, len(reads) - 1)
                elif step.kind != "constant":
                    reads.append(whole.reads[step.detail])
                    step = step._replace(detail=len(reads) - 1)
                local[number] = len(steps)
                steps.append(step)
        if isinstance(made, int):
            local[made] = len(steps)
            steps.append(whole.steps[made]._replace(inputs=tuple(local[number] for number in inputs)))
        else:
            writes[made] = local[inputs[0]]
    return Stage(tuple(steps), tuple(writes.values()), tuple(reads), tuple(writes))
