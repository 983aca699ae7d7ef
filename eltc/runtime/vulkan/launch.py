"""Calls Vulkan code. With device arrays a call only queues its work; with NumPy arrays it copies and waits."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import iree.runtime as ireert
import numpy as np

from eltc.base.dtypes import Array
from eltc.base.errors import DeviceError
from eltc.runtime.arrays import OperandAccess, as_bytes, buffer_of
from eltc.runtime.descriptor import OFFSET_ALIGNMENT
from eltc.runtime.device import Device
from eltc.runtime.device_array import DeviceArray
from eltc.runtime.launch import Launch
from eltc.runtime.outs import WHY_NOT_ITS_LAYOUT, WHY_OVERLAPS, deliver, has_layout
from eltc.runtime.plan import LaunchPlan, Slab
from eltc.runtime.pool import new_array
from eltc.runtime.program import Program
from eltc.runtime.vulkan.discovery import reported
from eltc.runtime.vulkan.queue import Allocation, Queue, capacity_for

_KEPT_SCRATCH = 1 << 16  # bytes


class VulkanMemory:
    """The memory of a `DeviceArray`."""

    __slots__ = ("allocation", "device", "known")

    def __init__(self, device: Device, allocation: Allocation, known: Array | None = None):
        self.device, self.allocation, self.known = device, allocation, known

    def read_into(self, data: Array) -> None:
        self.allocation.queue.download(self.allocation, data)


_allocation: Callable[[DeviceArray], Allocation] = operator.attrgetter("_memory.allocation")


def why_indirect(plan: LaunchPlan, inputs: Sequence[Any], key: int, out: Any) -> str | None:
    if not isinstance(out, DeviceArray):
        return None if has_layout(out, plan.results[key]) else WHY_NOT_ITS_LAYOUT
    descriptor, aliases = plan.descriptor, (position for position, array in enumerate(inputs) if array is out)
    is_safe = all((key, position) in descriptor.overwrites and not descriptor.races(position) for position in aliases)
    return None if is_safe else WHY_OVERLAPS


class VulkanLaunch(Launch):
    """All that does not change between calls is worked out here, since a warm call runs in Python."""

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
            self._invoke = program.invoker(plan.entry, queue.hal)
        self._results = [(layout.dtype, layout.lengths, capacity_for(layout.nbytes)) for layout in plan.results]
        self._written = plan.written
        # The queue runs in order, so all calls can share small scratch, such as a table.
        self._scratch = [queue.allocate(n) if n <= _KEPT_SCRATCH else n for n in map(capacity_for, plan.scratch)]
        lengths = [*(r.layout.nbytes for r in accesses), *(plan.results[i].nbytes for i in plan.written), *plan.scratch]
        # A range is whole vectors, for which every allocation has room. The last number is the flags.
        self._slabs = [
            ([(offset, max(-(-length // 16) * 16, 16)) for offset, length in ranges], [*sizes, 0])
            for ranges, sizes in _slabs(plan, lengths, queue)
        ]

    def run(self, inputs: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
        queue, resident = self._queue, self._resident
        bound = [
            _allocation(x) if type(x) is DeviceArray else queue.upload(buffer_of(access.readable(x), access.layout))
            for x, access in zip(inputs, self._accesses)
        ]
        if outs:
            results = [self._memory_for(key, out, inputs) for key, out in enumerate(outs)]
        else:
            results = [queue.allocate(capacity) for _, _, capacity in self._results]
        bound += map(results.__getitem__, self._written)
        for scratch in self._scratch:
            bound.append(queue.allocate(scratch) if isinstance(scratch, int) else scratch)
        for slab in self._slabs:
            queue.submit(self._invoke_slab, self._plan.name, bound, slab)
        if resident and not outs:
            own = zip(results, self._results)
            return [DeviceArray(VulkanMemory(resident, result), dtype, shape) for result, (dtype, shape, _) in own]
        return [*map(self._deliver, range(len(results)), results, outs or [None] * len(results))]

    def _memory_for(self, key: int, out: Any, inputs: Sequence[Any]) -> Allocation:
        if type(out) is DeviceArray:
            out._memory.known = None
            if not why_indirect(self._plan, inputs, key, out):
                return _allocation(out)
        return self._queue.allocate(self._results[key][2])

    def _invoke_slab(self, bound: Sequence[Allocation], slab: Slab, wait: Any, signal: Any) -> None:
        ranges, numbers = slab
        arguments = ireert.VmVariantList(3 * len(bound) + len(numbers) + 2)
        push_ref, push_int = arguments.push_ref, arguments.push_int
        for allocation, (offset, length) in zip(bound, ranges):
            push_ref(allocation.ref)
            push_int(offset)
            push_int(length)
        for number in numbers:
            push_int(number)
        push_ref(wait.ref)
        push_ref(signal.ref)
        self._invoke(arguments)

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
    limit = queue.abilities.max_buffer_range
    if plan.descriptor.pieces:
        for ranges, sizes in plan.descriptor.pieces:
            bound = [ranges.get(buffer, (0, min(n, limit))) for buffer, n in zip(plan.descriptor.buffers, lengths)]
            yield bound, [sizes.get(name, plan.values[name]) for name in plan.descriptor.sizes]
        return
    if max(lengths) <= limit:
        yield [(0, length) for length in lengths], plan.sizes
        return
    steps = [*map(plan.value_of, slabs.steps)] if (slabs := plan.descriptor.slabs) else [0] * len(lengths)
    granule = OFFSET_ALIGNMENT // math.gcd(OFFSET_ALIGNMENT, *steps)
    count = limit // max(*steps, 1) // granule * granule
    if slabs is None or count == 0 or any(n > limit for n, step in zip(lengths, steps) if not step):
        raise DeviceError(
            f"{plan.name}: an array of {max(lengths)} bytes is more than the {limit} that {queue.name} binds, "
            "and this kernel cannot run on a part of it at a time; call it on parts of the array"
        )
    total = plan.values[slabs.size]
    for first in range(0, total, count):
        yield plan.slab(first, min(count, total - first), lengths)
