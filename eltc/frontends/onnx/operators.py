"""The table from ONNX's operators to eltc's ops.

An entry takes a node's inputs by position, with None for one that is left out, and its attributes by name.
So an attribute that became an input in a later opset, such as Clip's `min`, is one parameter.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import eltc
from eltc import dtypes, tracing
from eltc.errors import ArgumentError, TraceError
from eltc.frontends.onnx import quantization
from eltc.frontends.onnx.tensors import element_type
from eltc.ops.layout import normalize_axis
from eltc.tracing import Tracer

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
    return eltc.power(x, exponent).astype(x.dtype)


def _shift(x: Tracer, y: Tracer, *, direction: str) -> Any:
    if direction not in ("LEFT", "RIGHT"):
        raise ArgumentError(f'{tracing.state.label}: direction is {direction!r}; accepted: "LEFT", "RIGHT"')
    return x << y if direction == "LEFT" else x >> y


def _is_inf(x: Tracer, *, detect_negative: int, detect_positive: int) -> Any:
    x = _widened(x)
    return eltc.isinf(x) & eltc.where(x < 0, bool(detect_negative), bool(detect_positive))


def _shrink(x: Tracer, *, bias: float, lambd: float) -> Any:
    return eltc.where(x < -lambd, x + bias, eltc.where(x > lambd, x - bias, 0)).astype(x.dtype)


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
    return ((_widened(x) - mean) / eltc.sqrt(variance + epsilon) * scale + bias).astype(x.dtype)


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
    "Add": eltc.add,
    "Sub": eltc.subtract,
    "Mul": eltc.multiply,
    "Div": lambda a, b: eltc.divide(a, b) if dtypes.is_float(a.dtype) else eltc.trunc_divide(a, b),
    "Mod": lambda a, b, *, fmod: eltc.fmod(a, b) if fmod else eltc.remainder(a, b),
    "Pow": _power,
    "Sum": eltc.add_n,
    "Mean": eltc.mean_n,
    "Max": eltc.max_n,
    "Min": eltc.min_n,
    # Comparison and selection
    "Equal": eltc.equal,
    "Less": eltc.less,
    "LessOrEqual": eltc.less_equal,
    "Greater": eltc.greater,
    "GreaterOrEqual": eltc.greater_equal,
    "IsNaN": lambda x: eltc.isnan(_widened(x)),
    "IsInf": _is_inf,
    "Where": eltc.where,
    "Clip": lambda x, min=None, max=None: eltc.clip(x, min, max, dtype=x.dtype),
    # Logic and bits
    "And": eltc.logical_and,
    "Or": eltc.logical_or,
    "Xor": eltc.logical_xor,
    "Not": eltc.logical_not,
    "BitwiseAnd": eltc.bitwise_and,
    "BitwiseOr": eltc.bitwise_or,
    "BitwiseXor": eltc.bitwise_xor,
    "BitwiseNot": eltc.invert,
    "BitShift": _shift,
    # Unary
    "Neg": eltc.negative,
    "Abs": eltc.abs,
    "Sign": eltc.sign,
    "Reciprocal": eltc.reciprocal,
    "Sqrt": eltc.sqrt,
    "Floor": eltc.floor,
    "Ceil": eltc.ceil,
    "Round": eltc.rint,
    # Elementary functions
    "Exp": eltc.exp,
    "Expm1": eltc.expm1,
    "Log": eltc.log,
    "Log1p": eltc.log1p,
    "Sin": eltc.sin,
    "Cos": eltc.cos,
    "Tan": eltc.tan,
    "Asin": eltc.arcsin,
    "Acos": eltc.arccos,
    "Atan": eltc.arctan,
    "Sinh": eltc.sinh,
    "Cosh": eltc.cosh,
    "Tanh": eltc.tanh,
    "Erf": lambda x: eltc.erf(x).astype(x.dtype),
    # Activations
    "Relu": eltc.relu,
    "LeakyRelu": eltc.leaky_relu,
    "PRelu": eltc.prelu,
    "ThresholdedRelu": lambda x, *, alpha: eltc.where(x > alpha, x, 0),
    "Elu": eltc.elu,
    "Selu": lambda x, *, alpha, gamma: gamma * eltc.elu(x, alpha),
    "Celu": lambda x, *, alpha: eltc.where(x > 0, x, alpha * eltc.expm1(_widened(x) / alpha)).astype(x.dtype),
    "Gelu": eltc.gelu,
    "Sigmoid": eltc.sigmoid,
    "HardSigmoid": lambda x, *, alpha, beta: eltc.hardsigmoid(x, scale=alpha, shift=beta),
    "HardSwish": lambda x: x * eltc.hardsigmoid(x),  # ONNX's order of roundings, which eltc.hardswish lacks
    "Swish": lambda x, *, alpha: eltc.swish(x, alpha),
    "Mish": eltc.mish,
    "Softplus": eltc.softplus,
    "Softsign": lambda x: x / (1 + eltc.abs(x)),
    "Shrink": _shrink,
    "SwiGLU": lambda a, b, *, alpha: eltc.swish(a, alpha) * b,
    "GeGLU": lambda a, b, *, approximate: (eltc.gelu(_widened(a), approximate) * b).astype(a.dtype),
    # Types and layout. `round_mode` is only for float8e8m0, which eltc lacks.
    "Constant": _constant,
    "Identity": lambda x: x,
    "Cast": lambda x, *, to, saturate=1, round_mode="": _cast(
        x, element_type(to, f"{tracing.state.label}, to"), saturate
    ),
    "CastLike": lambda x, like, *, saturate=1, round_mode="": _cast(x, like.dtype, saturate),
    "Transpose": lambda x, *, perm=None: eltc.transpose(x, perm),
    "Unsqueeze": lambda x, axes: x[_key(x.ndim + len(axes), axes, [None] * len(axes))],
    "Squeeze": _squeeze,
    "Slice": _slice,
    # Layers that are elementwise in inference
    "BatchNormalization": _batch_normalization,
    "Dropout": _dropout,
    # Quantization
    "QuantizeLinear": quantization.quantize_linear,
    "DequantizeLinear": quantization.dequantize_linear,
    "com.microsoft.QLinearAdd": quantization.binary(eltc.add),
    "com.microsoft.QLinearMul": quantization.binary(eltc.multiply),
    "com.microsoft.QLinearSigmoid": quantization.sigmoid,
    "com.microsoft.QLinearLeakyRelu": quantization.leaky_relu,
}

# The positions of the inputs that choose the code. An entry gets each as a list.
COMPILE_TIME_INPUTS = {"Unsqueeze": (1,), "Squeeze": (1,), "Slice": (1, 2, 3, 4), "Dropout": (2,)}
