"""Runs CPU code through the C launcher, which calls the dispatches in the `.vmfb` directly."""

from __future__ import annotations

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from eltc.base import dtypes
from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArtifactError
from eltc.base.weak import Fit
from eltc.runtime.arrays import OperandAccess
from eltc.runtime.cpu import threads
from eltc.runtime.cpu.launch import CpuLaunch
from eltc.runtime.descriptor import DispatchCall
from eltc.runtime.launch import Binding
from eltc.runtime.launcher import native
from eltc.runtime.outs import has_layout
from eltc.runtime.plan import LaunchPlan

_NANOSECONDS_PER_THREAD = 1500  # the least share that is worth handing to a spinning worker
_MAX_NUMBER_BYTES = 512  # as in warm_call.c
_EXACT_IN_A_DOUBLE = 2**53 - 1


def _threads_for(call: DispatchCall, plan: LaunchPlan, limit: int) -> int:
    shares = threads.nanoseconds(plan.value_of(call.work)) // _NANOSECONDS_PER_THREAD
    return max(min(limit, shares, plan.value_of(call.workload[0])), 1)


def thread_count(plan: LaunchPlan) -> int:
    limit = threads.thread_limit()
    return max((_threads_for(call, plan, limit) for call in plan.descriptor.dispatches or ()), default=1)


class NativeLaunch(CpuLaunch):
    def __init__(
        self,
        libraries: Mapping[str, native.Library],
        plan: LaunchPlan,
        accesses: Sequence[OperandAccess],
        outs: Sequence[Any],
    ):
        super().__init__(plan, accesses)
        takes_outs = all(out is None or has_layout(out, layout) for out, layout in zip(outs, plan.results))
        self.has_warm_call = takes_outs and not any(access.why_copied for access in accesses)
        descriptor, count, limit = plan.descriptor, len(accesses), threads.thread_limit()
        # To the launcher, embedded constants are inputs like any other.
        buffers = (*descriptor.buffers[:count], *descriptor.embedded, *descriptor.buffers[count:])
        numbers = {buffer: number for number, buffer in enumerate(buffers)}
        result_numbers = {buffer.key: number for buffer, number in numbers.items() if buffer.role == "result"}
        spans = (
            *((access.layout.byte_offset, access.layout.nbytes) for access in accesses),
            *((0, data.nbytes) for data in plan.embedded),
            *((plan.results[key].byte_offset, plan.results[key].nbytes) for key in result_numbers),
            *((0, length) for length in plan.scratch),
        )
        results = tuple(
            (layout.dtype, layout.lengths, layout.byte_strides, result_numbers.get(key, -1))
            for key, layout in enumerate(plan.results)
        )
        overwrites = tuple((result_numbers[key], position) for key, position in descriptor.overwrites)

        def dispatch(call: DispatchCall) -> native._Dispatch:
            name = f"dispatch{call.executable}"
            words = [word for size in call.constants for word in divmod(plan.value_of(size) % 2**64, 2**32)[::-1]]
            bindings, workgroups = tuple(map(numbers.__getitem__, call.bindings)), plan.value_of(call.workload[0])
            duration = threads.nanoseconds(plan.value_of(call.work))
            return libraries[name], name, bindings, (*words, 0), workgroups, _threads_for(call, plan, limit), duration

        try:
            dispatches = tuple(map(dispatch, descriptor.dispatches or ()))
            self._launch = native.Launch(count + len(plan.embedded), spans, results, overwrites, dispatches)
        except (KeyError, ValueError) as error:
            raise ArtifactError(f"{plan.name}: its code does not match its launch descriptor: {error}") from None

    def _execute(self, inputs: Sequence[Array], results: Sequence[Array], *, overwrites: bool) -> Sequence[Array]:
        return self._launch.run((*inputs, *self._plan.embedded), tuple(results), overwrites)

    def warm_call(self, binding: Binding, arguments: Sequence[Any]) -> native.WarmCall | None:
        # The launcher copies the inputs that hold numbers for each call, as one block.
        changing = {use.place[0] for use in binding.numbers if use.place}
        block, sources = b"", list["native._Source"]()
        for position, source in enumerate((*binding.inputs, *self._plan.embedded)):
            if isinstance(source, int):
                sources.append(("argument", source))
            elif position in changing:
                sources.append(("numbers", len(block)))
                block += source.tobytes() + bytes(-source.nbytes % 8)
            else:
                sources.append(("constant", source))
        numbers: list[native._Number] = []
        for argument, dtype, how, place in binding.numbers:
            value = arguments[argument]
            low, high = _plain_range(dtype, how, dtypes.is_float(np.dtype(type(value))))
            plain = value.item() if isinstance(value, np.generic) else value
            if len(block) > _MAX_NUMBER_BYTES or not low <= plain <= high:
                return None
            if place is None or how is Fit.SIDE:  # the side of every number in range is 0
                numbers.append((argument, low, high, None, False, 0))
            else:
                offset = int(sources[place[0]][1]) + place[1] * dtype.itemsize
                numbers.append((argument, low, high, dtype, dtypes.is_integer(dtype), offset))
        out = -1 if binding.out is None else binding.out
        return native.WarmCall(self._launch, tuple(sources), block, tuple(numbers), out, binding.returns_tuple)


@functools.cache
def _plain_range(dtype: DType, how: Fit, is_float: bool) -> tuple[float, float]:
    """The floats or integers for which `weak.fit` is a plain conversion from a double. It may be empty."""
    if dtype in dtypes.FLOATS:
        info = ml_dtypes.finfo(dtype)
        low, high = float(info.smallest_normal if how is Fit.SCALE else info.min), float(info.max)
    elif dtypes.is_integer(dtype) and not is_float:
        low, high = dtypes.integer_range(dtype)
    else:
        return 1, 0
    return (low, high) if is_float else (max(low, -_EXACT_IN_A_DOUBLE), min(high, _EXACT_IN_A_DOUBLE))
