"""Chooses how a call runs: on the CPU, on a GPU, or not at all because its results are empty."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from eltc.dtypes import Array
from eltc.runtime.arrays import Reading, View
from eltc.runtime.device_array import DeviceArray
from eltc.runtime.gpu import GpuLaunch
from eltc.runtime.host import HostLaunch
from eltc.runtime.pool import allocator
from eltc.runtime.program import Program
from eltc.runtime.recipe import Launch, Recipe
from eltc.runtime.vulkan import Device


def reading(array: Array | DeviceArray, *, on_gpu: bool, c_order: bool = False) -> Reading:
    if isinstance(array, DeviceArray):
        return Reading(View.dense(array.shape), array.nbytes)
    return Reading.of(array, gaps=not on_gpu, c_order=c_order)


def prepare(
    program: Callable[[], Program],
    recipe: Recipe,
    readings: Sequence[Reading],
    outs: Sequence[Any],
    device: Device | None,
    resident: bool,
) -> Launch:
    """`outs` only show the layout of later ones. With `resident`, new results stay on `device`."""
    if recipe.is_empty:
        return lambda inputs, outs: _empty_results(recipe, outs, device if resident else None)
    if device is None:
        return HostLaunch(program(), recipe, readings, outs).run
    return GpuLaunch(program(), recipe, readings, device, resident).run


def _empty_results(recipe: Recipe, outs: Sequence[Any], device: Device | None) -> list[Any]:
    fresh = [
        allocator(layout)() if device is None else DeviceArray(device.allocate(0), layout.dtype, layout.shape)
        for layout in recipe.results
    ]
    return [new if out is None else out for new, out in zip(fresh, outs)] if outs else fresh
