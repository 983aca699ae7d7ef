"""Shaders in which one thread takes a whole short row through several nests."""

from __future__ import annotations

import itertools
from collections.abc import Collection, Sequence

from eltc.backends.vulkan.shader.builder import THREAD, WORKGROUP
from eltc.backends.vulkan.shader.elements import Context, Elements, Point
from eltc.base import symbolic
from eltc.base.symbolic import Size
from eltc.lowering.forms.dispatches import Dispatch
from eltc.runtime.descriptor import Buffer
from eltc.scalar.values import Value


def build_short_rows(context: Context, phases: Sequence[Dispatch], local: Collection[Buffer], threads: int) -> Size:
    """Gives the number of workgroups. The buffers `local` exist only in registers."""
    builder, rows, thread = context.builder, phases[0].extents[0], WORKGROUP * threads + THREAD
    row, known = builder.symbol(thread), dict[Buffer, dict[Size, Value]]()

    def run() -> None:
        for phase in phases:
            elements, writes = Elements(context, phase), phase.stage.writes
            columns = itertools.product(*(range(symbolic.estimate(extent)) for extent in phase.extents[1:]))
            points = [Point((row, *each)) for each in columns]
            results = elements.compute(elements.load(elements.reads, points, known), points)
            for (buffer, address), values in zip(writes, results):
                assert buffer is not None
                known.setdefault(buffer, {}).update(zip((elements.address(address, at) for at in points), values))
            elements.store({i: results[i] for i, write in enumerate(writes) if write.buffer not in local}, points)

    builder.either(thread < builder.value(rows), run)
    return symbolic.ceildiv(rows, threads)
