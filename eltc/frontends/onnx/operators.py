"""The table from ONNX's operators to eltc's ops.

An entry takes a node's inputs by position, with None for one that is left out, and its attributes by name.
So an attribute that became an input in a later opset, such as Clip's `min`, is one parameter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from eltc.api import ops
from eltc.base import dtypes
from eltc.base.errors import ArgumentError, TraceError
from eltc.frontends.onnx import quantization
from eltc.frontends.onnx.tensors import element_type
from eltc.graph import tracing
from eltc.graph.tracing import Tracer
from eltc.ops.layout import normalize_axis

_WHOLE = slice(None)


def _widened(x: Tracer) -> Tracer:
    return x.astype(dtypes.F32) if x.dtype in (*dtypes.HALVES, *dtypes.FLOAT8) else x


def _power(x: Tracer, y: Tracer) -> Any:
    """The result has the type of the base, whatever that of the exponent."""
    exponent: Any = y
    if dtypes.is_integer(x.dtype) and y.dtype == dtypes.U64:
        exponent = y.astype(dtypes.I64)  # NumPy would promote the pair to float64
    elif dtypes.is_integer(y.dtype) and y.ndim == 0 and y.node.constant in range(-256, 257):
        exponent = int(y.node.constant)  # exact in every float type, so x need not widen
    elif x.dtype != y.dtype:
        exponent = _widened(y)
    return ops.power(x, exponent).astype(x.dtype)


def _shift(x: Tracer, y: Tracer, *, direction: str) -> Any:
    if direction not in ("LEFT", "RIGHT"):
        raise ArgumentError(f'{tracing.state.label}: direction is {direction!r}; accepted: "LEFT", "RIGHT"')
    return x << y if direction == "LEFT" else x >> y


def _is_inf(x: Tracer, *, detect_negative: int, detect_positive: int) -> Any:
    x = _widened(x)
    return ops.isinf(x) & ops.where(x < 0, bool(detect_negative), bool(detect_positive))


def _shrink(x: Tracer, *, bias: float, lambd: float) -> Any:
    return ops.where(x < -lambd, x + bias, ops.where(x > lambd, x - bias, 0)).astype(x.dtype)


def _cast(x: Tracer, dtype: Any, saturate: int) -> Tracer:
    return x.astype(dtype, saturate=bool(saturate) and dtype in dtypes.FLOAT8)


def _constant(**attributes: Any) -> Any:
    kinds = {"value": None, "value_int": dtypes.I64, "value_float": dtypes.F32}
    if len(attributes) != 1 or (kind := next(iter(attributes)).removesuffix("s")) not in kinds:
        raise TraceError(f"{tracing.state.label}: it has {[*attributes]}; accepted: one dense numeric value")
    (value,) = attributes.values()
    return tracing.as_tracer(np.asarray(value, kinds[kind]))


def _refuse_training(training: Any) -> None:
    if np.any(training):
        raise TraceError(f"{tracing.state.label}: it is in training mode; export the model for inference")


def _batch_normalization(
    x: Tracer, *parameters: Tracer, epsilon: float, momentum: float, training_mode: int = 0, spatial: int = 1
) -> Any:
    _refuse_training(training_mode)
    along_channels = (..., *[None] * (x.ndim - 2 if spatial else 0))
    scale, bias, mean, variance = (_widened(each)[along_channels] for each in parameters)
    return ((_widened(x) - mean) / ops.sqrt(variance + epsilon) * scale + bias).astype(x.dtype)


def _dropout(x: Tracer, ratio: Any = None, training_mode: Any = None, *, seed: int = 0) -> Any:
    _refuse_training(training_mode)
    return x, x.astype(dtypes.BOOL) | True


def _key(ndim: int, axes: Sequence[int], items: Sequence[Any]) -> tuple[Any, ...]:
    """An index that has `items` at `axes`, and takes the other axes whole."""
    label = str(tracing.state.label)
    by_axis = {normalize_axis(label, axis, ndim): item for axis, item in zip(axes, items)}
    if not len(by_axis) == len(axes) == len(items):
        raise ArgumentError(f"{label}: axes is {list(axes)}; accepted: {len(items)} different axes")
    return tuple(by_axis.get(axis, _WHOLE) for axis in range(ndim))


def _squeeze(x: Tracer, axes: Sequence[int] | None = None) -> Tracer:
    if axes is None:
        raise TraceError(f"{tracing.state.label}: without axes, the rank depends on the sizes; give it axes")
    return x[_key(x.ndim, axes, [0] * len(axes))]


def _slice(
    x: Tracer,
    starts: Sequence[int],
    ends: Sequence[int],
    axes: Sequence[int] | None = None,
    steps: Sequence[int] | None = None,
) -> Tracer:
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(steps):
        raise ArgumentError(f"{tracing.state.label}: starts, ends and steps differ in length")
    return x[_key(x.ndim, axes or range(len(starts)), [*map(slice, starts, ends, steps)])]


OPERATORS: dict[str, Callable[..., Any]] = {
    # Arithmetic
    "Add": ops.add,
    "Sub": ops.subtract,
    "Mul": ops.multiply,
    "Div": lambda a, b: ops.divide(a, b) if dtypes.is_float(a.dtype) else ops.trunc_divide(a, b),
    "Mod": lambda a, b, *, fmod: ops.fmod(a, b) if fmod else ops.remainder(a, b),
    "Pow": _power,
    "Sum": ops.add_n,
    "Mean": ops.mean_n,
    "Max": ops.max_n,
    "Min": ops.min_n,
    # Comparison and selection
    "Equal": ops.equal,
    "Less": ops.less,
    "LessOrEqual": ops.less_equal,
    "Greater": ops.greater,
    "GreaterOrEqual": ops.greater_equal,
    "IsNaN": lambda x: ops.isnan(_widened(x)),
    "IsInf": _is_inf,
    "Where": ops.where,
    "Clip": lambda x, min=None, max=None: ops.clip(x, min, max, dtype=x.dtype),
    # Logic and bits
    "And": ops.logical_and,
    "Or": ops.logical_or,
    "Xor": ops.logical_xor,
    "Not": ops.logical_not,
    "BitwiseAnd": ops.bitwise_and,
    "BitwiseOr": ops.bitwise_or,
    "BitwiseXor": ops.bitwise_xor,
    "BitwiseNot": ops.invert,
    "BitShift": _shift,
    # Unary
    "Neg": ops.negative,
    "Abs": ops.abs,
    "Sign": ops.sign,
    "Reciprocal": ops.reciprocal,
    "Sqrt": ops.sqrt,
    "Floor": ops.floor,
    "Ceil": ops.ceil,
    "Round": ops.rint,
    # Elementary functions
    "Exp": ops.exp,
    "Expm1": ops.expm1,
    "Log": ops.log,
    "Log1p": ops.log1p,
    "Sin": ops.sin,
    "Cos": ops.cos,
    "Tan": ops.tan,
    "Asin": ops.arcsin,
    "Acos": ops.arccos,
    "Atan": ops.arctan,
    "Sinh": ops.sinh,
    "Cosh": ops.cosh,
    "Tanh": ops.tanh,
    "Erf": lambda x: ops.erf(x).astype(x.dtype),
    # Activations
    "Relu": ops.relu,
    "LeakyRelu": ops.leaky_relu,
    "PRelu": ops.prelu,
    "ThresholdedRelu": lambda x, *, alpha: ops.where(x > alpha, x, 0),
    "Elu": ops.elu,
    "Selu": lambda x, *, alpha, gamma: gamma * ops.elu(x, alpha),
    "Celu": lambda x, *, alpha: ops.where(x > 0, x, alpha * ops.expm1(_widened(x) / alpha)).astype(x.dtype),
    "Gelu": ops.gelu,
    "Sigmoid": ops.sigmoid,
    "HardSigmoid": lambda x, *, alpha, beta: ops.hardsigmoid(x, scale=alpha, shift=beta),
    "HardSwish": lambda x: x * ops.hardsigmoid(x),  # ONNX's order of roundings, which eltc.hardswish lacks
    "Swish": lambda x, *, alpha: ops.swish(x, alpha),
    "Mish": ops.mish,
    "Softplus": ops.softplus,
    "Softsign": lambda x: x / (1 + ops.abs(x)),
    "Shrink": _shrink,
    "SwiGLU": lambda a, b, *, alpha: ops.swish(a, alpha) * b,
    "GeGLU": lambda a, b, *, approximate: (ops.gelu(_widened(a), approximate) * b).astype(a.dtype),
    # Types and layout. `round_mode` is only for float8e8m0, which eltc lacks.
    "Constant": _constant,
    "Identity": lambda x: x,
    "Cast": lambda x, *, to, saturate=1, round_mode="": _cast(
        x, element_type(to, f"{tracing.state.label}, to"), saturate
    ),
    "CastLike": lambda x, like, *, saturate=1, round_mode="": _cast(x, like.dtype, saturate),
    "Transpose": lambda x, *, perm=None: ops.transpose(x, perm),
    "Unsqueeze": lambda x, axes: x[_key(x.ndim + len(axes), axes, [None] * len(axes))],
    "Squeeze": _squeeze,
    "Slice": _slice,
    # Layers that are elementwise in inference
    "BatchNormalization": _batch_normalization,
    "Dropout": _dropout,
    # Quantization
    "QuantizeLinear": quantization.quantize_linear,
    "DequantizeLinear": quantization.dequantize_linear,
    "com.microsoft.QuantizeLinear": quantization.quantize_linear,
    "com.microsoft.DequantizeLinear": quantization.dequantize_linear,
    "com.microsoft.QLinearAdd": quantization.binary(ops.add),
    "com.microsoft.QLinearMul": quantization.binary(ops.multiply),
    "com.microsoft.QLinearSigmoid": quantization.sigmoid,
    "com.microsoft.QLinearLeakyRelu": quantization.leaky_relu,
}

# The positions of the inputs that choose the code. An entry gets each as a list.
COMPILE_TIME_INPUTS = {"Unsqueeze": (1,), "Squeeze": (1,), "Slice": (1, 2, 3, 4), "Dropout": (2,)}
