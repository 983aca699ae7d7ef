"""All tuning: how a loop nest is tiled, vectorized and spread over threads.

A schedule is chosen from the nest's strides, the size of its body and the target file. No rule looks at
which ops the body has.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from eltc import symbolic
from eltc.lowering.decompose import Program
from eltc.lowering.nest import Address, Loop
from eltc.lowering.stages import Stage
from eltc.symbolic import Shape, Size
from eltc.targets import Cpu, Vulkan

SMALL_AXIS = 32  # an inner axis up to this long is compiled in, and held whole in a vector
_MAX_FOLDED = 64  # elements of all the small axes of one tile
_LONG_ROW = 512  # on shorter rows, IREE's scalar remainder costs more than the rest of the row
_MAX_TILE_CODE = 6000  # primitives times registers in one tile
_MAX_GPU_CODE = 2000  # primitives times elements in one GPU thread


class Generic(NamedTuple):
    """One `linalg.generic`, tiled by IREE. A tile size of 0 leaves a loop whole."""

    group_tile: tuple[int, ...]
    thread_tile: tuple[int, ...]
    workgroup: tuple[int, ...] = ()  # on a GPU
    vectorized: bool = True


class Tiled(NamedTuple):
    """The CPU's vector template: each tile is loaded in contiguous pieces and shuffled into place."""

    tile: tuple[int, ...]  # a loop other than the two below is whole in the tile, or has 1
    column: int  # the loop that vectors run along
    row: int | None  # the loop around it in a workgroup
    block: tuple[int, int]  # a workgroup's rows, or 0 for as many as fill it, and columns
    reason: str


class Choice(NamedTuple):
    schedule: Generic | Tiled
    static: frozenset[int]  # loops whose extents the code depends on


def _is_small(extent: Size) -> bool:
    return isinstance(extent, int) and extent <= SMALL_AXIS


def _small_axes(extents: Shape, addresses: Sequence[Address]) -> tuple[list[int], int]:
    """The short axes that are fastest in the result or in a streamed operand, and the axis after them."""
    small: list[int] = []

    def take(axes: Sequence[int]) -> bool:
        joined = [*small, *(axis for axis in axes if axis not in small)]
        fits = all(_is_small(extents[axis]) for axis in joined)
        if fits := fits and math.prod(symbolic.estimate(extents[axis]) for axis in joined) <= _MAX_FOLDED:
            small[:] = joined
        return fits

    column = len(extents) - 1
    while column > 0 and take([column]):
        column -= 1
    for address in addresses:
        if column in (axes := address.axes):
            take(axes[axes.index(column) + 1 :])
    return small, column


def _crossing_axis(addresses: Sequence[Address], small: Sequence[int], column: int) -> int | None:
    """The fastest axis of a transposed operand: one that strides along the column."""
    for address in addresses:
        axes = [axis for axis in address.axes if axis not in small]
        if column in axes[:-1]:
            return axes[-1]
    return None


def _is_regular(stage: Stage, extents: Shape) -> bool:
    return all(a.buffer is not None and a.address.is_dense(extents) for a in (*stage.reads, *stage.writes))


def _addresses(stage: Stage) -> list[Address]:
    return [access.address for access in (*stage.writes, *stage.reads) if access.buffer is not None]


def _power_of_two_below(number: int) -> int:
    return 1 << max(number, 1).bit_length() - 1


