"""Calls Vulkan code. With device arrays a call only queues its work; with NumPy arrays it copies and waits."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import iree.runtime as ireert
import numpy as np

from eltc.dtypes import Array
from eltc.errors import DeviceError
from eltc.runtime.arrays import Reading, as_bytes
from eltc.runtime.device_array import DeviceArray
from eltc.runtime.host import deliver
from eltc.runtime.pool import allocator
from eltc.runtime.program import Program
from eltc.runtime.recipe import Recipe, Slab
from eltc.runtime.vulkan import Allocation, Device, reported

_OFFSET_ALIGNMENT = 256  # the most that Vulkan lets a device ask for
_MAX_RANGE = 2**31 - _OFFSET_ALIGNMENT  # shaders count in 32 bits


class GpuLaunch:
    def __init__(self, program: Program, recipe: Recipe, readings: Sequence[Reading], device: Device, resident: bool):
        """With `resident`, new results are device arrays."""
        self._recipe, self._readings, self._device, self._resident = recipe, readings, device, resident
        with reported(f"loading {recipe.name} on {device.name}"):
            self._invoke, self._function = program.entry(recipe.entry, device.hal)
        self._nbytes = [layout.nbytes for layout in recipe.results]
        lengths = [*(r.length for r in readings), *(self._nbytes[i] for i in recipe.written), *recipe.scratch]
        self._slabs = list(_slabs(recipe, lengths, device))

    def run(self, inputs: Sequence[Any], outs: Sequence[Any]) -> list[Any]:
        recipe, device = self._recipe, self._device
        outs = outs or [None] * len(recipe.results)
        sources = list(map(self._on_device, self._readings, inputs))
        results: list[Allocation] = []
        for out, nbytes in zip(outs, self._nbytes):
            direct = isinstance(out, DeviceArray) and all(
                i in recipe.overwritable for i, other in enumerate(sources + results) if other is out._allocation
            )
            results.append(out._allocation if direct else device.allocate(nbytes))
        bound = [*sources, *(results[i] for i in recipe.written), *map(device.allocate, recipe.scratch)]
        for slab in self._slabs:
            device.submit(functools.partial(self._queue, bound, slab), recipe.name)
        return [self._deliver(*each) for each in zip(range(len(results)), results, outs)]

    def _on_device(self, reading: Reading, array: Array | DeviceArray) -> Allocation:
        if isinstance(array, DeviceArray):
            return array._allocation
        readable = reading.readable(array)
        return self._device.upload(reading.bytes_of(readable))

    def _queue(self, bound: Sequence[Allocation], slab: Slab, wait: Any, signal: Any) -> None:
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
        self._invoke(self._function, arguments, ireert.VmVariantList(0))

    def _deliver(self, key: int, result: Allocation, out: Any) -> Array | DeviceArray:
        layout = self._recipe.results[key]
        if isinstance(out, DeviceArray):
            if result is not out._allocation and layout.nbytes:
                self._device.copy(result.buffer, 0, out._allocation.buffer, 0, layout.nbytes)
            return out
        if out is None and self._resident:
            return DeviceArray(result, layout.dtype, layout.shape)
        array = out if out is not None and layout.describes(out) else allocator(layout)()
        self._device.download(result, as_bytes(np.asarray(array).transpose(layout.order)))
        return deliver(array, out)


def _slabs(recipe: Recipe, lengths: Sequence[int], device: Device) -> Iterator[Slab]:
    limit = min(device.abilities.max_buffer_range, _MAX_RANGE)
    if max(lengths) <= limit:
        yield [(0, length) for length in lengths], recipe.sizes
        return
    steps = recipe.slabs.steps if recipe.slabs else [0] * len(lengths)
    granule = _OFFSET_ALIGNMENT // math.gcd(_OFFSET_ALIGNMENT, *steps)
    count = limit // max(*steps, 1) // granule * granule
    if recipe.slabs is None or count == 0 or any(n > limit for n, step in zip(lengths, steps) if not step):
        raise DeviceError(
            f"{recipe.name}: an array of {max(lengths)} bytes is more than the {limit} that {device.name} binds, "
            "and this kernel does not walk it in order; call it on parts of the array"
        )
    total = recipe.sizes[recipe.slabs.size]
    for first in range(0, total, count):
        yield recipe.slab(first, min(count, total - first), lengths)
