"""The first call: plans a traced call for its arrays and target, compiles it, and prepares all later ones."""

from __future__ import annotations

import operator
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc import compiler, reference, targets, weak
from eltc.dtypes import Array
from eltc.errors import TargetError
from eltc.graph import post_order
from eltc.kernel import Call
from eltc.lowering.emit import Function, emit_module
from eltc.lowering.emit_dispatch import Context
from eltc.lowering.plan import Code, plan
from eltc.lowering.render import render
from eltc.lowering.unfold import Slot
from eltc.runtime import launch, processor, vulkan
from eltc.runtime.arrays import Reading, View
from eltc.runtime.device_array import home, to_device
from eltc.runtime.process import Cache
from eltc.runtime.program import Program
from eltc.runtime.recipe import check_outs, order_of
from eltc.targets import Target

Prepared = Callable[[list[Any], Sequence[Any]], Any]
_NAME = "kernel"  # the same for all, so that kernels with equal code share it
_programs: Cache[tuple[Code, Target], Program] = Cache(1024)


class Specialization:
    def __init__(self, call: Call):
        self.call = call
        graph, operands = call.graph, call.operands
        self.home = home(call.name, [*operands, *call.outs])
        self.target, self._device_index = self._choose_target()
        on_gpu = self.target.vulkan is not None
        self.readings = [
            Reading(View((), ()), 0) if node.number else launch.reading(operand, on_gpu=on_gpu)
            for node, operand in zip(graph.arguments, operands)
        ]
        order = "C" if self.home else call.options.order
        if call.outs:
            shapes, _ = graph.shapes([reading.view.shape for reading in self.readings])
            check_outs(call.name, call.outs, [(node.dtype, shapes[node]) for node in graph.results])
        orders = [order if out is None else order_of(out) for out in call.outs or [None] * len(graph.results)]
        self.plan = plan(graph, [reading.view for reading in self.readings], orders, self.target)
        self.code = self.plan.code(call.options.fast)
        self.recipe = self.plan.interface(self.code).recipe(_NAME, call.name, self.plan.sizes)

    def _choose_target(self) -> tuple[Target, int | None]:
        named = self.call.options.target
        if named is None:
            named = "vulkan" if self.home else os.environ.get("ELTC_TARGET") or "cpu"
        target, index = targets.resolve(named)
        if self.home is not None:
            if target.vulkan is None or index not in (None, self.home.index):
                raise TargetError(
                    f"{self.call.name}: target is {named}, but an array is on {self.home.name}; "
                    "leave the target out, or copy the array with np.asarray"
                )
            index = self.home.index
        if target.vulkan is not None and vulkan.available():
            target = target.within(vulkan.abilities_of(index))
        return target, index

    def shown(self) -> Specialization:
        """What runs for this call."""
        return self

    def _module(self) -> Context:
        return emit_module([Function(_NAME, self.code)], self.target)

    def mlir(self) -> str:
        return render(self._module())

    def program(self) -> Program:
        return _programs.make(
            (self.code, self.target), lambda: Program(compiler.compile_module(self._module(), self.target))
        )

    def prepare(self) -> Prepared:
        """A function of the values and the `out=` arrays of any call with this one's key."""
        call, cpu = self.call, self.target.cpu
        if cpu is not None and (obstacle := processor.obstacle(cpu.architecture, cpu.features)):
            raise TargetError(
                f"{call.name}: target {self.target.name} cannot run here: {obstacle}; build for it with eltc.compile"
            )
        device = None if cpu else vulkan.device(self._device_index)

        def placed(array: Array) -> Any:
            return array if device is None else to_device(array, device.name)

        by_role = {
            role: [b for b in self.code.buffers if b.role == role] for role in ("argument", "numbers", "constant")
        }
        positions = [call.positions[buffer.key] for buffer in by_role["argument"]]
        constants = [placed(self.plan.constants[buffer.key]) for buffer in by_role["constant"]]
        numbers = Numbers(call, [self.plan.slots[buffer.dtype] for buffer in by_role["numbers"]], placed)
        readings = [self.readings[buffer.key] for buffer in by_role["argument"]]
        readings += [launch.reading(array, on_gpu=False) for array in (*numbers.arrays(call.values), *constants)]
        run = launch.prepare(self.program, self.recipe, readings, call.outs, device, resident=self.home is not None)
        returns_tuple = call.graph.returns_tuple
        if positions == list(range(len(call.values))) and len(readings) == len(positions) and not returns_tuple:
            return lambda values, outs: run(values, outs)[0]

        def prepared(values: list[Any], outs: Sequence[Any]) -> Any:
            results = run([*map(values.__getitem__, positions), *numbers.arrays(values), *constants], outs)
            return tuple(results) if returns_tuple else results[0]

        return prepared


class Numbers:
    """Converts the numbers of a call into the buffers that its code reads, again only when they change."""

    def __init__(self, call: Call, buffers: Sequence[Sequence[Slot]], place: Callable[[Array], Any]):
        self._buffers, self._place = buffers, place
        self._wanted = [slot.node for slots in buffers for slot in slots]
        self._nodes = post_order(self._wanted, lambda node: node.inputs)
        self._arguments = [node for node in self._nodes if node.is_argument]
        position = dict(zip(call.graph.arguments, call.positions))
        self._positions = [position[node] for node in self._arguments]
        self._last: tuple[list[Any], list[Any]] = ([None] * len(self._positions), [])

    def arrays(self, values: Sequence[Any]) -> list[Any]:
        numbers = [*map(values.__getitem__, self._positions)]
        last, arrays = self._last
        if not all(map(operator.is_, numbers, last)):
            known = reference.evaluate_nodes(self._nodes, dict(zip(self._arguments, numbers)), self._wanted)
            remaining = iter(known)
            fitted = ([weak.fit(next(remaining), *slot[1:]) for slot in slots] for slots in self._buffers)
            arrays = [self._place(np.array(column)) for column in fitted]
            self._last = numbers, arrays
        return arrays
