"""How a `linalg.generic` is spread over a GPU's threads, one element to each."""

from __future__ import annotations

from eltc.backends.vulkan.target import Vulkan
from eltc.base.symbolic import Shape
from eltc.lowering.forms.dispatches import Generic
from eltc.lowering.forms.steps import Stage
from eltc.lowering.plan.axes import crossing_axis, parallel_part, power_of_two_below, small_axes

_MAX_DEPTH = 64  # threads along z, as Vulkan promises


def generic_schedule(extents: Shape, stage: Stage, gpu: Vulkan) -> Generic:
    """Neighbouring threads are on the fastest axes of the result and the operands. Each runs a reduced loop whole."""
    extents, addresses = parallel_part(extents, stage)
    small, column = small_axes(extents, addresses)
    crossing = crossing_axis(addresses, small, column)
    long_axes = [column, *([crossing] if crossing is not None else [column - 1] * (column > 0))]
    threads: dict[int, int] = {}
    room: int = gpu.workgroup_size
    axes = list(dict.fromkeys([*small[:2], *long_axes]))[:3]
    for axis in axes:
        extent = extents[axis]
        wanted = room if axis == axes[-1] else 16 if crossing is not None else 32
        wanted = min(wanted, _MAX_DEPTH) if len(axes) == 3 else wanted
        threads[axis] = min(extent if isinstance(extent, int) else wanted, wanted, room)
        room = power_of_two_below(room // max(threads[axis], 1))
    spread, reduced = [axis for axis in sorted(threads, reverse=True) if threads[axis] > 1], [0] * bool(stage.reduction)
    return Generic(
        (*(max(threads.get(axis, 1), 1) for axis in range(len(extents))), *reduced),
        (*(int(axis in spread) for axis in range(len(extents))), *reduced),
        (*(threads[axis] for axis in spread), 1, 1, 1)[:3],
        vectorized=False,
    )
