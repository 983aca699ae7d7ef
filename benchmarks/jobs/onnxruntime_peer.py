"""onnxruntime's CPU provider, with its own fused operators where it has them. It has no step in place."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper, parser

from benchmarks.jobs import workloads as w
from benchmarks.runners.case import Call, Case, written_for
from benchmarks.runners.onnx_models import element_type

_NUMBERS = {"largest": 127, "epsilon": w.EPSILON, "step": w.STEP_SIZE, "correction": w.ROOT_CORRECTION}
_NUMBERS |= {"beta1": w.BETA1, "rest1": 1 - w.BETA1, "beta2": w.BETA2, "rest2": 1 - w.BETA2}
_CONSTANTS = {name: np.float32(value) for name, value in _NUMBERS.items()} | {"last": np.int64([-1])}
_CONSTANTS |= {"tokens": np.int64([0, 1, -1]), "heads": np.int64([0, w.HEADS, -1])}
# The ways to write each job. The operands are a, b, c and d; the results are y0, y1 and y2.
_BODIES = {
    "quantize_tokens": [
        """p = Abs(a)  q = ReduceMax(p, last)  y1 = Div(q, largest)  s = Squeeze(y1, last)
        y0 = QuantizeLinear<axis = 0, output_dtype = 3>(a, s)"""
    ],
    "rms_norm": [
        f"y0, , , y1 = com.microsoft.SkipSimplifiedLayerNormalization<epsilon = {w.EPSILON:f}>(a, b, c)",
        f"y1 = Add(a, b)  y0 = RMSNormalization<epsilon = {w.EPSILON:f}>(y1, c)",
    ],
    "layer_norm": [f"y0 = LayerNormalization<epsilon = {w.EPSILON:f}>(a, b, c)"],
    "softmax": ["y0 = Softmax(a)"],
    "rope": [f"p = Reshape(a, tokens)  q = RotaryEmbedding<num_heads = {w.HEADS}>(p, b, c)  y0 = Reshape(q, heads)"],
    "adam": [
        """m0 = Mul(b, beta1)  m1 = Mul(d, rest1)  y1 = Add(m0, m1)
        v0 = Mul(c, beta2)  v1 = Mul(d, rest2)  v2 = Mul(v1, d)  y2 = Add(v0, v2)
        p = Sqrt(y2)  q = Div(p, correction)  r = Add(q, epsilon)  s = Mul(y1, step)  t = Div(s, r)  y0 = Sub(a, t)"""
    ],
}


def prepare(case: Case) -> Iterator[Call]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = case.threads, 4
    inputs, outputs = dict(zip("abcd", case.arrays)), {f"y{i}": x for i, x in enumerate(case.all_expected)}
    for body in written_for(case.workload, _BODIES):
        graph, used = parser.parse_graph(f"job () => () {{ {body} }}"), set(re.findall(r"\w+", body))
        for values, arrays in ((graph.input, inputs), (graph.output, outputs)):
            values.extend(helper.make_tensor_value_info(name, element_type(x), x.shape) for name, x in arrays.items())
        graph.initializer.extend(numpy_helper.from_array(np.asarray(_CONSTANTS[k]), k) for k in used & {*_CONSTANTS})
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid("com.microsoft", 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=10)
        session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        yield Call(functools.partial(session.run, list(outputs), inputs))
