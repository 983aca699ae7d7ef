"""A model, or a part of one, as a Python function of traced arrays."""

from __future__ import annotations

import functools
import inspect
from typing import Any

import numpy as np

from eltc.api.function import ChecksShapes
from eltc.base import dtypes
from eltc.base.errors import DTypeError, ShapeError
from eltc.frontends.onnx import names, tensors
from eltc.frontends.onnx.cutting import Cut
from eltc.frontends.onnx.inference import Inference
from eltc.frontends.onnx.model import Model, types, with_types
from eltc.frontends.onnx.operators import READS_ONLY_SHAPES
from eltc.frontends.onnx.steps import steps
from eltc.graph import tracing
from eltc.graph.tracing import Tracer


class ModelFunction(ChecksShapes):
    """A model, or a part of one, as a Python function.

    It holds plain data and no protobuf messages, so it pickles, with external data included.
    """

    def __init__(self, model: Model, part: Cut, inference: Inference | None = None):
        self.__name__ = self.__qualname__ = names.function_name(model.name)
        self.__doc__ = f"The ONNX graph from {list(part.inputs)} to {list(part.outputs)}."
        self.inputs, self.outputs = part.inputs, part.outputs
        self._steps = steps(model, part.nodes)
        self._constants = {
            each.name: tensors.array(each, model.folder, f"{model.label}, {each.name!r}") for each in part.initializers
        }
        inner = set(part.inputs).intersection(name for node in model.proto.graph.node for name in node.output)
        if inner and inference is None:
            inference = Inference(model := with_types(model), part.inputs)
        protos = types(model, part.inputs)
        self.parameters = {
            parameter: tensors.declared(protos[tensor], f"{model.label}, {tensor!r}")
            for parameter, tensor in zip(names.identifiers(part.inputs), part.inputs)
        }
        # A call checks only what the model declares and ONNX infers. An export's default signature may know more.
        self.inferred = {
            parameter: inference[tensor] if inference and inner else declared
            for (parameter, declared), tensor in zip(self.parameters.items(), part.inputs)
        }
        self.__signature__ = inspect.Signature(
            [inspect.Parameter(name, inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in self.parameters]
        )

    @functools.cached_property
    def static(self) -> list[str]:
        """The parameters that choose the code, such as the axes of an Unsqueeze."""
        needed: set[str] = set()
        for step in reversed(self._steps):
            needed.update(step.compile_time_tensors)
            if needed.intersection(step.outputs).difference(self.inputs) and step.operator not in READS_ONLY_SHAPES:
                needed.update(each.tensor for each in step.operands if each.tensor)
        return [parameter for parameter, tensor in zip(self.parameters, self.inputs) if tensor in needed]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        given = self.__signature__.bind(*args, **kwargs).arguments
        inputs = {tensor: self._checked(name, given[name]) for name, tensor in zip(self.parameters, self.inputs)}
        values = {name: tracing.as_tracer(array) for name, array in self._constants.items()} | inputs
        for step in self._steps:
            values |= {name: value for name, value in step.apply(values).items() if name not in inputs}
        results = tuple(values[name] for name in self.outputs)
        return results if len(results) > 1 else results[0]

    def check_shape(self, parameter: str, shape: tuple[int, ...]) -> None:
        declared = self.parameters[parameter]
        if any(isinstance(fixed, int) and fixed != n for fixed, n in zip(declared.shape or (), shape)):
            raise ShapeError(f"{self.__name__}, {parameter}: got shape {shape}, accepted: {declared}")

    def _checked(self, parameter: str, value: Any) -> Tracer:
        declared, where = self.parameters[parameter], f"{self.__name__}, {parameter}"
        x = tracing.as_tracer(value, where)
        dtype = x.dtype if declared.dtype is None else declared.dtype
        # A Python number has no type of its own, and nor has a list of axes.
        if x.node.weak and (dtypes.is_float(dtype) or (dtypes.is_integer(dtype) and x.dtype == dtypes.I64)):
            x = x.astype(dtype) if dtype in dtypes.NARROW else tracing.apply("identity", x, dtype=dtype)
        elif isinstance(value, list | tuple) and np.can_cast(x.dtype, dtype, "same_kind"):
            x = x.astype(dtype)
        if x.dtype != dtype:
            raise DTypeError(f"{where}: got {x.dtype}; accepted: {declared}")
        if declared.shape is not None and x.ndim != len(declared.shape):
            raise ShapeError(f"{where}: got an array of rank {x.ndim}; accepted: {declared}")
        return x
