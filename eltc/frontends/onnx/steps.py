"""One node of a model: checked against its schema, held as plain data, and applied to traced arrays."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import onnx
from onnx.defs import OpSchema

from eltc.base import dtypes
from eltc.base.dtypes import DType
from eltc.base.errors import DTypeError, TraceError
from eltc.frontends.onnx import schemas, tensors
from eltc.frontends.onnx.model import Model, operator_name
from eltc.frontends.onnx.operators import COMPILE_TIME_INPUTS, OPERATORS, SCATTERS
from eltc.frontends.onnx.shape_arithmetic import Formulas
from eltc.graph import tracing
from eltc.graph.tracing import Tracer


class Operand(NamedTuple):
    tensor: str  # empty for an optional input that is left out
    type_variable: str  # operands with the same one have the same type
    accepts: tuple[DType, ...]


class ModelStep(NamedTuple):
    operator: str
    label: str
    operands: Sequence[Operand]
    outputs: Sequence[str]
    attributes: Mapping[str, Any]

    @property
    def compile_time_tensors(self) -> list[str]:
        positions = COMPILE_TIME_INPUTS.get(self.operator, ())
        return [each.tensor for i, each in enumerate(self.operands) if i in positions and each.tensor]

    def apply(self, values: Mapping[str, Tracer]) -> dict[str, Tracer]:
        """The outputs, by name."""
        self._check_types(values)
        inputs: list[Any] = [values[each.tensor] if each.tensor else None for each in self.operands]
        with tracing.labelled(self.label):
            formulas = Formulas()
            for i in COMPILE_TIME_INPUTS.get(self.operator, ()) if self.operator not in SCATTERS else ():
                if i < len(inputs) and inputs[i] is not None:
                    inputs[i] = formulas.known(inputs[i])
            returned = OPERATORS[self.operator](*inputs, **self.attributes)
            results = [*map(formulas.guarded, returned if isinstance(returned, tuple) else [returned])]
        if any(self.outputs[len(results) :]):
            raise TraceError(f"{self.label}: it has the outputs of training; export the model for inference")
        return dict(zip(self.outputs, results))

    def _check_types(self, values: Mapping[str, Tracer]) -> None:
        """ONNX never promotes, but eltc's ops would."""
        bound: dict[str, DType] = {}
        for tensor, variable, accepts in self.operands:
            if tensor:
                dtype = values[tensor].dtype
                accepted = [bound[variable]] if variable in bound else accepts
                if dtype not in accepted:
                    raise DTypeError(f"{self.label}: {tensor!r} is {dtype}; accepted: {dtypes.names(accepted)}")
                bound[variable] = dtype


def steps(model: Model, nodes: Sequence[onnx.NodeProto]) -> list[ModelStep]:
    found = [(node, operator_name(node)) for node in nodes]
    if missing := Counter(filter(None, (lacking(operator, model.opset) for _, operator in found))):
        listed = (name if count == 1 else f"{name} ({count} nodes)" for name, count in sorted(missing.items()))
        raise TraceError(
            f"{model.label} has operators that eltc lacks: {', '.join(listed)}; "
            "cut a part out with inputs= and outputs=, or --inputs and --outputs; `eltc inspect` lists the parts"
        )
    return [_step(model, node, operator) for node, operator in found]


def lacking(operator: str, opset: int | None) -> str | None:
    if operator not in OPERATORS:
        return operator or "one without a name"
    return None if schemas.find(operator, opset) else f"{operator} of opset {opset}"


def _step(model: Model, node: onnx.NodeProto, operator: str) -> ModelStep:
    schema = schemas.find(operator, model.opset)
    assert schema is not None
    label = f"{node.op_type} {node.name or node.output[0]!r}"
    if problem := _violation(node, schema):
        raise model.invalid(f"{label} {problem}")
    given = {name: each.default_value for name, each in schema.attributes.items() if each.default_value.type}
    given |= {each.name: each for each in node.attribute}
    attributes = {name: _value(model, each, f"{label}, {name}") for name, each in given.items()}
    signature, context = (
        inspect.signature(OPERATORS[operator]),
        {"opset": model.opset, "output_count": len(node.output)},
    )
    attributes |= {name: value for name, value in context.items() if name in signature.parameters}
    try:
        signature.bind(*node.input, **attributes)
    except TypeError as error:
        raise TraceError(f"{model.label}: eltc lacks {label} as opset {model.opset} has it: {error}") from None
    allowed = {each.type_param_str: each.allowed_type_strs for each in schema.type_constraints}
    operands = []
    for tensor, formal in zip(node.input, _formal_inputs(node, schema)):
        names = allowed.get(formal.type_str, [formal.type_str])
        accepts = tuple(dtype for name, dtype in tensors.SCHEMA_TYPES.items() if name in names)
        operands.append(Operand(tensor, formal.type_str, accepts))
    return ModelStep(operator, label, operands, list(node.output), attributes)


def _formal_inputs(node: onnx.NodeProto, schema: OpSchema) -> list[OpSchema.FormalParameter]:
    """One for each input of the node, with a variadic one repeated."""
    return [schema.inputs[min(i, len(schema.inputs) - 1)] for i in range(len(node.input))]


def _violation(node: onnx.NodeProto, schema: OpSchema) -> str | None:
    if not schema.min_input <= len(node.input) <= schema.max_input or len(node.output) > schema.max_output:
        return f"has {len(node.input)} inputs and {len(node.output)} outputs"
    for tensor, formal in zip(node.input, _formal_inputs(node, schema)):
        if not tensor and formal.option != OpSchema.FormalParameterOption.Optional:
            return f"lacks the input {formal.name}"
    given = {each.name: each.type for each in node.attribute}
    for name, kind in given.items():
        if name not in schema.attributes:
            return f"has the attribute {name!r}, which its opset does not define"
        if kind != schema.attributes[name].type.value:  # type: ignore[attr-defined]
            return f"has the attribute {name!r} with a wrong type"
    missing = [name for name, each in schema.attributes.items() if each.required and name not in given]
    return f"lacks the attribute {missing[0]!r}" if missing else None


def _value(model: Model, attribute: onnx.AttributeProto, where: str) -> Any:
    if attribute.ref_attr_name:
        raise model.invalid(f"{where} refers to a function's attribute")
    value = onnx.helper.get_attribute_value(attribute)
    if isinstance(value, onnx.TensorProto):
        return tensors.array(value, model.folder, where)
    return value.decode(errors="replace") if isinstance(value, bytes) else value
