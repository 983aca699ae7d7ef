"""Runs CPU code through the C launcher, which calls the dispatches in the `.vmfb` directly."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from eltc.base import dtypes, symbolic
from eltc.base.dtypes import Array, DType
from eltc.base.errors import ArtifactError
from eltc.base.layout import Layout
from eltc.base.symbolic import Size
from eltc.base.weak import Fit
from eltc.runtime.arrays import OperandAccess
from eltc.runtime.cpu import threads
from eltc.runtime.cpu.launch import CpuLaunch
from eltc.runtime.descriptor import OPAQUE_ONE, DispatchCall
from eltc.runtime.family import Family
from eltc.runtime.launch import Binding
from eltc.runtime.launcher import native
from eltc.runtime.outs import has_layout
from eltc.runtime.plan import LaunchPlan

_NANOSECONDS_PER_THREAD = 1500  # the least share that is worth handing to a spinning worker
_MAX_NUMBER_BYTES = 512  # as in warm_call.c
_EXACT_IN_A_DOUBLE = 2**53 - 1


def _grid(call: DispatchCall, value_of: Callable[[Size], Size], limit: int) -> tuple[Size, Size, Size]:
    """A dispatch's workgroups, threads, and nanoseconds on one thread."""
    workgroups, duration = value_of(call.workload[0]), threads.nanoseconds(value_of(call.work))
    shares = symbolic.minimum(duration // _NANOSECONDS_PER_THREAD, workgroups)
    return workgroups, symbolic.maximum(symbolic.minimum(shares, limit), 1), duration


def thread_count(plan: LaunchPlan) -> int:
    limit, calls = threads.thread_limit(), plan.descriptor.dispatches or ()
    return max((plan.value_of(_grid(call, plan.value_of, limit)[1]) for call in calls), default=1)


def _span(layout: Layout) -> tuple[Size, Size]:
    """The bytes before an array's first element, and in all."""
    if 0 in layout.shape:
        return 0, 0
    last = layout.offset + sum(symbolic.maximum(stride, 0) * (n - 1) for n, stride in zip(layout.shape, layout.strides))
    return layout.offset * layout.dtype.itemsize, (last + 1) * layout.dtype.itemsize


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
        descriptor, count, self._thread_limit = plan.descriptor, len(accesses), threads.thread_limit()
        # To the launcher, embedded constants are inputs like any other.
        buffers = (*descriptor.buffers[:count], *descriptor.embedded, *descriptor.buffers[count:])
        numbers = {buffer: number for number, buffer in enumerate(buffers)}
        result_numbers = {buffer.key: number for buffer, number in numbers.items() if buffer.role == "result"}
        results = tuple((x.dtype, len(x.shape), result_numbers.get(key, -1)) for key, x in enumerate(plan.results))
        overwrites = tuple((result_numbers[key], position) for key, position in descriptor.overwrites)
        sizes = tuple(map(plan.value_of, self._sizes([x.layout for x in accesses], plan.results, plan.value_of)))

        def dispatch(call: DispatchCall) -> native._Dispatch:
            name = f"dispatch{call.executable}"
            return libraries[name], name, tuple(map(numbers.__getitem__, call.bindings)), len(call.constants)

        try:
            calls = tuple(map(dispatch, descriptor.dispatches or ()))
            self._launch = native.Launch(count + len(plan.embedded), len(buffers), results, overwrites, calls, sizes)
        except (KeyError, ValueError) as error:
            raise ArtifactError(f"{plan.name}: its code does not match its launch descriptor: {error}") from None

    def _sizes(
        self, inputs: Sequence[Layout], results: Sequence[Layout], value_of: Callable[[Size], Size]
    ) -> Iterator[Size]:
        """The sizes that `native.Launch` takes: numbers for one call, or formulas for a family."""
        plan, descriptor = self._plan, self._plan.descriptor
        spans = (
            *map(_span, inputs),
            *((0, data.nbytes) for data in plan.embedded),
            *(_span(results[key]) for key in plan.written),
            *((0, value_of(length)) for length in descriptor.scratch),
        )
        yield from itertools.chain(*spans)
        for layout in results:
            yield from (*layout.shape, *(stride * layout.dtype.itemsize for stride in layout.strides))
        for call in descriptor.dispatches or ():
            yield from (*map(value_of, call.constants), *_grid(call, value_of, self._thread_limit))

    def family_sizes(self, binding: Binding, family: Family) -> Iterable[Size]:
        inputs = [
            family.arguments.get(source, access.layout) if isinstance(source, int) else access.layout
            for source, access in zip(binding.inputs, self._accesses)
        ]
        values = {**family.values, OPAQUE_ONE: 1}
        return self._sizes(inputs, family.results, lambda size: symbolic.substitute(size, values))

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
