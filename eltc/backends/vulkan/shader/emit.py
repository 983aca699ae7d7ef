"""Prepares a dispatch for the shader template."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from eltc.backends.vulkan.legalize import legalize_shader
from eltc.backends.vulkan.schedule import Boxes, Runs, ShortRows
from eltc.backends.vulkan.shader import teams
from eltc.backends.vulkan.shader.builder import Array, Builder, View
from eltc.backends.vulkan.shader.elements import Context
from eltc.backends.vulkan.shader.rows import build_rows
from eltc.backends.vulkan.shader.short_rows import build_short_rows
from eltc.backends.vulkan.shader.tiles import build_boxes, build_runs
from eltc.backends.vulkan.target import Vulkan
from eltc.base import symbolic
from eltc.base.dtypes import F32, F64
from eltc.lowering.forms.dispatches import Dispatch, Fused
from eltc.lowering.forms.mlir import Body, Executable

_EXECUTION_MODES = {
    "special_values": "SignedZeroInfNanPreserve",
    "round_to_nearest": "RoundingModeRTE",
    "subnormals": "DenormPreserve",
}


class ShaderCode(NamedTuple):
    body: Body
    parameters: int
    threads: int
    views: Sequence[View]
    atomic: Sequence[int]
    arrays: Sequence[Array]
    modes: Sequence[tuple[str, int]]  # SPIR-V's float controls, each with the width of float that it is for
    template: str = "vulkan/shader"


def emit_shader(dispatch: Dispatch | Fused, gpu: Vulkan, target: str, *, unrolls: bool) -> Executable:
    """Builds the shader for a dispatch. Its workload is the number of workgroups."""
    buffers, schedule = dispatch.buffers, dispatch.phases[0].schedule
    context = Context(Builder(unrolls=unrolls), buffers, lambda roots: legalize_shader(roots, gpu, target))
    local = dict(dispatch.blocking.local) if isinstance(dispatch, Fused) else {}
    if isinstance(schedule, Runs):
        threads, workgroups = schedule.threads, build_runs(context, dispatch.phases[0], schedule)
    elif isinstance(schedule, Boxes):
        threads, workgroups = schedule.threads, build_boxes(context, dispatch.phases[0], schedule)
    elif isinstance(schedule, ShortRows):
        threads, workgroups = schedule.threads, build_short_rows(context, dispatch.phases, local, schedule.threads)
    else:
        threads, workgroups = teams.THREADS, build_rows(context, dispatch.phases, local)

    types = context.types | {buffer.dtype for buffer in buffers}
    features = {"int64" for dtype in types if dtype.itemsize == 8} | {"float64" for dtype in types if dtype == F64}
    widths = [8 * dtype.itemsize for dtype in (F32, F64) if dtype in context.types]
    controls = [name for name in _EXECUTION_MODES if name in gpu.features and widths]
    modes = [(_EXECUTION_MODES[name], width) for name in controls for width in widths]
    if not context.primitives.isdisjoint(("from_half", "to_half")):
        features.add("float16")
        modes += [(mode, 16) for mode in _EXECUTION_MODES.values()]

    builder, written = context.builder, {write.buffer for phase in dispatch.phases for write in phase.stage.writes}
    count, needs = len(written.intersection(buffers)), sorted([*features, *controls])
    body = Body(["i32"] * len(buffers), count, needs, "i32", (), (), builder.code, (), ())
    code = ShaderCode(
        body, len(builder.parameters), threads, [*builder.views], [*builder.atomic], [*builder.arrays], modes
    )
    return Executable(code, buffers, [workgroups], [*map(symbolic.symbol, builder.parameters)])
