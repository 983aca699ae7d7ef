"""The first call: lowers a traced call for its arrays and target, compiles it, and prepares all later ones."""

from __future__ import annotations

import copy
import os
from collections.abc import Mapping, Sequence

import numpy as np

from eltc.api.call import Call
from eltc.api.numbers import Numbers
from eltc.api.prepared import Prepared
from eltc.backends import targets
from eltc.base import symbolic
from eltc.base.errors import TargetError
from eltc.base.layout import Layout
from eltc.base.limits import MAX_KNOWN_ELEMENTS
from eltc.compiler.pipeline import compile_all, lower
from eltc.graph.nodes import Graph
from eltc.lowering.backend import Backend
from eltc.lowering.forms.request import Request, ResultLayout
from eltc.runtime.arrays import OperandAccess
from eltc.runtime.device import Device
from eltc.runtime.device_array import on_host, resident_device
from eltc.runtime.outs import check_outs, layout_for
from eltc.runtime.plan import LaunchPlan

_NAME = "kernel"  # the same for all, so that kernels with equal code share it


class Specialization:
    def __init__(self, call: Call, *, use_values: bool):
        """Lowers a call. With `use_values`, passes may fit the code to the values of numbers and small arrays."""
        self.call, graph, operands = call, call.graph, call.operands
        self.resident = resident_device(call.name, [*operands, *call.outs])
        self.backend, self.device = _choose_target(call, self.resident)
        self.accesses = [
            OperandAccess(Layout(node.dtype, (), ())) if node.number else self.device.access(operand)
            for node, operand in zip(graph.arguments, operands)
        ]
        small = {
            node: x
            for node, x in zip(graph.arguments, map(on_host, operands))
            if use_values and (node.number or (isinstance(x, np.ndarray) and x.size <= MAX_KNOWN_ELEMENTS))
        }
        layouts = [access.layout for access in self.accesses]
        self.backend = self.backend.for_arguments(max((layout.nbytes for layout in layouts), default=0))
        self._lower(Request(_NAME, graph, layouts, self._result_layouts(layouts), call.options.fast, values=small), {})

    def _lower(self, request: Request, symbols: Mapping[str, int]) -> None:
        self.request, self.lowered = request, lower([request], self.backend)
        (self.function,) = self.lowered.functions
        self._is_exact = not symbols
        sizes = {name: symbolic.evaluate(size, symbols) for name, size in self.function.scheduled.values.items()}
        self.plan = LaunchPlan.of(_NAME, self.call.name, self.function.launch, {**symbols, **sizes})

    def with_layouts(
        self, graph: Graph, arguments: Sequence[Layout], results: Sequence[ResultLayout], symbols: Mapping[str, int]
    ) -> Specialization:
        """The same call, lowered for layouts with ranged symbols. `symbols` has their values in this call."""
        known = self.request.values
        values = {
            new: known[old]
            for old, new, layout in zip(self.call.graph.arguments, graph.arguments, arguments)
            if old in known and not symbolic.symbols(*layout.shape)
        }
        general = copy.copy(self)
        general.call = self.call._replace(graph=graph)
        general._lower(Request(_NAME, graph, arguments, results, self.request.fast, values=values), symbols)
        return general

    def _result_layouts(self, arguments: Sequence[Layout]) -> list[ResultLayout]:
        call = self.call
        fresh: ResultLayout = "C" if self.resident or call.options.order == "C" else "K"
        if not call.outs:
            return [fresh] * len(call.graph.results)
        shapes, _ = call.graph.shapes([layout.shape for layout in arguments])
        check_outs(call.name, call.outs, [(node.dtype, shapes[node]) for node in call.graph.results])
        any_strides = self.backend.writes_any_strides and not self.device.has_own_memory
        return [fresh if out is None else layout_for(out, any_strides=any_strides) for out in call.outs]

    @property
    def watched(self) -> list[int]:
        """The positions of the values that the code is fitted to. It serves only calls in which they are the same."""
        arguments = zip(self.call.graph.arguments, self.call.positions)
        return [position for node, position in arguments if node in self.function.request.watched]

    def numbers(self) -> Numbers:
        _, nests, _, launch = self.function
        return Numbers(
            self.call, [nests.slots[b.dtype] for b in launch.buffers if b.role == "numbers"], self.device.place
        )

    def prepare(self) -> Prepared:
        """Makes the call ready to launch. It serves any call with this one's key and watched values."""
        call, device, (request, nests, _, launch) = self.call, self.device, self.function
        device.check_exists()
        if reason := device.why_unsupported(self.lowered.requirements):
            raise TargetError(
                f"{call.name}: target {self.backend.name} cannot run here: {reason}; build for it with eltc.compile"
            )
        if request.alternatives and self._is_exact and not self.plan.is_empty:
            compile_all([self.lowered, *(lower([each], self.backend) for each in request.alternatives)])

        own = [key for key in launch.keys("argument") if key < len(call.positions)]
        added = [
            device.place(request.added[request.graph.arguments[key]]) for key in launch.keys("argument")[len(own) :]
        ]
        numbers = self.numbers()
        constants = [device.place(nests.constants[key]) for key in launch.keys("constant")]
        inputs = [self.accesses[key] for key in own]
        inputs += map(device.access, (*added, *numbers.arrays(call.values), *constants))
        ready = device.prepare(self.lowered.program, self.plan, inputs, call.outs, self.resident is not None)
        positions = [call.positions[key] for key in own]
        return Prepared(ready, positions, added, numbers, constants, call.graph.returns_tuple, self.watched)


def _choose_target(call: Call, resident: Device | None) -> tuple[Backend, Device]:
    named = call.options.target
    if named is None:
        named = resident.name if resident else os.environ.get("ELTC_TARGET") or "cpu"
    target, index = targets.resolve(named)
    backend = target.backend
    device = backend.device(index)
    if resident is not None:
        if device.kind != resident.kind or (index is not None and device != resident):
            raise TargetError(
                f"{call.name}: target is {named}, but an array is on {resident.name}; "
                "leave the target out, or copy the array with np.asarray"
            )
        device = resident
    return backend.for_device(device), device
