"""The table from ONNX's operators to eltc's ops.

An entry takes a node's inputs by position, with None for one that is left out, and its attributes by name.
So an attribute that became an input in a later opset, such as Clip's `min`, is one parameter.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from eltc.api import ops
from eltc.base import dtypes
from eltc.base.errors import ArgumentError, TraceError
from eltc.frontends.onnx import layout, masks, quantization, reductions, resizing, scattering
from eltc.frontends.onnx.reductions import reduction, widened
from eltc.frontends.onnx.tensors import element_type
from eltc.graph import tracing
from eltc.graph.tracing import Tracer


def _power(x: Tracer, y: Tracer) -> Any:
    """The result has the type of the base, whatever that of the exponent."""
    exponent: Any = y
    if dtypes.is_integer(x.dtype) and y.dtype == dtypes.U64:
        exponent = y.astype(dtypes.I64)  # NumPy would promote the pair to float64
    elif dtypes.is_integer(y.dtype) and y.ndim == 0 and y.node.constant in range(-256, 257):
        exponent = int(y.node.constant)  # exact in every float type, so x need not widen
    elif x.dtype != y.dtype:
        exponent = widened(y)
    return ops.power(x, exponent).astype(x.dtype)


def _shift(x: Tracer, y: Tracer, *, direction: str) -> Any:
    if direction not in ("LEFT", "RIGHT"):
        raise ArgumentError(f'{tracing.state.label}: direction is {direction!r}; accepted: "LEFT", "RIGHT"')
    return x << y if direction == "LEFT" else x >> y


def _is_inf(x: Tracer, *, detect_negative: int, detect_positive: int) -> Any:
    x = widened(x)
    return ops.isinf(x) & ops.where(x < 0, bool(detect_negative), bool(detect_positive))


def _shrink(x: Tracer, *, bias: float, lambd: float) -> Any:
    return ops.where(x < -lambd, x + bias, ops.where(x > lambd, x - bias, 0)).astype(x.dtype)


def _to_power_of_two(x: Tracer, saturate: int, round_mode: str) -> Any:
    """A float8e8m0 is a float32's exponent, and 255 is NaN."""
    magnitude = x.astype(dtypes.F32).view(dtypes.I32) & 0x7FFFFFFF
    carry = {"up": 0x7FFFFF, "nearest": 0x400000}.get(round_mode, 0)
    exponent = ops.minimum((ops.minimum(magnitude, 0x7F800000) + carry) >> 23, 254 if saturate else 255)
    return ops.where(magnitude >= 0x7F800000, 255, exponent).astype(dtypes.U8).view(dtypes.E8M0)


def _cast(x: Tracer, dtype: Any, saturate: int, round_mode: str) -> Any:
    if dtype == dtypes.E8M0:
        return _to_power_of_two(x, saturate, round_mode)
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
    scale, bias, mean, variance = (widened(each)[along_channels] for each in parameters)
    return ((widened(x) - mean) / ops.sqrt(variance + epsilon) * scale + bias).astype(x.dtype)


