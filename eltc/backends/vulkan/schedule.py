"""How a loop nest is spread over a GPU's threads. No rule looks at which ops the body has."""

from __future__ import annotations

from collections.abc import Sequence

from eltc.backends.vulkan.target import Vulkan
from eltc.base import symbolic
from eltc.base.symbolic import Shape, Size
from eltc.lowering.forms.dispatches import Generic
from eltc.lowering.forms.loops import Address
from eltc.lowering.forms.steps import Stage
from eltc.lowering.plan.axes import crossing_axis, is_regular, parallel_part, power_of_two_below, small_axes
from eltc.scalar.program import ScalarProgram

_MAX_THREAD_CODE = 2000  # primitives times elements in one thread


def split_and_schedule(
    extents: Shape, stage: Stage, program: ScalarProgram, gpu: Vulkan
) -> list[tuple[Shape, Stage, Generic]]:
    """A dispatch whose threads move 16 bytes per access, and one for the elements that it cannot take."""
    if stage.reduction:  # each thread runs that loop whole
        spread = _one_element_each(extents, stage, gpu)
        return [
            (extents, stage, spread._replace(group_tile=(*spread.group_tile, 0), thread_tile=(*spread.thread_tile, 0)))
        ]
    inner = len(extents) - 1
    streamed = [a for a in stage.accesses if a.buffer and a.address.strides[inner] != 0]
    lanes = max(4, 16 // min(access.buffer.dtype.itemsize for access in streamed if access.buffer))
    if lanes * program.cost > _MAX_THREAD_CODE:
        lanes = 4
    aligned = all(access.address.strides[inner] == 1 for access in streamed)
    is_simple = not program.has_control_flow and lanes * program.cost <= _MAX_THREAD_CODE
    is_tiny = isinstance(elements := symbolic.product(extents), int) and elements < lanes * gpu.workgroup_size
    if is_tiny or not (aligned and is_simple and is_regular(stage, extents)):
        return [(extents, stage, _one_element_each(extents, stage, gpu))]

    length = extents[inner]
    if inner == 0:
        body, rest, skipped = length // lanes, length % lanes, length // lanes * lanes
    else:  # rows start on a vector only if their length is a multiple of it; one of the two gets them all
        ragged = symbolic.minimum(length % lanes, 1)
        body, rest, skipped = length // lanes * (1 - ragged), length * ragged, 0
    body_extents, rest_extents = (*extents[:inner], body, lanes), (*extents[:inner], rest)
    vectors = stage.with_addresses(lambda a: _relaid(a, [*a.axes, *[inner + 1] * (inner in a.axes)], body_extents, 0))
    vectors = vectors.with_addresses(_by_elements_if_shifted)
    scalars = stage.with_addresses(lambda a: _relaid(a, a.axes, rest_extents, skipped if inner in a.axes else 0))
    spread = _one_element_each(body_extents[:-1], stage, gpu)
    parts = [
        (body_extents, vectors, Generic((*spread.group_tile, 0), (*spread.thread_tile, 0), spread.workgroup)),
        (rest_extents, scalars, _one_element_each(rest_extents, stage, gpu)),
    ]
    return [part for part in parts if part[0][inner] != 0]


def _by_elements_if_shifted(address: Address) -> Address:
    """A vector must be aligned, so an operand such as x[1:] is read at computed addresses."""
    return address if address.offset == 0 or not address.axes else Address(0, address.strides, address.offset)


def _relaid(address: Address, axes: Sequence[int], extents: Shape, skipped: Size) -> Address:
    return Address(address.offset + skipped, symbolic.dense_strides(extents, axes))


def _one_element_each(extents: Shape, stage: Stage, gpu: Vulkan) -> Generic:
    """One element per thread, with neighbouring threads on the fastest axes of the result and the operands."""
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
        threads[axis] = min(extent if isinstance(extent, int) else wanted, wanted, room)
        room = power_of_two_below(room // max(threads[axis], 1))
    spread = [axis for axis in sorted(threads, reverse=True) if threads[axis] > 1]
    return Generic(
        tuple(max(threads.get(axis, 1), 1) for axis in range(len(extents))),
        tuple(int(axis in spread) for axis in range(len(extents))),
        (*(threads[axis] for axis in spread), 1, 1, 1)[:3],
        vectorized=False,
    )
