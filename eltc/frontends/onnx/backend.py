"""ONNX's back-end interface."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper
from onnx.backend import base

from eltc.api.compiling import compile
from eltc.base.errors import CallError, DeviceError, Error, TargetError
from eltc.frontends.onnx.function import ModelFunction
from eltc.frontends.onnx.kernel import ModelKernel, imported
from eltc.frontends.onnx.model import Source
from eltc.runtime import vulkan

_DEVICE = re.compile(r"(CPU)(?::0)?|(VULKAN(?::([0-9]+))?)")


def _target(device: str) -> str:
    if not isinstance(device, str) or not (match := _DEVICE.fullmatch(device)):
        raise TargetError(f'the device is {device!r}; accepted: "CPU", "VULKAN", or "VULKAN:1" for a second one')
    if match[2]:
        vulkan.device(None if match[3] is None else int(match[3]))
    return (match[1] or match[2]).lower()


class PreparedModel(base.BackendRep):
    def __init__(self, function: ModelFunction, compiled: Callable[..., Any]):
        self._inputs, self._compiled = function.inputs, compiled
        self._outputs = base.namedtupledict("Outputs", function.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """Takes a list, a dict by tensor name, or one array. The outputs index by position or by name."""
        if isinstance(inputs, Mapping):
            if inputs.keys() != set(self._inputs):
                raise CallError(f"run: got the inputs {list(inputs)}; accepted: {list(self._inputs)}")
            inputs = [inputs[name] for name in self._inputs]
        results = self._compiled(*inputs) if isinstance(inputs, list | tuple) else self._compiled(inputs)
        return self._outputs(*results) if isinstance(results, tuple) else self._outputs(results)


class Backend(base.Backend):
    """Runs ONNX models on the devices "CPU" and "VULKAN"."""

    @classmethod
    def supports_device(cls, device: str) -> bool:
        try:
            _target(device)
        except (TargetError, DeviceError):
            return False
        return True

    @classmethod
    def is_compatible(cls, model: Source, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device)
        except Error:
            return False
        return True

    @classmethod
    def prepare(cls, model: Source, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """The model compiles at its first run."""
        function = imported(model)
        return PreparedModel(function, ModelKernel(function).with_options(target=_target(device)))

    @classmethod
    def prepare_all(cls, models: Iterable[Source], device: str = "CPU") -> list[PreparedModel]:
        """Compiles many models in one run of the compiler, each for its declared shapes, as `export` does.

        A model that does not fix its own signature compiles at its first run, as with `prepare`.
        """
        target, functions = _target(device), [imported(model) for model in models]
        kernels = {str(i): ModelKernel(function) for i, function in enumerate(functions)}
        exports = [kernel.export(name=name) for name, kernel in kernels.items() if kernel.has_signature]
        module = compile(*exports, target=target) if exports else None
        return [
            PreparedModel(function, module[name] if module and name in module else kernel.with_options(target=target))
            for function, (name, kernel) in zip(functions, kernels.items())
        ]

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[tuple[np.dtype[Any], tuple[int, ...]]] | None = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        """`opset_version=` defaults to the latest that the installed onnx has."""
        names = [name for name in node.input if name]
        if not isinstance(inputs, Mapping):
            inputs = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(inputs) != len(names):
                raise CallError(f"run_node: got {len(inputs)} inputs; accepted: {names}")
            inputs = dict(zip(names, inputs))
        graph = helper.make_graph(
            [node],
            node.op_type,
            [helper.make_empty_tensor_value_info(name) for name in dict.fromkeys(names)],
            [helper.make_empty_tensor_value_info(name) for name in node.output if name],
        )
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(inputs)
