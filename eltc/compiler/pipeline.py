"""The one pipeline: graph -> placed graph -> loop nests -> groups -> dispatches -> launch descriptor -> MLIR."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Sequence
from typing import NamedTuple

from eltc.base import float_mode
from eltc.base.errors import Error
from eltc.base.process import Cache
from eltc.compiler import debug, iree
from eltc.lowering.backend import Backend
from eltc.lowering.emit.executables import describe_launch, emit_executables
from eltc.lowering.emit.module import LoweredFunction, emit_module
from eltc.lowering.emit.render import render
from eltc.lowering.forms.dispatches import Code
from eltc.lowering.forms.mlir import DispatchCode, MlirModule
from eltc.lowering.forms.nests import Nests
from eltc.lowering.forms.request import Request
from eltc.lowering.passes import GRAPH_PASSES
from eltc.lowering.passes.verify import verify_request
from eltc.lowering.plan.dispatches import schedule
from eltc.lowering.plan.nests import build_nests
from eltc.lowering.plan.passes import NEST_PASSES
from eltc.lowering.plan.verify import verify_nests
from eltc.runtime.manifest import Requirements
from eltc.runtime.program import Program

_programs: Cache[tuple[Code, Backend], Program] = Cache(1024)


@float_mode.default()  # tables, formulas and ranges are worked out with this thread's own arithmetic
def lower(requests: Sequence[Request], backend: Backend) -> Lowered:
    """One module with a function for each request. ELTC_DEBUG=1 prints every form."""
    requests = [_through_graph_passes(request, backend) for request in requests]
    nests = [_through_nest_passes(request, backend) for request in requests]
    scheduled = debug.show("dispatches", [schedule(*each, backend) for each in zip(requests, nests)])
    executables, calls = emit_executables(tuple(each.code for each in scheduled), backend)
    launches = debug.show("launch descriptor", [*map(describe_launch, requests, nests, scheduled, calls)])
    lowered = Lowered([*map(LoweredFunction, requests, nests, scheduled, launches)], executables, backend)
    debug.show_text("MLIR", lowered.mlir)
    return lowered


def _through_graph_passes(request: Request, backend: Backend) -> Request:
    debug.show("graph", [request])
    for graph_pass in GRAPH_PASSES:
        before, request = request, graph_pass(request, backend)
        debug.show_change(graph_pass.__name__, before, request)
        verify_request(request, before)
    return request


def _through_nest_passes(request: Request, backend: Backend) -> Nests:
    (nests,) = debug.show("loop nests", [build_nests(request, backend)])
    verify_nests(nests, request.arguments)
    for nest_pass in NEST_PASSES:
        before, nests = nests, nest_pass(nests, backend)
        debug.show_change(nest_pass.__name__, before, nests)
        if nests.groups != before.groups or nests.scratch != before.scratch:
            verify_nests(nests, request.arguments)
    debug.show_primitives(nests)
    return nests


class Lowered(NamedTuple):
    """A module that is ready to be printed or compiled."""

    functions: Sequence[LoweredFunction]
    executables: Sequence[DispatchCode]
    backend: Backend

    @property
    def requirements(self) -> Requirements:
        return self.backend.requirements(self.executables)

    def module(self) -> MlirModule:
        return emit_module(self.functions, self.executables, self.backend)

    def mlir(self) -> str:
        return render(self.module())

    def bytecode(self) -> bytes:
        return iree.compile_module(self.module(), self.backend)

    def program(self) -> Program:
        """The loaded code of a call's one function, which all calls with equal code share."""
        return _programs.make(self.key, self._compile)

    def _compile(self) -> Program:
        if not self.backend.library_compilers():
            return Program(self.bytecode())
        libraries = iree.compile_module(emit_module([], self.executables, self.backend), self.backend)
        module, backend = self.module(), self.backend  # not `self`, whose request holds the caller's small arrays
        return Program(libraries, lambda: iree.compile_module(module, backend))

    @property
    def key(self) -> tuple[Code, Backend]:
        (function,) = self.functions
        return function.scheduled.code, self.backend


def compile_all(modules: Sequence[Lowered]) -> None:
    """Has each `program` ready. The compilers run side by side, since each uses one core."""
    missing = [module for module in modules if _programs.get(module.key) is None]
    others = [threading.Thread(target=_try_to_compile, args=[module], daemon=True) for module in missing[1:]]
    for thread in others:
        thread.start()
    for module in missing:
        module.program()


def _try_to_compile(module: Lowered) -> None:
    with contextlib.suppress(Error):  # the caller then tries too, and gets the error
        module.program()
