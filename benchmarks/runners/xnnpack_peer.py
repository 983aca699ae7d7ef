"""XNNPACK, as LiteRT's default delegate.

The interpreter owns its buffers. They are filled once and only `invoke` is timed, for fresh results too,
so XNNPACK is charged for no copy and no allocation.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from numpy import ndarray

from benchmarks import workloads as w
from benchmarks.runners.case import Call, Case, Unsupported, written_for
from benchmarks.runners.tflite_model import Model

_SUM = {"dtype": "uint8", "quant": w.SUM}
_INT8 = {"dtype": "int8", "quant": (w.SCALE, w.ZERO_POINT)}


def single(name: str, dtype: str = "float32") -> Callable[..., int]:
    return lambda m, *arrays: m.op(name, *map(m.input, arrays), dtype=dtype)


def clip(m: Model, a: ndarray, b: ndarray, c: ndarray) -> int:
    return m.op("ADD", m.op("MUL", m.input(a), m.input(b)), m.input(c), activation="RELU6")


def add_n(m: Model, *terms: ndarray) -> int:
    return functools.reduce(functools.partial(m.op, "ADD"), map(m.input, terms))


def where(m: Model, a: ndarray, b: ndarray, x: ndarray, y: ndarray) -> int:
    return m.op("SELECT_V2", m.op("GREATER", m.input(a), m.input(b), dtype="bool"), m.input(x), m.input(y))


def mixed_layouts(m: Model, a: ndarray, b: ndarray) -> int:
    return m.op("ADD", m.input(a), m.op("TRANSPOSE", m.input(b), m.constant(np.int32([0, 3, 1, 2]))))


def swish(m: Model, array: ndarray) -> int:
    x = m.input(array)
    return m.op("MUL", x, m.op("LOGISTIC", x))


def quantize_channels(m: Model, x: ndarray, scales: ndarray) -> int:
    """Its QUANTIZE has one scale for the whole tensor."""
    return m.op("QUANTIZE", m.op("DIV", m.input(x), m.input(scales[:, None])), dtype="int8", quant=(1.0, 0))


def quantized_add(m: Model, a: ndarray, b: ndarray) -> int:
    return m.op("ADD", m.input(a, w.A), m.input(b, w.B), **_SUM)


def quantized_multiply(m: Model, a: ndarray, b: ndarray) -> int:
    return m.op("MUL", m.input(a, w.A), m.input(b, w.B), dtype="uint8", quant=w.PRODUCT)


def hardswish_of_codes(m: Model, a: ndarray, b: ndarray) -> int:
    return m.op("HARD_SWISH", quantized_add(m, a, b), **_SUM)


def hardswish_of_floats(m: Model, a: ndarray, b: ndarray) -> int:
    return m.op("QUANTIZE", m.op("HARD_SWISH", m.op("DEQUANTIZE", quantized_add(m, a, b))), **_SUM)


def image(m: Model, pixels: ndarray, mean: ndarray, std: ndarray) -> int:
    codes = {"dtype": "uint8", "quant": (1 / 255, 0)}
    planes = m.op("TRANSPOSE", m.input(pixels, codes["quant"]), m.constant(np.int32([2, 0, 1])), **codes)
    centred = m.op("SUB", m.op("DEQUANTIZE", planes), m.constant(mean[:, None, None]))
    return m.op("QUANTIZE", m.op("MUL", centred, m.constant(1 / std[:, None, None])), **_INT8)


_MODELS: dict[str, list[Callable[..., int]]] = {
    "add": [single("ADD")],
    "clip": [clip],
    "add_n": [add_n],
    "where": [where],
    "mixed_layouts": [mixed_layouts],
    "gelu": [single("GELU")],
    "swish": [swish],
    "power": [single("POW")],
    "floor_divide": [single("FLOOR_DIV", "int32")],
    "quantize": [lambda m, x: m.op("QUANTIZE", m.input(x), **_INT8)],
    "quantize_channels": [quantize_channels],
    "dequantize": [lambda m, codes: m.op("DEQUANTIZE", m.input(codes, _INT8["quant"]))],
    "quantized_add": [quantized_add],
    "quantized_add_hardswish": [hardswish_of_codes, hardswish_of_floats],
    "quantized_multiply": [quantized_multiply],
    "quantized_sigmoid": [lambda m, codes: m.op("LOGISTIC", m.input(codes, w.A), dtype="uint8", quant=w.SIGMOID)],
    "image": [image],
}


def _call(build: Callable[..., int], case: Case) -> Call:
    model = Model(case.expected.shape)
    result = build(model, *case.arrays)
    interpreter = Interpreter(
        model_content=model.serialize(result),
        num_threads=case.threads,
        experimental_default_delegate_latest_features=True,
    )
    interpreter.allocate_tensors()
    if not any(op["op_name"] == "DELEGATE" for op in interpreter._get_ops_details()):
        raise Unsupported("LiteRT does not hand these ops to XNNPACK")
    for number, array in model.inputs.items():
        interpreter.set_tensor(number, array)
    return Call(interpreter.invoke, lambda _: interpreter.get_tensor(result))


def prepare(case: Case) -> Iterator[Call]:
    for build in written_for(case.workload, _MODELS, "LiteRT gives it no float64, bfloat16 or int4 of this kind"):
        yield _call(build, case)
