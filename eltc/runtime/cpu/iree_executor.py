"""Runs CPU code through IREE's virtual machine and thread pool."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import iree.runtime as ireert

from eltc.base import dtypes
from eltc.base.dtypes import Array
from eltc.base.layout import Layout
from eltc.base.process import Cache
from eltc.runtime.arrays import OperandAccess, buffer_of
from eltc.runtime.cpu import threads
from eltc.runtime.cpu.launch import CpuLaunch
from eltc.runtime.outs import overlap
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.pool import new_array
from eltc.runtime.program import Program

_WORTH_THE_POOL_NANOSECONDS = 200_000  # the caller sleeps while the pool works, and waking both takes half of this
_STACK_BYTES = 40 << 20  # as in the launcher's stack.c. IREE's own 128 KB overflow on a body that keeps much alive
_MEMORY = int(ireert.MemoryType.HOST_LOCAL) | int(ireert.MemoryType.DEVICE_VISIBLE)
_USAGE = int(ireert.BufferUsage.DEFAULT)

_devices: Cache[int, Any] = Cache(threads.MAX_THREADS)


def thread_count(plan: LaunchPlan) -> int:
    limit = threads.thread_limit()
    return limit if plan.value_of(threads.nanoseconds(plan.work)) >= _WORTH_THE_POOL_NANOSECONDS else 1


def hal_device(count: int) -> Any:
    def open_device() -> Any:
        if count == 1:
            return ireert._binding.create_hal_driver("local-sync").create_default_device()
        # These flags are global, and read when a driver is made. A cached driver would survive a fork.
        ireert.flags.parse_flags(f"--task_topology_group_count={count}", f"--task_worker_stack_size={_STACK_BYTES}")
        return ireert._binding.create_hal_driver("local-task").create_default_device()

    return _devices.make(count, open_device)


class IreeLaunch(CpuLaunch):
    def __init__(self, program: Program, plan: LaunchPlan, accesses: Sequence[OperandAccess]):
        super().__init__(plan, accesses)
        self._program, self._threads, self._sizes = program, thread_count(plan), plan.sizes
        self._written = plan.written
        self._racing = [pair for pair in plan.descriptor.overwrites if plan.descriptor.races(pair[1])]
        self._scratch = [Layout.dense(dtypes.U8, (length,)) for length in plan.scratch]

    def _execute(self, inputs: Sequence[Array], results: Sequence[Array], *, overwrites: bool) -> Sequence[Array]:
        plan, device = self._plan, hal_device(self._threads)
        results = results or [*map(new_array, plan.results)]
        read = [buffer_of(array, access.layout) for array, access in zip(inputs, self._accesses)]
        for key, position in self._racing:
            if overwrites and overlap(results[key], read[position]):
                read[position] = read[position].copy()
        buffers = [
            *read,
            *(buffer_of(results[key], plan.results[key]) for key in self._written),
            *map(new_array, self._scratch),
        ]
        arguments = ireert.VmVariantList(len(buffers) + len(self._sizes) + 1)
        for buffer in buffers:
            nonempty = buffer if buffer.size else bytearray(1)  # IREE imports no empty buffer
            arguments.push_ref(device.allocator.import_host_allocation(nonempty, _MEMORY, _USAGE).ref)
        for number in (*self._sizes, int(overwrites)):
            arguments.push_int(number)
        self._program.invoke(plan.entry, device, arguments)
        return results