def for_cpu(loops: Sequence[Loop], stage: Stage, program: Program, cpu: Cpu, *, any_length: bool) -> Choice:
    """With `any_length`, the code must serve calls with other lengths too."""
    extents = tuple(loop.extent for loop in loops)
    addresses = _addresses(stage)
    small, column = _small_axes(extents, addresses)
    crossing = _crossing_axis(addresses, small, column)
    static = frozenset([*small, *(axis for axis, loop in enumerate(loops) if loop.fixed)])
    register = max(cpu.vector_bytes // program.widest, 1)
    # Several registers at once hide latency, and let narrow types fill theirs.
    lanes = register * (4 if program.cost <= 40 else 2)
    lanes = min(lanes, max(cpu.vector_bytes, 32))  # IREE's masked remainder costs compile time for each lane
    grain = _power_of_two_below(min(max(2**19 // program.cost, 4096), 32768))
    length = extents[column]
    short_rows = len(loops) > 1 and (any_length or not isinstance(length, int) or length < _LONG_ROW)
    reasons = {
        "a branch or loop in the body": program.has_control_flow,
        "a small inner axis": bool(small),
        "a transposed operand": crossing is not None,
        "strided, reversed or packed operands": not _is_regular(stage, extents),
        "rows that may be short": short_rows,
    }
    if not any(reasons.values()):
        group = [1] * (len(loops) - 2) + [8] * (len(loops) > 1) + [grain]
        return Choice(Generic(tuple(group), (*[1] * (len(loops) - 1), lanes)), static)

    tile = [symbolic.estimate(extent) if axis in small else 1 for axis, extent in enumerate(extents)]
    folded = math.prod(tile)
    lanes = min(lanes, SMALL_AXIS)
    if crossing is not None and not small:
        # Rows that are a power of two apart share a cache set, and 8 of each operand would overflow it.
        tile[column], tile[crossing] = 8, 4 if program.widest >= 4 else 8
    elif any(axis < column for axis in small):
        tile[column] = lanes  # each plane of the result gets whole vectors
    elif small:
        tile[column] = max(register, lanes // 2) // math.gcd(max(register, lanes // 2), folded)
    else:
        tile[column] = min(lanes, max(register, 16)) if short_rows else lanes
    while tile[column] > 1 and math.prod(tile) * program.cost > _MAX_TILE_CODE * register:
        tile[column] //= 2
    others = [axis for axis in range(len(loops)) if axis != column and axis not in small]
    row = crossing if crossing is not None else others[-1] if others else None
    columns = max(_power_of_two_below(grain // folded), tile[column])
    # Runs of 1,024 let the prefetcher work, and 64 of them still fit a core's cache.
    block = (64, min(columns, 1024)) if crossing is not None else (0, columns)
    reason = next(reason for reason, holds in reasons.items() if holds)
    return Choice(Tiled(tuple(tile), column, row, block, reason), static)


def gpu_static_axes(loops: Sequence[Loop], stage: Stage) -> frozenset[int]:
    small, _ = _small_axes(tuple(loop.extent for loop in loops), _addresses(stage))
    return frozenset([*small, *(axis for axis, loop in enumerate(loops) if loop.fixed)])


def for_gpu(extents: Shape, stage: Stage, program: Program, gpu: Vulkan) -> list[tuple[Shape, Stage, Generic]]:
    """A dispatch whose threads move 16 bytes per access, and one for the elements that it cannot take."""
    inner = len(extents) - 1
    streamed = [a for a in (*stage.reads, *stage.writes) if a.buffer and a.address.strides[inner] != 0]
    lanes = max(4, 16 // min(access.buffer.dtype.itemsize for access in streamed if access.buffer))
    if lanes * program.cost > _MAX_GPU_CODE:
        lanes = 4
    aligned = all(access.address.offset == 0 and access.address.strides[inner] == 1 for access in streamed)
    is_simple = not program.has_control_flow and lanes * program.cost <= _MAX_GPU_CODE
    is_tiny = isinstance(elements := symbolic.product(extents), int) and elements < lanes * gpu.workgroup_size
    if is_tiny or not (aligned and is_simple and _is_regular(stage, extents)):
        return [(extents, stage, _gpu_threads(extents, stage, gpu))]

    length = extents[inner]
    if inner == 0:
        body, rest, skipped = length // lanes, length % lanes, length // lanes * lanes
    else:  # rows start on a vector only if their length is a multiple of it; one of the two gets them all
        ragged = symbolic.minimum(length % lanes, 1)
        body, rest, skipped = length // lanes * (1 - ragged), length * ragged, 0
    body_extents, rest_extents = (*extents[:inner], body, lanes), (*extents[:inner], rest)
    vectors = stage.moved(lambda a: _relaid(a, [*a.axes, *[inner + 1] * (inner in a.axes)], body_extents, 0))
    scalars = stage.moved(lambda a: _relaid(a, a.axes, rest_extents, skipped if inner in a.axes else 0))
    spread = _gpu_threads(body_extents[:-1], stage, gpu)
    parts = [
        (body_extents, vectors, Generic((*spread.group_tile, 0), (*spread.thread_tile, 0), spread.workgroup)),
        (rest_extents, scalars, _gpu_threads(rest_extents, stage, gpu)),
    ]
    return [part for part in parts if part[0][inner] != 0]


def _relaid(address: Address, axes: Sequence[int], extents: Shape, skipped: Size) -> Address:
    return Address(address.offset + skipped, symbolic.dense_strides(extents, axes))


def _gpu_threads(extents: Shape, stage: Stage, gpu: Vulkan) -> Generic:
    """One element per thread, with neighbouring threads on the fastest axes of the result and the operands."""
    addresses = _addresses(stage)
    small, column = _small_axes(extents, addresses)
    crossing = _crossing_axis(addresses, small, column)
    long_axes = [column, *([crossing] if crossing is not None else [column - 1] * (column > 0))]
    threads: dict[int, int] = {}
    room: int = gpu.workgroup_size
    axes = list(dict.fromkeys([*small[:2], *long_axes]))[:3]
    for axis in axes:
        extent = extents[axis]
        wanted = room if axis == axes[-1] else 16 if crossing is not None else 32
        threads[axis] = min(extent if isinstance(extent, int) else wanted, wanted, room)
        room = _power_of_two_below(room // max(threads[axis], 1))
    spread = [axis for axis in sorted(threads, reverse=True) if threads[axis] > 1]
    return Generic(
        tuple(max(threads.get(axis, 1), 1) for axis in range(len(extents))),
        tuple(int(axis in spread) for axis in range(len(extents))),
        (*(threads[axis] for axis in spread), 1, 1, 1)[:3],
        vectorized=False,
    )
