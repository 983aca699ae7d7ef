"""A call's plan, in words."""

from __future__ import annotations

import math
from collections.abc import Iterator

from eltc import symbolic
from eltc.fixed_point.calls import FixedPoint
from eltc.lowering.plan import Dispatch
from eltc.lowering.schedule import Generic
from eltc.lowering.unfold import Buffer
from eltc.runtime.device_array import DeviceArray
from eltc.runtime.host import threads_for
from eltc.specialize import Specialization


class _Printed(str):
    """Text that a prompt does not echo, since it has been printed."""

    def _ipython_display_(self) -> None:
        pass

    def __repr__(self) -> str:
        return ""


def explain(call: Specialization) -> str:
    lines = [f"{call.call.name} on {call.target.name}"]
    if isinstance(call, FixedPoint):
        lines.append("arithmetic: fixed point, which gives the same result for every value of the operands")
    for key, (dtype, shape, order) in enumerate(call.recipe.results):
        stored = "C order" if list(order) == sorted(order) else f"axes stored in the order {order}"
        lines.append(f"result {key}: {dtype}{list(shape)}, {stored}")
    dispatches = [d for d in call.code.dispatches if all(symbolic.evaluate(n, call.plan.sizes) for n in d.extents)]
    lines.append(f"dispatches: {len(dispatches)}")
    moved = 0
    for dispatch in dispatches:
        extents = [symbolic.evaluate(extent, call.plan.sizes) for extent in dispatch.extents]
        lines.append(f"  loops: {' x '.join(map(str, extents))}; {_schedule(dispatch)}")
        for verb, accesses in (("reads", dispatch.stage.reads), ("writes", dispatch.stage.writes)):
            for buffer, address in accesses:
                if buffer is None or buffer.role == "numbers":
                    continue
                strides = [symbolic.evaluate(stride, call.plan.sizes) for stride in address.strides]
                irregular = address.irregular != 0
                nbytes = buffer.dtype.itemsize * math.prod(n for n, s in zip(extents, strides) if s or irregular)
                how = "at computed indexes" if irregular else f"{_pattern(strides)}, strides {strides}"
                lines.append(f"    {verb} {_name(call, buffer)}: {buffer.dtype}, {how}, {nbytes} bytes")
                moved += nbytes
    copies = list(_copies(call))
    lines += [f"copies: {len(copies)}", *(f"  {text}" for text in copies)]
    if call.target.cpu is not None:
        lines.append(f"threads: {threads_for(call.recipe.work)}")
    return _Printed("\n".join([*lines, f"bytes moved: {moved}"]))


def _name(call: Specialization, buffer: Buffer) -> str:
    return call.call.graph.arguments[buffer.key].label if buffer.role == "argument" else f"{buffer.role} {buffer.key}"


def _pattern(strides: list[int]) -> str:
    if not any(strides):
        return "one element"
    return {0: "repeated along the inner loop", 1: "contiguous", -1: "reversed"}.get(strides[-1], "strided")


def _schedule(dispatch: Dispatch) -> str:
    schedule = dispatch.schedule
    if not isinstance(schedule, Generic):
        return f"vector tiles of {list(schedule.tile)}, for {schedule.reason}"
    if schedule.workgroup:
        return f"linalg.generic, workgroups of {list(schedule.workgroup)} threads"
    return f"linalg.generic, blocks of {list(schedule.group_tile)}, vectors of {schedule.thread_tile[-1]}"


def _copies(call: Specialization) -> Iterator[str]:
    on_gpu = call.target.vulkan is not None
    for buffer in call.code.buffers:
        if buffer.role == "argument":
            if reason := call.readings[buffer.key].copied:
                yield f"{_name(call, buffer)}, because {reason}"
            if on_gpu and not isinstance(call.call.operands[buffer.key], DeviceArray):
                yield f"{_name(call, buffer)}, to the device"
    resident = any(isinstance(x, DeviceArray) for x in (*call.call.operands, *call.call.outs))
    for key, (layout, out) in enumerate(zip(call.recipe.results, call.call.outs or [None] * len(call.recipe.results))):
        if on_gpu and not (isinstance(out, DeviceArray) or (out is None and resident)):
            yield f"result {key}, from the device"
        if out is not None and not isinstance(out, DeviceArray) and not layout.describes(out):
            yield f"result {key}, because out has gaps, is reversed or misaligned, or is in another byte order"
