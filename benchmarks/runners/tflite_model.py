"""Writes a .tflite model straight from its flatbuffer schema, which needs no TensorFlow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema


class Model:
    """Tensors are known by their numbers. A `quant` is a scale and a zero point."""

    def __init__(self, shape: Sequence[int]):
        self._shape = shape  # of an op's result, unless it says otherwise
        self._graph = schema.SubGraphT(tensors=[], inputs=[], outputs=[], operators=[])
        self._model = schema.ModelT(version=3, operatorCodes=[], subgraphs=[self._graph], buffers=[schema.BufferT()])
        self.inputs: dict[int, np.ndarray] = {}

    def _tensor(self, shape: Sequence[int], dtype: str, quant: Any, buffer: int = 0) -> int:
        number = len(self._graph.tensors)
        kind = getattr(schema.TensorType, dtype.upper())
        tensor = schema.TensorT(shape=list(shape), type=kind, buffer=buffer, name=f"t{number}")
        if quant is not None:
            scale, zero_point = quant
            tensor.quantization = schema.QuantizationParametersT(scale=[scale], zeroPoint=[zero_point])
        self._graph.tensors.append(tensor)
        return number

    def input(self, array: np.ndarray, quant: Any = None) -> int:
        self.inputs[number := self._tensor(array.shape, array.dtype.name, quant)] = array
        return number

    def constant(self, array: np.ndarray) -> int:
        self._model.buffers.append(schema.BufferT(data=np.frombuffer(array.tobytes(), np.uint8)))
        return self._tensor(array.shape, array.dtype.name, None, len(self._model.buffers) - 1)

    def op(
        self,
        name: str,
        *operands: int,
        dtype: str = "float32",
        quant: Any = None,
        shape: Sequence[int] | None = None,
        activation: str = "NONE",
    ) -> int:
        result, code = self._tensor(shape or self._shape, dtype, quant), getattr(schema.BuiltinOperator, name)
        operator = schema.OperatorT(len(self._model.operatorCodes), list(operands), [result])
        options = f"{name.capitalize()}Options"
        if name in ("ADD", "MUL", "GELU"):
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, options)
            operator.builtinOptions = getattr(schema, f"{options}T")()
            operator.builtinOptions.fusedActivationFunction = getattr(schema.ActivationFunctionType, activation)
        self._model.operatorCodes.append(schema.OperatorCodeT(deprecatedBuiltinCode=min(code, 127), builtinCode=code))
        self._graph.operators.append(operator)
        return result

    def serialize(self, result: int) -> bytes:
        self._graph.inputs, self._graph.outputs = list(self.inputs), [result]
        builder = flatbuffers.Builder()
        builder.Finish(self._model.Pack(builder), b"TFL3")
        return bytes(builder.Output())
