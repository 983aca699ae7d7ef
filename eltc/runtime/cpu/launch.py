"""Calls CPU code on NumPy's own memory."""

from __future__ import annotations

import functools
import itertools
import operator
import os
from collections.abc import Sequence
from typing import Any

import iree.runtime as ireert

from eltc.base import dtypes
from eltc.base.dtypes import Array
from eltc.base.errors import ArgumentError
from eltc.base.layout import Layout
from eltc.base.process import Cache
from eltc.runtime.arrays import OperandAccess, addresses, memory_at
from eltc.runtime.cpu import team
from eltc.runtime.outs import deliver, has_layout
from eltc.runtime.plan import LaunchPlan
from eltc.runtime.pool import allocator
from eltc.runtime.program import Program

_MAX_THREADS = 64  # IREE's own limit
_THREADED_WORK = 6_000_000  # about 100 µs on one core; waking the others takes a third of that
_HEAD_START = 1_200_000  # the work that the caller does while the others wake
_MAX_TEAM_WORK = 60_000_000  # beyond this, IREE's balancing of the load is worth its slower start
_MAX_LISTS = 16
_MEMORY = int(ireert.MemoryType.HOST_LOCAL) | int(ireert.MemoryType.DEVICE_VISIBLE)
_USAGE = int(ireert.BufferUsage.DEFAULT)
_NO_RESULTS = ireert.VmVariantList(0)
_devices: Cache[int, Any] = Cache(_MAX_THREADS)


def threads_for(work: int) -> int:
    text = os.environ.get("ELTC_NUM_THREADS", "").strip()
    if text and not (text.isascii() and text.isdigit() and len(text) < 9 and int(text) > 0):
        raise ArgumentError(f"ELTC_NUM_THREADS is {text!r}; accepted: a positive integer")
    if work < _THREADED_WORK:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(text or cores), _MAX_THREADS)


def hal_device(threads: int) -> Any:
    def open_device() -> Any:
        if threads == 1:
            return ireert._binding.create_hal_driver("local-sync").create_default_device()
        # The thread count is a global flag, read when a driver is made. A cached driver would survive a fork.
        ireert.flags.parse_flags(f"--task_topology_group_count={threads}")
        return ireert._binding.create_hal_driver("local-task").create_default_device()

    return _devices.make(threads, open_device)


class CpuLaunch:
    """Importing buffers costs more than a small kernel, and allocators hand out the same addresses again and again.
    So IREE's argument lists are kept, by the addresses in them. They own no memory.
    """

    def __init__(self, program: Program, plan: LaunchPlan, accesses: Sequence[OperandAccess], outs: Sequence[Any]):
        threads = threads_for(plan.work)
        self._cuts = _cuts(plan, threads)
        self._device = hal_device(1 if self._cuts else threads)
        self._invoke, self._function = program.entry(plan.entry, self._device)
        if self._cuts:
            self._invoke = functools.partial(team.team_of(threads).run, self._invoke)
        self._plan, self._accesses = plan, accesses
        scratch = [Layout.dense(dtypes.U8, (length,)) for length in plan.scratch]
        self._allocators = [allocator(layout) for layout in (*plan.results, *scratch)]
        self._copies = any(access.why_copied for access in accesses)
        direct = (out is not None and has_layout(out, layout) for layout, out in zip(plan.results, outs))
        self._writes_outs = all(direct) and not scratch
        self._lists: dict[tuple[int, ...], Any] = {}

    def run(self, inputs: Sequence[Array], outs: Sequence[Any]) -> Sequence[Array]:
        if self._copies:
            inputs = [access.readable(array) for access, array in zip(self._accesses, inputs)]
        # New arrays are the results followed by any scratch arrays.
        written = outs if outs and self._writes_outs else list(map(operator.call, self._allocators))
        key = addresses(*inputs, *written)
        if (arguments := self._lists.get(key)) is None and (arguments := self._import(key)) is None:
            written = list(map(operator.call, self._allocators))
            arguments = self._import(addresses(*inputs, *written))
        self._invoke(self._function, arguments, _NO_RESULTS)
        if written is outs:
            return outs
        return list(map(deliver, written, outs)) if outs else written[: len(self._plan.results)]

    def _import(self, starts: tuple[int, ...]) -> Any:
        """The argument list for arrays at these addresses, or None if a result would spoil an input."""
        plan, count = self._plan, len(self._accesses)
        spans = [
            (first - access.layout.byte_offset, access.layout.nbytes) for first, access in zip(starts, self._accesses)
        ]
        overwrites = False
        for key in plan.written:
            start, length = starts[count + key], plan.results[key].nbytes
            for i, (other, other_length) in enumerate(spans):
                if start < other + other_length and other < start + length:
                    if other != start or i not in plan.descriptor.overwritable:
                        return None
                    overwrites = True
            spans.append((start, length))
        spans += zip(starts[count + len(plan.results) :], plan.scratch)
        if self._cuts:
            arguments = []
            for first, end in itertools.pairwise(self._cuts):
                ranges, sizes = plan.slab(first, end - first, [length for _, length in spans])
                parts = [(start + offset, length) for (start, _), (offset, length) in zip(spans, ranges)]
                arguments.append(self._list(parts, sizes, overwrites))
        else:
            arguments = self._list(spans, plan.sizes, overwrites)
        if len(self._lists) >= _MAX_LISTS:
            self._lists.clear()
        self._lists[starts] = arguments
        return arguments

    def _list(self, spans: Sequence[tuple[int, int]], sizes: Sequence[int], overwrites: bool) -> Any:
        arguments = ireert.VmVariantList(len(spans) + len(sizes) + 1)
        wrap = self._device.allocator.import_host_allocation
        for start, length in spans:
            arguments.push_ref(wrap(memory_at(start, max(length, 1)), _MEMORY, _USAGE).ref)
        for number in (*sizes, int(overwrites)):
            arguments.push_int(number)
        return arguments


def _cuts(plan: LaunchPlan, threads: int) -> list[int]:
    """Where a team's shares of the outermost loop start and end. Empty for a call that a team does not suit."""
    if plan.descriptor.slabs is None or not 1 < threads <= team.MAX_THREADS or plan.work > _MAX_TEAM_WORK:
        return []
    total = plan.values[plan.descriptor.slabs.size]
    granule = 64 if total >= 4096 else 1  # so that no two threads write one cache line
    share = total * (plan.work - _HEAD_START) // (plan.work * threads) // granule * granule
    starts = [(total - share * i) // granule * granule for i in reversed(range(1, threads))]
    return [0, *starts, total] if share >= 8 else []
