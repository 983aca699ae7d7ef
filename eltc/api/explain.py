"""A call's plan, in words."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator

from eltc.api.specialize import Specialization
from eltc.lowering.forms.dispatches import Dispatch, Fused
from eltc.runtime.descriptor import Buffer
from eltc.runtime.device_array import DeviceArray


class _Printed(str):
    """Text that a prompt does not echo, since it has been printed."""

    def _ipython_display_(self) -> None:
        pass

    def __repr__(self) -> str:
        return ""


def explain(call: Specialization) -> str:
    plan, function = call.plan, call.function
    lines = [f"{plan.name} on {call.backend.name}", *(f"arithmetic: {text}" for text in function.request.arithmetic)]
    for _, stage, _ in function.nests.nests:
        for read, entries in stage.tables.items():
            is_filled = (buffer := stage.reads[read].buffer) is not None and buffer.role == "scratch"
            lines.append(f"arithmetic: a table, of {entries} entries" + " that each call fills" * is_filled)
    lines += _placement(call)
    for key, layout in enumerate(plan.results):
        long_axes = [axis for axis in layout.order if layout.shape[axis] != 1]
        stored = "C order" if long_axes == sorted(long_axes) else f"axes stored in the order {layout.order}"
        lines.append(f"result {key}: {layout.dtype}{list(layout.shape)}, {stored}")
    dispatches = [d for d in function.scheduled.code.dispatches if any(_has_work(call, x) for x in d.phases)]
    lines.append(f"dispatches: {len(dispatches)}")
    moved = 0
    for dispatch in dispatches:
        described, nbytes = _describe(call, dispatch)
        lines += described
        moved += nbytes
    lines += [f"temporaries: {sum(plan.scratch)} bytes"] if plan.scratch else []
    copies = list(_copies(call))
    lines += [f"copies: {len(copies)}", *(f"  {text}" for text in copies), *call.device.describe(plan)]
    return _Printed("\n".join([*lines, f"bytes moved: {moved}"]))


def _placement(call: Specialization) -> list[str]:
    """What is stored, and why. Steps that repeat are listed once."""
    temporaries, request = call.function.nests.temporaries, call.function.request
    computed = (x for x in request.graph.nodes if x.op and not (x.op.traits.only_moves or x.number))
    lines = [f"inlined: {sum(node not in request.stored for node in computed)} ops"]
    stored = Counter(
        f"{x.label}, {x.layout.dtype}{list(x.layout.shape)}: {x.where}, because {x.why}" for x in temporaries
    )
    return lines + [f"value: {text}" + f" ({count} times)" * (count > 1) for text, count in stored.items()]


def _has_work(call: Specialization, nest: Dispatch) -> bool:
    return all(map(call.plan.value_of, nest.extents))


def _describe(call: Specialization, dispatch: Dispatch | Fused) -> tuple[list[str], int]:
    """A dispatch's lines, and the bytes that it moves.

    A later phase finds in the cache what an earlier one has read.
    """
    value_of, bound, lines, moved = call.plan.value_of, dispatch.buffers, [], Counter[Buffer]()
    slides = ""
    if isinstance(dispatch, Fused):
        rows, block = map(value_of, dispatch.blocking[:2])
        slides = ", row by row" * dispatch.blocking.slides
        lines.append(f"  {len(dispatch.phases)} phases, on {min(block, rows)} of {rows} rows at a time{slides}")
        bound = [buffer for buffer in bound if buffer not in dict(dispatch.blocking.halos)]
    for number, phase in enumerate(dispatch.phases):
        repeats = value_of(dispatch.blocking.repeats(number)) if isinstance(dispatch, Fused) else 1
        extents, own = [*map(value_of, phase.extents)], Counter[Buffer]()
        lines.append(f"  loops: {' x '.join(map(str, extents))}; {phase.schedule}")
        lines += [f"    reduces by {phase.stage.reduction}"] if phase.stage.reduction else []
        for verb, accesses in (("reads", phase.stage.reads), ("writes", phase.stage.writes)):
            for buffer, address in accesses:
                if buffer is None or buffer.role == "numbers":
                    continue
                strides, irregular = [*map(value_of, address.strides)], address.irregular != 0
                nbytes = (
                    repeats * buffer.dtype.itemsize * math.prod(n for n, s in zip(extents, strides) if s or irregular)
                )
                how = "at computed indexes" if irregular else f"{_pattern(strides)}, strides {strides}"
                name = (
                    _name(call, buffer) if buffer in bound else "a ring of rows" if slides else "a block on the stack"
                )
                lines.append(f"    {verb} {name}: {buffer.dtype}, {how}, {nbytes} bytes")
                own[buffer] += nbytes * (buffer in bound)
        moved |= own
    return lines, moved.total()


def _name(call: Specialization, buffer: Buffer) -> str:
    if buffer.role == "argument":
        return call.function.request.graph.arguments[buffer.key].label
    return f"{buffer.role} {buffer.key}"


def _pattern(strides: list[int]) -> str:
    if not any(strides):
        return "one element"
    return {0: "repeated along the inner loop", 1: "contiguous", -1: "reversed"}.get(strides[-1], "strided")


def _copies(call: Specialization) -> Iterator[str]:
    transfers, operands, results = call.device.has_own_memory, call.call.operands, call.plan.results
    for buffer in call.plan.descriptor.buffers:
        if buffer.role == "argument" and buffer.key < len(operands):
            if reason := call.accesses[buffer.key].why_copied:
                yield f"{_name(call, buffer)}, because {reason}"
            if transfers and not isinstance(operands[buffer.key], DeviceArray):
                yield f"{_name(call, buffer)}, to the device"
    keys = call.plan.descriptor.keys("argument")
    inputs = [None if key >= len(operands) or call.accesses[key].why_copied else operands[key] for key in keys]
    for key, out in enumerate(call.call.outs or [None] * len(results)):
        if transfers and not (isinstance(out, DeviceArray) or (out is None and call.resident)):
            yield f"result {key}, from the device"
        if out is not None and (why := call.device.why_indirect(call.plan, inputs, key, out)):
            yield f"result {key}, to out, because {why}"
