"""The executables of a module, and the launch descriptor of each function that calls them."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import NamedTuple

from eltc.base import symbolic
from eltc.base.errors import TargetError
from eltc.lowering.backend import Backend
from eltc.lowering.forms.dispatches import Code, Scheduled
from eltc.lowering.forms.mlir import DispatchCode
from eltc.lowering.forms.nests import Nests
from eltc.lowering.forms.request import Request
from eltc.runtime.descriptor import DispatchCall, LaunchDescriptor, runs_dispatch


class Executables(NamedTuple):
    codes: Sequence[DispatchCode]
    calls: Sequence[tuple[DispatchCall, ...]]  # for each function


@functools.lru_cache(maxsize=128)
def emit_executables(functions: tuple[Code, ...], backend: Backend) -> Executables:
    """Dispatches with the same code share an executable."""
    known: dict[str, tuple[int, DispatchCode]] = {}
    calls: list[tuple[DispatchCall, ...]] = []
    for function in functions:
        own = []
        for dispatch in function.dispatches:
            code, buffers, workload, parameters = backend.emit(dispatch)
            if missing := set(code.body.features).difference(backend.features):
                raise TargetError(
                    f"{', '.join(sorted(dispatch.phases[-1].stage.labels))}: computing this needs "
                    f"{', '.join(sorted(missing))}, which target {backend.name} lacks"
                )
            number, _ = known.setdefault(repr(code), (len(known), code))
            written = code.body.written
            own.append(DispatchCall(number, tuple(buffers), written, tuple(parameters), tuple(workload), dispatch.work))
        calls.append(tuple(own))
    return Executables([code for _, code in known.values()], calls)


def describe_launch(
    request: Request, nests: Nests, scheduled: Scheduled, calls: tuple[DispatchCall, ...]
) -> LaunchDescriptor:
    code, slabs = scheduled.code, scheduled.slabs
    # A call passes its constants, so that kernels which differ only in those share their code.
    embedded = tuple(buffer for buffer in code.buffers if buffer.role == "constant" and request.is_export)
    passed = tuple(buffer for buffer in code.buffers if buffer not in embedded)
    if slabs is not None:
        slabs = slabs._replace(steps=tuple(step for b, step in zip(code.buffers, slabs.steps) if b not in embedded))
    if scheduled.pieces:
        calls = tuple(
            call._replace(workload=tuple(n * symbolic.symbol(runs_dispatch(number)) for n in call.workload))
            for number, call in enumerate(calls)
        )
    positions = {buffer.key: position for position, buffer in enumerate(passed) if buffer.role == "argument"}
    return LaunchDescriptor(
        buffers=passed,
        embedded=embedded,
        sizes=code.sizes,
        results=tuple(nests.results),
        scratch=tuple(layout.shape[0] * layout.dtype.itemsize for layout in nests.scratch),
        dispatches=calls,
        work=sum(call.work for call in calls),
        overwrites=frozenset((result, positions[argument]) for result, argument in scheduled.in_place),
        slabs=slabs,
        pieces=scheduled.pieces,
    )
