"""Calls CPU code on NumPy's own memory."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Any

import iree.runtime as ireert
import numpy as np

from eltc import symbolic
from eltc.dtypes import Array
from eltc.errors import ArgumentError, DeviceError
from eltc.runtime.arrays import Reading, address
from eltc.runtime.pool import Allocator
from eltc.runtime.process import Cache
from eltc.runtime.program import Program
from eltc.runtime.recipe import Recipe

_MAX_THREADS = 64  # IREE's own limit
_THREADED_WORK = 6_000_000  # about 100 µs on one core; waking the others takes a third of that
_STAGED_BYTES = 16 << 10  # below this, copying to buffers that IREE already knows beats importing new ones
_MEMORY = int(ireert.MemoryType.HOST_LOCAL) | int(ireert.MemoryType.DEVICE_VISIBLE)
_USAGE = int(ireert.BufferUsage.DEFAULT)
_NOTHING = np.zeros(8, np.uint8)  # stands in for an empty array, which IREE does not import
_List = ireert.VmVariantList
_NO_RESULTS = _List(0)
_devices: Cache[int, Any] = Cache(_MAX_THREADS)


def threads_for(work: int) -> int:
    text = os.environ.get("ELTC_NUM_THREADS", "").strip()
    if text and not (text.isascii() and text.isdigit() and len(text) < 9 and int(text) > 0):
        raise ArgumentError(f"ELTC_NUM_THREADS is {text!r}; accepted: a positive integer")
    if work < _THREADED_WORK:
        return 1
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(int(text or cores), _MAX_THREADS)


def cpu_device(threads: int) -> Any:
    def open_device() -> Any:
        if threads == 1:
            return ireert._binding.create_hal_driver("local-sync").create_default_device()
        # The thread count is a global flag, read when a driver is made. A cached driver would survive a fork.
        ireert.flags.parse_flags(f"--task_topology_group_count={threads}")
        return ireert._binding.create_hal_driver("local-task").create_default_device()

    return _devices.make(threads, open_device)


class HostLaunch:
    def __init__(self, program: Program, recipe: Recipe, readings: Sequence[Reading], outs: Sequence[Any]):
        device = cpu_device(threads_for(recipe.work))
        self._invoke, self._function = program.entry(recipe.entry, device)
        self._import = device.allocator.import_host_allocation
        self._recipe, self._readings = recipe, readings
        self._allocators = [Allocator(layout) for layout in recipe.results]
        self._direct = [
            out is not None and layout.describes(out) for layout, out in zip(recipe.results, outs)
        ]
        self._permuted = [list(layout.order) != sorted(layout.order) for layout in recipe.results]
        lengths = [reading.length for reading in readings] + [layout.nbytes for layout in recipe.results]
        self._has_empty = 0 in lengths
        self._is_small = not self._has_empty and not recipe.scratch and sum(lengths) <= _STAGED_BYTES
        self._stages: list[tuple[list[Array], list[Array], list[Array], Any]] = []

    def __call__(self, inputs: Sequence[Array], outs: Sequence[Any]) -> list[Array]:
        if not self._is_small:
            return self._call_in_place(inputs, outs)
        try:
            stage = self._stages.pop()
        except IndexError:
            stage = self._new_stage(inputs)
        _, copies, results, arguments = stage
        for copy, array in zip(copies, inputs):
            copy[...] = array
        self._invoke(self._function, arguments, _NO_RESULTS)
        if outs:
            results = [
                deliver(result.copy("K") if out is None else result, out)
                for result, out in zip(results, outs)
            ]
        else:
            results = [result.copy("K") for result in results]
        self._stages.append(stage)
        return results

    def _new_stage(self, inputs: Sequence[Array]) -> tuple[list[Array], list[Array], list[Array], Any]:
        memories = [np.zeros(reading.length, np.uint8) for reading in self._readings]
        copies: list[Array] = []
        for memory, array, reading in zip(memories, inputs, self._readings):
            offset, *strides = (
                symbolic.estimate(n) * array.itemsize for n in (reading.view.offset, *reading.view.strides)
            )
            copies.append(np.ndarray(array.shape, array.dtype.newbyteorder("="), memory, offset, strides))
        results = [allocate() for allocate in self._allocators]
        return memories, copies, results, self._arguments(memories, results, False)

    def _call_in_place(self, inputs: Sequence[Array], outs: Sequence[Any]) -> list[Array]:
        memories = [array if r.as_is else r.memory(array) for r, array in zip(self._readings, inputs)]
        overwrites = False
        if outs:
            results: list[Array] = []
            for out, direct, allocate in zip(outs, self._direct, self._allocators):
                if direct and (
                    shared := [i for i, x in enumerate(memories + results) if np.may_share_memory(x, out)]
                ):
                    exact = (
                        i in self._recipe.overwritable and address(memories[i]) == address(out)
                        for i in shared
                    )
                    direct = overwrites = all(exact)
                results.append(out if direct else allocate())
        else:
            results = [allocate() for allocate in self._allocators]
        if self._recipe.scratch:
            scratch = [np.empty(length, np.uint8) for length in self._recipe.scratch]
            arguments = self._arguments(memories, results, overwrites, scratch)
        else:
            arguments = self._arguments(memories, results, overwrites)
        try:
            self._invoke(self._function, arguments, _NO_RESULTS)
        except (RuntimeError, ValueError) as error:
            raise DeviceError(f"{self._recipe.name}: the CPU runtime failed: {error}") from error
        return list(map(deliver, results, outs)) if outs else results

    def _arguments(
        self, inputs: list[Array], results: Sequence[Array], overwrites: bool, scratch: Sequence[Array] = ()
    ) -> Any:
        """The list holds no reference to the arrays: the caller must keep them until the call returns."""
        recipe, permuted = self._recipe, self._permuted
        written = [
            results[i].transpose(recipe.results[i].order) if permuted[i] else results[i]
            for i in recipe.written
        ]
        memories = [*inputs, *written, *scratch]
        if self._has_empty:
            memories = [memory if memory.size else _NOTHING for memory in memories]
        arguments = _List(len(memories) + len(recipe.sizes) + 1)
        for memory in memories:
            arguments.push_ref(self._import(memory, _MEMORY, _USAGE).ref)
        for size in recipe.sizes:
            arguments.push_int(size)
        arguments.push_int(int(overwrites))
        return arguments


def deliver(result: Array, out: Array | None) -> Array:
    if out is None or out is result:
        return result
    out[...] = result
    return out
