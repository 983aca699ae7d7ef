"""The kernel of a model, which knows the shapes that the model declares."""

from __future__ import annotations

import contextlib
from collections.abc import Collection, Mapping
from typing import Any

from eltc.api.exports import Export
from eltc.api.kernel import Kernel
from eltc.base import signature
from eltc.base.errors import ArgumentError, NeedsValues
from eltc.frontends.onnx.cutting import Names, cut
from eltc.frontends.onnx.function import ModelFunction
from eltc.frontends.onnx.model import Source, read
from eltc.frontends.onnx.signatures import signatures as declared_signatures


class ModelKernel(Kernel):
    __wrapped__: ModelFunction

    def __init__(self, function: ModelFunction):
        super().__init__(function, static=function.static)
        declared = function.parameters
        if not function.static and all(x.dtype is not None and x.shape is not None for x in declared.values()):
            with contextlib.suppress(NeedsValues):  # which a call has
                declared_signatures(function, declared)  # so that a fault shows now, and not at a call

    @property
    def has_signature(self) -> bool:
        """Whether `export` needs no arguments."""
        return self._why_no_signature(()) is None

    def _why_no_signature(self, given: Collection[str]) -> str | None:
        """Why the model does not fix a signature for the parameters that are not `given`."""
        for name, (dtype, shape) in self.__wrapped__.inferred.items():
            if name in self.__wrapped__.static and name not in given:
                return f"{name} chooses the code; make it an initializer, or give export {name}="
            if name not in given and (dtype is None or shape is None):
                unknown = "type" if dtype is None else "rank"
                return (
                    f"the {unknown} of {name} is unknown; pass export a signature for it, or add --arg NAME:SIGNATURE"
                )
        return None

    def export(self, /, *signatures: Any, name: str | None = None, **constants: Any) -> Export:
        """Declares a function to compile ahead of time. Without positional signatures, inputs get the model's own."""
        if signatures or not constants.keys() <= self.__wrapped__.parameters.keys():
            return super().export(*signatures, name=name, **constants)
        return self.export_with(constants, name)

    def export_with(self, keywords: Mapping[str, Any], name: str | None = None) -> Export:
        """`keywords` has a signature or a value for some of the parameters."""
        function = self.__wrapped__
        if reason := self._why_no_signature(keywords):
            raise ArgumentError(f"{self.__name__}: {reason}")
        given = {key: signature.parse(value) for key, value in keywords.items() if isinstance(value, str)}
        constants = {key: value for key, value in keywords.items() if key not in given}
        found = declared_signatures(function, function.inferred, constants, given) | dict(keywords)
        return super().export(*(found[parameter] for parameter in function.parameters), name=name)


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


def export_for(path: Source, inputs: Names, outputs: Names, signatures: Mapping[str, str]) -> Export:
    """What `eltc build` compiles with `--arg`. `signatures` are by the name of a tensor, or of its parameter."""
    function = imported(path, inputs, outputs)
    parameters = {name: name for name in function.parameters} | dict(zip(function.inputs, function.parameters))
    if unknown := [name for name in signatures if name not in parameters]:
        raise ArgumentError(f"--arg names {unknown[0]!r}; accepted: the inputs {list(function.inputs)}")
    return ModelKernel(function).export_with({parameters[name]: text for name, text in signatures.items()})
