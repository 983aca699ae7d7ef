"""The workloads and jobs as ONNX models with fixed shapes, for onnxruntime and OpenCV."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np
from onnx import ModelProto, TensorProto, helper, numpy_helper, parser

from benchmarks import jobs
from benchmarks import workloads as w
from benchmarks.runners.case import Case, written_for

_CODES = {"a": w.A, "b": w.B, "sum": w.SUM, "product": w.PRODUCT, "sigmoid": w.SIGMOID}
_JOB_NUMBERS = {"largest": 127, "epsilon": jobs.EPSILON, "step": jobs.STEP_SIZE, "correction": jobs.ROOT_CORRECTION}
_JOB_NUMBERS |= {"beta1": jobs.BETA1, "rest1": 1 - jobs.BETA1, "beta2": jobs.BETA2, "rest2": 1 - jobs.BETA2}
_CONSTANTS = {
    **{name: np.float32(value) for name, value in _JOB_NUMBERS.items()},
    **{name: np.float32(value) for name, value in {"zero": 0, "six": 6, "full": 255, "scale": w.SCALE}.items()},
    **{f"{name}_scale": np.float32(parameters.scale) for name, parameters in _CODES.items()},
    **{f"{name}_zero": np.uint8(parameters.zero_point) for name, parameters in _CODES.items()},
    **{
        name: np.float64(value)
        for name, value in {
            **{"half": 0.5, "sqrt_half": w.SQRT_HALF, "volatility": w.VOLATILITY, "drift": w.DRIFT},
            **{"minus_rate": -w.RATE, "radian": w.RADIAN, "half_radian": w.RADIAN / 2},
            "diameter": w.EARTH_DIAMETER,
        }.items()
    },
    "zero_point": np.int8(w.ZERO_POINT),
    "mean": w.MEAN.reshape(3, 1, 1),
    "std": w.STD.reshape(3, 1, 1),
    "last": np.int64([-1]),
    "tokens": np.int64([0, 1, -1]),
    "heads": np.int64([0, jobs.HEADS, -1]),
}
_VALUES = "p = DequantizeLinear(a, a_scale, a_zero)  q = DequantizeLinear(b, b_scale, b_zero)"
_SUM = f"{_VALUES}  s = Add(p, q)"
_LINEAR_ADD = "com.microsoft.QLinearAdd(a, a_scale, a_zero, b, b_scale, b_zero, sum_scale, sum_zero)"
_HARDSWISH = "t = HardSwish(s)  y = QuantizeLinear(t, sum_scale, sum_zero)"
_NORMALIZE = "r = Div(q, full)  s = Sub(r, mean)  t = Div(s, std)  y = QuantizeLinear(t, scale, zero_point)"

# The ways to write each workload, in ONNX's text form. The operands are a, b, c...; the results are y, y1, y2.
_BODIES = {
    "add": ["y = Add(a, b)"],
    "clip": ["p = Mul(a, b)  q = Add(p, c)  y = Clip(q, zero, six)"],
    "add_n": ["y = Sum(a, b, c, d, e, f, g, h)"],
    "where": ["p = Greater(a, b)  y = Where(p, c, d)"],
    "mixed_layouts": ["p = Transpose<perm = [0, 3, 1, 2]>(b)  y = Add(a, p)"],
    "gelu": ["y = Gelu(a)"],
    "swish": ["p = Sigmoid(a)  y = Mul(a, p)"],
    "power": ["y = Pow(a, b)"],
    "haversine": [
        """
        n0 = Sub(c, a)  n1 = Mul(n0, half_radian)  n2 = Sin(n1)  north = Mul(n2, n2)
        e0 = Sub(d, b)  e1 = Mul(e0, half_radian)  e2 = Sin(e1)  east = Mul(e2, e2)
        a0 = Mul(a, radian)  a1 = Cos(a0)  c0 = Mul(c, radian)  c1 = Cos(c0)
        p = Mul(a1, c1)  q = Mul(p, east)  chord = Add(north, q)
        r = Sqrt(chord)  s = Asin(r)  y = Mul(s, diameter)
        """
    ],
    "black_scholes": [
        """
        root = Sqrt(c)  spread = Mul(root, volatility)
        p = Div(a, b)  q = Log(p)  r = Mul(c, drift)  s = Add(q, r)  d1 = Div(s, spread)  d2 = Sub(d1, spread)
        u0 = Mul(d1, sqrt_half)  u1 = Erf(u0)  u2 = Mul(u1, half)  n1 = Add(u2, half)
        v0 = Mul(d2, sqrt_half)  v1 = Erf(v0)  v2 = Mul(v1, half)  n2 = Add(v2, half)
        t0 = Mul(c, minus_rate)  t1 = Exp(t0)  t2 = Mul(b, t1)
        cost = Mul(t2, n2)  gain = Mul(a, n1)  y = Sub(gain, cost)
        """
    ],
    "floor_divide": ["p = Mod(a, b)  q = Sub(a, p)  y = Div(q, b)"],  # Div truncates
    "bfloat16_multiply": [
        "y = Mul(a, b)",
        "p = Cast<to = 1>(a)  q = Cast<to = 1>(b)  r = Mul(p, q)  y = Cast<to = 16>(r)",
    ],
    "quantize": ["y = QuantizeLinear(a, scale, zero_point)"],
    "quantize_channels": ["y = QuantizeLinear<axis = 0>(a, scales, zero_points)"],
    "dequantize": ["y = DequantizeLinear(a, scale, zero_point)"],
    "dequantize_int4": [f"y = DequantizeLinear<axis = 1, block_size = {w.BLOCK}>(codes, b)"],
    "quantized_add": [f"y = {_LINEAR_ADD}", f"{_SUM}  y = QuantizeLinear(s, sum_scale, sum_zero)"],
    "quantized_add_hardswish": [
        f"{_SUM}  {_HARDSWISH}",
        f"r = {_LINEAR_ADD}  s = DequantizeLinear(r, sum_scale, sum_zero)  {_HARDSWISH}",
    ],
    "quantized_multiply": [
        "y = com.microsoft.QLinearMul(a, a_scale, a_zero, b, b_scale, b_zero, product_scale, product_zero)",
        f"{_VALUES}  s = Mul(p, q)  y = QuantizeLinear(s, product_scale, product_zero)",
    ],
    "quantized_sigmoid": [
        "y = com.microsoft.QLinearSigmoid(a, a_scale, a_zero, sigmoid_scale, sigmoid_zero)",
        "p = DequantizeLinear(a, a_scale, a_zero)  s = Sigmoid(p)  y = QuantizeLinear(s, sigmoid_scale, sigmoid_zero)",
    ],
    "image": [f"p = Transpose<perm = [2, 0, 1]>(a)  q = Cast<to = 1>(p)  {_NORMALIZE}"],
    "quantize_tokens": [
        """p = Abs(a)  q = ReduceMax(p, last)  y1 = Div(q, largest)  s = Squeeze(y1, last)
        y = QuantizeLinear<axis = 0, output_dtype = 3>(a, s)"""
    ],
    "rms_norm": [
        f"y, , , y1 = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = {jobs.EPSILON:f}>(a, b, c)",
        f"y1 = Add(a, b)  y = RMSNormalization<epsilon = {jobs.EPSILON:f}>(y1, c)",
    ],
    "layer_norm": [f"y = LayerNormalization<epsilon = {jobs.EPSILON:f}>(a, b, c)"],
    "softmax": ["y = Softmax(a)"],
    "rope": [f"p = Reshape(a, tokens)  q = RotaryEmbedding<num_heads = {jobs.HEADS}>(p, b, c)  y = Reshape(q, heads)"],
    "adam": [
        """m0 = Mul(b, beta1)  m1 = Mul(d, rest1)  y1 = Add(m0, m1)
        v0 = Mul(c, beta2)  v1 = Mul(d, rest2)  v2 = Mul(v1, d)  y2 = Add(v0, v2)
        p = Sqrt(y2)  q = Div(p, correction)  r = Add(q, epsilon)  s = Mul(y1, step)  t = Div(s, r)  y = Sub(a, t)"""
    ],
}


def _weights(case: Case) -> list[TensorProto]:
    """Operands that a real model holds as initializers."""
    if case.workload.name == "quantize_channels":
        scales = case.arrays[1]
        zeros = np.zeros(len(scales), np.int8)
        return [numpy_helper.from_array(scales, "scales"), numpy_helper.from_array(zeros, "zero_points")]
    if case.workload.name == "dequantize_int4":
        return [helper.make_tensor("codes", TensorProto.INT4, case.expected.shape, case.arrays[0].tobytes(), True)]
    return []


def element_type(array: np.ndarray) -> int:
    return helper.np_dtype_to_tensor_dtype(array.dtype)


def outputs(case: Case) -> dict[str, np.ndarray]:
    """The expected results, by their names in a model."""
    return dict(zip(("y", "y1", "y2"), case.all_expected))


def models(case: Case) -> Iterator[tuple[ModelProto, dict[str, np.ndarray]]]:
    """Each model for the case, with its inputs."""
    for body in written_for(case.workload, _BODIES):
        graph = parser.parse_graph(f"workload () => () {{ {body} }}")
        used = set(re.findall(r"\w+", body))
        inputs = {name: array for name, array in zip("abcdefgh", case.arrays) if name in used}
        for values, arrays in ((graph.input, inputs), (graph.output, outputs(case))):
            values.extend(helper.make_tensor_value_info(k, element_type(x), x.shape) for k, x in arrays.items())
        graph.initializer.extend(
            numpy_helper.from_array(np.asarray(x), name) for name, x in _CONSTANTS.items() if name in used
        )
        graph.initializer.extend(_weights(case))
        version = 23 if case.workload.name in jobs.JOBS else 21  # for RMSNormalization and RotaryEmbedding
        opsets = [helper.make_opsetid("", version), helper.make_opsetid("com.microsoft", 1)]
        yield helper.make_model(graph, opset_imports=opsets, ir_version=10), inputs
