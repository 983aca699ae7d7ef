"""Prepares a dispatch that is one `linalg.generic`."""

from __future__ import annotations

from eltc import symbolic
from eltc.lowering.emit_dispatch import OPAQUE_ONE, Context, Emitter, Executable, size_names
from eltc.lowering.indexing import IndexCode
from eltc.lowering.schedule import Generic
from eltc.lowering.stages import Access


def emit_generic(emitter: Emitter, schedule: Generic) -> Executable:
    extents, reads, writes = emitter.extents, emitter.stage.reads, emitter.stage.writes
    computed = [i for i, read in enumerate(reads) if read.buffer is None or not read.address.is_dense(extents)]
    assert all(write.address.is_dense(extents) for write in writes)
    # IREE drops a loop that it knows to run once, and the schedule with it.
    dynamic = [axis for axis, extent in enumerate(extents) if not isinstance(extent, int) or extent == 1]
    offsets = (access.address.offset for access in reads + writes)
    sizes = size_names(*offsets, *(reads[i].address.expression() for i in computed), first=len(dynamic))
    prologue = IndexCode("t", sizes)

    def tensor(name: str, access: Access) -> Context:
        assert access.buffer is not None
        axes, offset = access.address.axes, access.address.offset
        return emitter.operand(name, access) | {
            "axes": axes,
            "shape": [None if axis in dynamic else extents[axis] for axis in axes],
            "offset": prologue.emit(offset * access.buffer.dtype.itemsize if axes else offset),
        }

    direct = [tensor(f"x{i}", read) for i, read in enumerate(reads) if i not in computed]
    uniforms = [operand for operand in direct if not operand["axes"]]
    gathered = [emitter.buffers.index(buffer) for i in computed if (buffer := reads[i].buffer) is not None]
    context = emitter.common(computed, sizes, generic=True) | {
        "template": "generic",
        "parameters": len(dynamic) + len(sizes),
        "dynamic": dynamic,
        "rank": len(extents),
        "inputs": [operand for operand in direct if operand["axes"]],
        "uniforms": uniforms,
        "outputs": [tensor(f"y{i}", write) for i, write in enumerate(writes)],
        "flat": sorted({*gathered, *(operand["binding"] for operand in uniforms)}),
        "prologue": prologue.steps,
        "schedule": schedule._asdict(),
    }
    workload = [symbolic.symbol(OPAQUE_ONE) if extents[axis] == 1 else extents[axis] for axis in dynamic]
    return Executable(context, emitter.buffers, workload, [*workload, *map(symbolic.symbol, sizes)])
