"""The kernel of a model, which knows the shapes that the model declares."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from eltc.errors import ArgumentError, ShapeError
from eltc.exporting import Export
from eltc.frontends.onnx.cutting import Names, cut
from eltc.frontends.onnx.function import ModelFunction
from eltc.frontends.onnx.model import Source, read
from eltc.frontends.onnx.signatures import signatures as declared_signatures
from eltc.graph import Graph, Node
from eltc.kernel import Call, Kernel


class ModelKernel(Kernel):
    _function: ModelFunction

    def __init__(self, function: ModelFunction):
        super().__init__(function, static=function.static)
        if self.has_signature:
            self._declared_graph({})  # so that a fault in the model shows now, and not at the first call

    @property
    def has_signature(self) -> bool:
        """Whether `export` needs no arguments."""
        return self._obstacle({}) is None

    def _obstacle(self, constants: Mapping[str, Any]) -> str | None:
        """Why the model alone does not fix a signature."""
        for name, declared in self._function.parameters.items():
            if name in self._static and name not in constants:
                return f"{name} chooses the code; make it an initializer, or give export {name}="
            if name not in constants and (declared.dtype is None or declared.shape is None):
                return f"{name} is declared as {declared}; pass export a signature for each input"
        return None

    def _declared_graph(self, constants: Mapping[str, Any]) -> Graph:
        slots = []
        for name, (dtype, shape) in self._function.parameters.items():
            if name in constants:
                slots.append(constants[name])
            else:
                assert dtype is not None and shape is not None
                slots.append(Node(dtype, len(shape), name))
        return self._trace(slots, [])

    def _traced(self, values: list[Any], outs: Sequence[Any], kwargs: dict[str, Any]) -> Call:
        call = super()._traced(values, outs, kwargs)
        # Tracing has checked types and ranks, but it sees no sizes.
        for node, operand in zip(call.graph.arguments, call.operands):
            declared, shape = self._function.parameters[node.label], np.shape(operand)
            if any(isinstance(fixed, int) and fixed != n for fixed, n in zip(declared.shape or (), shape)):
                raise ShapeError(f"{self.__name__}, {node.label}: got shape {shape}, accepted: {declared}")
        return call

    def export(self, /, *signatures: Any, name: str | None = None, **constants: Any) -> Export:
        """As for any kernel. Without signatures it takes the model's, for inputs that no keyword fixes."""
        if signatures or not constants.keys() <= self._function.parameters.keys():
            return super().export(*signatures, name=name, **constants)
        if obstacle := self._obstacle(constants):
            raise ArgumentError(f"{self.__name__}: {obstacle}")
        given = declared_signatures(self._declared_graph(constants), self._function.parameters) | constants
        return super().export(*(given[parameter] for parameter in self._function.parameters), name=name)

    def __reduce__(self) -> str | tuple[Any, ...]:
        return (ModelKernel, (self._function,)) if self._origin is None else super().__reduce__()


def imported(path_or_model: Source, inputs: Names = None, outputs: Names = None) -> ModelFunction:
    model = read(path_or_model)
    return ModelFunction(model, cut(model, inputs, outputs))


def load(path_or_model: Source, *, inputs: Names = None, outputs: Names = None) -> Kernel:
    """An ONNX model as one fused kernel, with its initializers as constants.

    `inputs` and `outputs` name the tensors at which to cut a part out. The kernel takes the inputs in order,
    and returns an array, or a tuple for several outputs.
    """
    return ModelKernel(imported(path_or_model, inputs, outputs))


def exports(path_or_model: Source, inputs: Names = None, outputs: Names = None) -> list[Export]:
    """What `eltc build` compiles for a model: its kernel, with the model's shapes, named after the file."""
    return [load(path_or_model, inputs=inputs, outputs=outputs).export()]
