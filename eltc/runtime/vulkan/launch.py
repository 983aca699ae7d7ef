"""Calls Vulkan code. With device arrays a call only queues its work; with NumPy arrays it copies and waits."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import iree.runtime as ireert
import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import DeviceError
from eltc.runtime.arrays import OperandAccess, as_bytes, buffer_of
from eltc.runtime.device import Device
from eltc.runtime.device_array import DeviceArray
from eltc.runtime.launch import Launch
from eltc.runtime.outs import WHY_NOT_ITS_LAYOUT, WHY_OVERLAPS, deliver, has_layout
from eltc.runtime.plan import LaunchPlan, Slab
from eltc.runtime.pool import new_array
from eltc.runtime.program import Program
from eltc.runtime.vulkan.discovery import reported
from eltc.runtime.vulkan.queue import Allocation, Queue

_OFFSET_ALIGNMENT = 256  # the most that Vulkan lets a device ask for
_MAX_RANGE = 2**31 - _OFFSET_ALIGNMENT  # shaders count in 32 bits


class VulkanMemory(NamedTuple):
    """The memory of a `DeviceArray`."""

    device: Device
    allocation: Allocation

    def read_into(self, data: Array) -> None:
        self.allocation.queue.download(self.allocation, data)


def _allocation(array: DeviceArray) -> Allocation:
    assert isinstance(array._memory, VulkanMemory)
    return array._memory.allocation


def why_indirect(plan: LaunchPlan, inputs: Sequence[Any], key: int, out: Any) -> str | None:
    if not isinstance(out, DeviceArray):
        return None if has_layout(out, plan.results[key]) else WHY_NOT_ITS_LAYOUT
    aliases = ((key, position) for position, array in enumerate(inputs) if array is out)
    return None if plan.descriptor.overwrites.issuperset(aliases) else WHY_OVERLAPS


class VulkanLaunch(Launch):
    def __init__(
        self,
        program: Program,
        plan: LaunchPlan,
        accesses: Sequence[OperandAccess],
        queue: Queue,
        resident: Device | None,
    ):
        """New results are arrays on `resident`, or without it NumPy arrays."""
        self._plan, self._accesses, self._queue, self._resident = plan, accesses, queue, resident
        with reported(f"loading {plan.name} on {queue.name}"):
            program.load(queue.hal)
        self._program = program
        self._nbytes = [layout.nbytes for layout in plan.results]
        lengths = [*(r.layout.nbytes for r in accesses), *(self._nbytes[i] for i in plan.written), *plan.scratch]
        self._slabs = list(_slabs(plan, lengths, queue))

    def run(self, inputs: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
        plan, queue = self._plan, self._queue
        outs = outs or [None] * len(plan.results)
        sources = list(map(self._on_device, self._accesses, inputs))
        results = [
            _allocation(out)
            if isinstance(out, DeviceArray) and not why_indirect(plan, inputs, key, out)
            else queue.allocate(self._nbytes[key])
            for key, out in enumerate(outs)
        ]
        bound = [*sources, *(results[i] for i in plan.written), *map(queue.allocate, plan.scratch)]
        for slab in self._slabs:
            queue.submit(functools.partial(self._invoke_slab, bound, slab), plan.name)
        return [self._deliver(*each) for each in zip(range(len(results)), results, outs)]

    def _on_device(self, access: OperandAccess, array: Array | DeviceArray) -> Allocation:
        if isinstance(array, DeviceArray):
            return _allocation(array)
        return self._queue.upload(buffer_of(access.readable(array), access.layout))

    def _invoke_slab(self, bound: Sequence[Allocation], slab: Slab, wait: Any, signal: Any) -> None:
        ranges, sizes = slab
        arguments = ireert.VmVariantList(3 * len(bound) + len(sizes) + 3)
        for allocation, (offset, length) in zip(bound, ranges):
            arguments.push_ref(allocation.buffer.ref)
            arguments.push_int(offset)
            arguments.push_int(max(-(-length // 16) * 16, 16))  # whole vectors, for which every allocation has room
        for number in (*sizes, 0):
            arguments.push_int(number)
        arguments.push_ref(wait.ref)
        arguments.push_ref(signal.ref)
        self._program.invoke(self._plan.entry, self._queue.hal, arguments)

    def _deliver(self, key: int, result: Allocation, out: Any) -> Array | DeviceArray:
        layout = self._plan.results[key]
        if isinstance(out, DeviceArray):
            if result is not _allocation(out) and layout.nbytes:
                self._queue.copy(result.buffer, 0, _allocation(out).buffer, 0, layout.nbytes)
            return out
        if out is None and self._resident:
            return DeviceArray(VulkanMemory(self._resident, result), layout.dtype, layout.lengths)
        array = out if out is not None and has_layout(out, layout) else new_array(layout)
        self._queue.download(result, as_bytes(np.asarray(array).transpose(layout.order)))
        return deliver(array, out)


def _slabs(plan: LaunchPlan, lengths: Sequence[int], queue: Queue) -> Iterator[Slab]:
    limit = min(queue.abilities.max_buffer_range, _MAX_RANGE)
    if max(lengths) <= limit:
        yield [(0, length) for length in lengths], plan.sizes
        return
    steps = [*map(plan.value_of, slabs.steps)] if (slabs := plan.descriptor.slabs) else [0] * len(lengths)
    granule = _OFFSET_ALIGNMENT // math.gcd(_OFFSET_ALIGNMENT, *steps)
    count = limit // max(*steps, 1) // granule * granule
    if slabs is None or count == 0 or any(n > limit for n, step in zip(lengths, steps) if not step):
        raise DeviceError(
            f"{plan.name}: an array of {max(lengths)} bytes is more than the {limit} that {queue.name} binds, "
            "and this kernel does not walk it in order; call it on parts of the array"
        )
    total = plan.values[slabs.size]
    for first in range(0, total, count):
        yield plan.slab(first, min(count, total - first), lengths)