def _dropout(x: Tracer, ratio: Any = None, training_mode: Any = None, *, seed: int = 0) -> Any:
    _refuse_training(training_mode)
    return x, x.astype(dtypes.BOOL) | True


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
    "IsNaN": lambda x: ops.isnan(widened(x)),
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
    "Asinh": lambda x: np.arcsinh(x),
    "Acosh": lambda x: np.arccosh(x),
    "Atanh": lambda x: np.arctanh(x),
    "Erf": lambda x: ops.erf(x).astype(x.dtype),
    # Activations
    "Relu": ops.relu,
    "LeakyRelu": ops.leaky_relu,
    "PRelu": ops.prelu,
    "ThresholdedRelu": lambda x, *, alpha: ops.where(x > alpha, x, 0),
    "Elu": ops.elu,
    "Selu": lambda x, *, alpha, gamma: gamma * ops.elu(x, alpha),
    "Celu": lambda x, *, alpha: ops.where(x > 0, x, alpha * ops.expm1(widened(x) / alpha)).astype(x.dtype),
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
    "GeGLU": lambda a, b, *, approximate: (ops.gelu(widened(a), approximate) * b).astype(a.dtype),
    # Types
    "Constant": _constant,
    "Identity": lambda x: x,
    "Cast": lambda x, *, to, saturate=1, round_mode="": _cast(
        x, element_type(to, f"{tracing.state.label}, to"), saturate, round_mode
    ),
    "CastLike": lambda x, like, *, saturate=1, round_mode="": _cast(x, like.dtype, saturate, round_mode),
    # Shapes, joins and indexing
    "Transpose": lambda x, *, perm=None: ops.transpose(x, perm),
    "Unsqueeze": layout.unsqueeze,
    "Squeeze": layout.squeeze,
    "Slice": layout.slice_,
    "Shape": layout.shape,
    "Size": layout.size,
    "Reshape": layout.reshape,
    "Flatten": layout.flatten,
    "Expand": layout.expand,
    "Tile": layout.tile,
    "Range": layout.range_,
    "ConstantOfShape": layout.constant_of_shape,
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Split": layout.split,
    "Pad": layout.pad,
    "DepthToSpace": layout.depth_to_space,
    "SpaceToDepth": layout.space_to_depth,
    "Resize": resizing.resize,
    "Trilu": masks.trilu,
    "OneHot": masks.one_hot,
    "Gather": layout.gather,
    "GatherElements": layout.gather_elements,
    "GatherND": layout.gather_nd,
    "ScatterND": scattering.scatter_nd,
    "ScatterElements": scattering.scatter_elements,
    # Reductions
    "ReduceSum": reduction(ops.sum),
    "ReduceMean": reduction(ops.mean),
    "ReduceProd": reduction(ops.prod),
    "ReduceMax": reduction(reductions.largest),
    "ReduceMin": reduction(reductions.smallest),
    "ReduceL1": reduction(lambda x, axes, keepdims: ops.sum(abs(x), axes, keepdims=keepdims)),
    "ReduceL2": reduction(lambda x, axes, keepdims: ops.sqrt(ops.sum(x * x, axes, keepdims=keepdims))),
    "ReduceSumSquare": reduction(lambda x, axes, keepdims: ops.sum(x * x, axes, keepdims=keepdims)),
    "ReduceLogSum": reduction(lambda x, axes, keepdims: ops.log(ops.sum(x, axes, keepdims=keepdims))),
    "ReduceLogSumExp": reduction(reductions.log_sum_exp),
    "ArgMax": reductions.position_of(ops.argmax),
    "ArgMin": reductions.position_of(ops.argmin),
    "GlobalAveragePool": lambda x: ops.mean(x, tuple(range(2, x.ndim)), keepdims=True),
    "GlobalMaxPool": lambda x: reductions.largest(x, range(2, x.ndim), keepdims=True),
    # Layers on a reduction or a join
    "Softmax": reductions.softmax,
    "LogSoftmax": reductions.log_softmax,
    "LayerNormalization": reductions.layer_normalization,
    "RMSNormalization": reductions.rms_normalization,
    "InstanceNormalization": reductions.instance_normalization,
    "RotaryEmbedding": reductions.rotary_embedding,
    # Layers that are elementwise in inference
    "BatchNormalization": _batch_normalization,
    "Dropout": _dropout,
    # Quantization
    "QuantizeLinear": quantization.quantize_linear,
    "DequantizeLinear": quantization.dequantize_linear,
    "DynamicQuantizeLinear": quantization.dynamic_quantize_linear,
    "com.microsoft.QuantizeLinear": quantization.quantize_linear,
    "com.microsoft.DequantizeLinear": quantization.dequantize_linear,
    "com.microsoft.QLinearAdd": quantization.binary(ops.add),
    "com.microsoft.QLinearMul": quantization.binary(ops.multiply),
    "com.microsoft.QLinearSigmoid": quantization.sigmoid,
    "com.microsoft.QLinearLeakyRelu": quantization.leaky_relu,
}

SCATTERS = ("ScatterND", "ScatterElements")
# The positions of the inputs that choose the code. An entry gets each as a list, but for a scatter's long one.
COMPILE_TIME_INPUTS = {
    **dict.fromkeys(("Unsqueeze", "Squeeze", "Reshape", "Expand", "Tile", "Split", "OneHot", *SCATTERS), (1,)),
    **{name: (1,) for name in OPERATORS if name.startswith("Reduce")},
    "Slice": (1, 2, 3, 4),
    "Pad": (1, 3),
    "Resize": (1, 2, 3),
    "Range": (0, 1, 2),
    "ConstantOfShape": (0,),
    "Dropout": (2,),
}
READS_ONLY_SHAPES = ("Shape", "Size")
