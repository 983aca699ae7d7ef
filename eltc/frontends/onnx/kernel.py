"""The kernel of a model, which knows the shapes that the model declares."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

from eltc.api.exports import Export
from eltc.api.kernel import Kernel
from eltc.base.errors import ArgumentError, NeedsValues
from eltc.frontends.onnx.cutting import Names, cut
from eltc.frontends.onnx.function import ModelFunction
from eltc.frontends.onnx.model import Source, read
from eltc.frontends.onnx.signatures import signatures as declared_signatures


class ModelKernel(Kernel):
    __wrapped__: ModelFunction

    def __init__(self, function: ModelFunction):
        super().__init__(function, static=function.static)
        if self.has_signature:
            with contextlib.suppress(NeedsValues):  # which a call has
                declared_signatures(function, {})  # so that a fault in the model shows now, and not at the first call

    @property
    def has_signature(self) -> bool:
        """Whether `export` needs no arguments."""
        return self._why_no_signature({}) is None

    def _why_no_signature(self, constants: Mapping[str, Any]) -> str | None:
        """Why the model alone does not fix a signature."""
        for name, declared in self.__wrapped__.parameters.items():
            if name in self.__wrapped__.static and name not in constants:
                return f"{name} chooses the code; make it an initializer, or give export {name}="
            if name not in constants and (declared.dtype is None or declared.shape is None):
                return f"{name} is declared as {declared}; pass export a signature for each input"
        return None

    def export(self, /, *signatures: Any, name: str | None = None, **constants: Any) -> Export:
        """As for any kernel. Without signatures it takes the model's, for inputs that no keyword fixes."""
        if signatures or not constants.keys() <= self.__wrapped__.parameters.keys():
            return super().export(*signatures, name=name, **constants)
        if reason := self._why_no_signature(constants):
            raise ArgumentError(f"{self.__name__}: {reason}")
        given = declared_signatures(self.__wrapped__, constants) | constants
        return super().export(*(given[parameter] for parameter in self.__wrapped__.parameters), name=name)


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
