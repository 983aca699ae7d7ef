"""Prepares a dispatch that is one `linalg.generic`."""

from __future__ import annotations

from eltc.base import symbolic
from eltc.lowering.backend import Backend
from eltc.lowering.emit.body import emit_body, parameter_names
from eltc.lowering.emit.indexing import IndexCode
from eltc.lowering.emit.linearize import combining
from eltc.lowering.forms.dispatches import Dispatch, Generic
from eltc.lowering.forms.mlir import Executable, GenericCode, GenericOperand
from eltc.lowering.forms.steps import Access
from eltc.runtime.descriptor import OPAQUE_ONE

_MAX_WORKGROUPS = 65535  # along one axis, as Vulkan promises


def emit_generic(dispatch: Dispatch, schedule: Generic, backend: Backend, block: int = 0) -> Executable:
    """Builds a dispatch as a `linalg.generic`.

    With a `block`, the workload is the number of workgroups, each of which takes that many outermost steps.
    """
    extents, stage, buffers = dispatch.extents, dispatch.stage, dispatch.stage.buffers
    reads = stage.reads
    computed = [i for i, read in enumerate(reads) if read.buffer is None or not read.address.is_dense(extents)]
    assert all(write.address.is_dense(extents) for write in stage.writes)
    # IREE drops a loop that it knows to run once, and the schedule with it.
    reduced = [len(extents) - 1] if stage.reduction else []
    # It keeps a count of workgroups within a GPU's limit only if it does not know that count.
    is_large = bool(schedule.workgroup) and symbolic.estimate(symbolic.product(extents)) > _MAX_WORKGROUPS
    opaque = [axis for axis, n in enumerate(extents) if n == 1 or (is_large and isinstance(n, int))]
    dynamic = [
        axis
        for axis, extent in enumerate(extents)
        if not isinstance(extent, int) or axis in opaque or (block and axis == 0) or axis in reduced
    ]
    offsets = (access.address.offset for access in stage.accesses)
    sizes = parameter_names(*offsets, *(reads[i].address.expression() for i in computed), first=len(dynamic))
    # IREE makes a copy, outside the schedule, of a result that equals an input or another result, and then fails.
    body = emit_body(dispatch, backend, computed, sizes, distinct_results=True)
    prologue = IndexCode("t", sizes)

    def operand(name: str, access: Access) -> GenericOperand:
        assert access.buffer is not None
        binding, axes, offset = buffers.index(access.buffer), access.address.axes, access.address.offset
        shape = [None if axis in dynamic else symbolic.estimate(extents[axis]) for axis in axes]
        start = prologue.emit(offset * access.buffer.dtype.itemsize if axes else offset)
        return GenericOperand(name, binding, body.bindings[binding], axes, shape, start)

    direct = [operand(f"x{i}", read) for i, read in enumerate(reads) if i not in computed]
    # A loop takes its extent from an operand, and reads at computed addresses are none. This one is never read.
    direct += [GenericOperand("steps", 0, body.bindings[0], reduced, [None], prologue.emit(0))] if reduced else []
    uniforms = [each for each in direct if not each.axes]
    gathered = [buffers.index(buffer) for i in computed if (buffer := reads[i].buffer) is not None]
    code = GenericCode(
        body,
        parameters=len(dynamic) + len(sizes),
        dynamic=dynamic,
        rank=len(extents),
        inputs=[each for each in direct if each.axes],
        uniforms=uniforms,
        outputs=[operand(f"y{i}", write) for i, write in enumerate(stage.writes)],
        flat=sorted({*gathered, *(each.binding for each in uniforms)}),
        prologue=prologue.steps,
        schedule=schedule,
        block=block,
        reduction=stage.reduction and combining(stage.reduction),
    )
    passed = [extents[axis] * (symbolic.symbol(OPAQUE_ONE) if axis in opaque else 1) for axis in dynamic]
    workload = [symbolic.ceildiv(extents[0], block)] if block else passed
    return Executable(code, buffers, workload, [*passed, *map(symbolic.symbol, sizes)])
