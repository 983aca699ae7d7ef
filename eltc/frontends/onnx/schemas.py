"""What an operator accepts in a given opset, from ONNX's own definitions."""

from __future__ import annotations

import functools

from onnx import defs, helper
from onnx.defs import OpSchema

# Before this opset, broadcasting had other rules.
FIRST_OPSET = 7
_LAST_VERSION = 2**31 - 1


def _quantized(name: str, operands: str, *attributes: OpSchema.Attribute) -> OpSchema:
    """onnxruntime's QLinear operators take a scale and a zero point for each operand and for the result."""
    parameter, optional = OpSchema.FormalParameter, OpSchema.FormalParameterOption.Optional
    inputs = [
        each
        for tensor in (*operands, "Y")
        for each in (
            parameter(tensor, "T"),
            parameter(f"{tensor}_scale", "tensor(float)"),
            parameter(f"{tensor}_zero_point", "T", param_option=optional),
        )
        if each.name != "Y"
    ]
    return OpSchema(
        name,
        "com.microsoft",
        1,
        inputs=inputs,
        outputs=[parameter("Y", "T")],
        type_constraints=[("T", ["tensor(uint8)", "tensor(int8)"], "")],
        attributes=attributes,
    )


def _conversion(name: str, source: str, result: str) -> OpSchema:
    """onnxruntime's forms of QuantizeLinear and DequantizeLinear, which have more code types in old opsets."""
    parameter, optional = OpSchema.FormalParameter, OpSchema.FormalParameterOption.Optional
    codes = [f"tensor({sign}int{bits})" for sign in ("", "u") for bits in (4, 8, 16)] + ["tensor(int32)"]
    return OpSchema(
        name,
        "com.microsoft",
        1,
        inputs=[parameter("x", source), parameter("scale", "F"), parameter("zero_point", "Q", param_option=optional)],
        outputs=[parameter("y", result)],
        type_constraints=[("F", ["tensor(float16)", "tensor(float)"], ""), ("Q", codes, "")],
        attributes=[OpSchema.Attribute("axis", helper.make_attribute("axis", 1))],
    )


_ONNXRUNTIME = {
    f"{schema.domain}.{schema.name}": schema
    for schema in (
        _conversion("QuantizeLinear", "F", "Q"),
        _conversion("DequantizeLinear", "Q", "F"),
        _quantized("QLinearAdd", "AB"),
        _quantized("QLinearMul", "AB"),
        _quantized("QLinearSigmoid", "X"),
        _quantized("QLinearLeakyRelu", "X", OpSchema.Attribute("alpha", helper.make_attribute("alpha", 0.01))),
    )
}


@functools.cache
def find(operator: str, opset: int | None) -> OpSchema | None:
    """None if the opset lacks the operator, or has it in a form that `FIRST_OPSET` had replaced."""
    if operator in _ONNXRUNTIME or opset is None or not 0 < opset <= _LAST_VERSION:
        return _ONNXRUNTIME.get(operator)
    try:
        schema = defs.get_schema(operator, opset)
    except defs.SchemaError:
        return None
    return schema if defs.get_schema(operator, max(opset, FIRST_OPSET)).since_version <= opset else None
