"""numexpr, with each expression compiled once."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numexpr
import numpy as np

from benchmarks import workloads as w
from benchmarks.runners.case import Call, Case, written_for


def _clip(x: str, low: int, high: int) -> str:
    return f"minimum(maximum({x}, f32({low})), f32({high}))"


def _quantize(x: str, scale: float, zero_point: int, low: int) -> str:
    return _clip(f"round(({x}) / f32({scale})) + f32({zero_point})", low, low + 255)


def _dequantize(codes: str, scale: float, zero_point: int) -> str:
    return f"(({codes} - f32({zero_point})) * f32({scale}))"


_A, _B = _dequantize("a", *w.A), _dequantize("b", *w.B)
_SUM = f"({_A} + {_B})"
# The operands are a, b, c and so on. f32(1) stands for a float32 variable, since a literal is a double.
_EXPRESSIONS = {
    "add": "a + b",
    "clip": _clip("a * b + c", 0, 6),
    "add_n": "a + b + c + d + e + f + g + h",
    "where": "where(a > b, c, d)",
    "mixed_layouts": "a + b",
    "swish": "a / (f32(1) + exp(-a))",
    "power": "a ** b",
    "haversine": f"{w.EARTH_DIAMETER} * arcsin(sqrt(sin((c - a) * {w.RADIAN / 2}) ** 2"
    f" + cos(a * {w.RADIAN}) * cos(c * {w.RADIAN}) * sin((d - b) * {w.RADIAN / 2}) ** 2))",
    "floor_divide": "a // b",
    "quantize": _quantize("a", w.SCALE, w.ZERO_POINT, -128),
    "quantize_reciprocal": _clip(f"round(a * f32({w.RECIPROCAL})) + f32({w.ZERO_POINT})", -128, 127),
    "dequantize": _dequantize("a", w.SCALE, w.ZERO_POINT),
    "quantize_channels": _clip("round(a / b)", -128, 127),
    "quantized_add": _quantize(_SUM, *w.SUM, 0),
    "quantized_add_hardswish": _quantize(f"{_clip(f'{_SUM} + f32(3)', 0, 6)} * f32({1 / 6}) * {_SUM}", *w.SUM, 0),
    "quantized_multiply": _quantize(f"{_A} * {_B}", *w.PRODUCT, 0),
    "quantized_sigmoid": _quantize(f"f32(1) / (f32(1) + exp(-{_A}))", *w.SIGMOID, 0),
    "image": _quantize("(a / f32(255) - b) / c", w.SCALE, w.ZERO_POINT, -128),
}
_VIEWS = {
    "mixed_layouts": lambda a, b: (a, b.transpose(0, 3, 1, 2)),
    "quantize_channels": lambda x, scales: (x, scales[:, None]),
    "image": lambda x, mean, std: (x.transpose(2, 0, 1), mean[:, None, None], std[:, None, None]),
}


def prepare(case: Case) -> Iterator[Call]:
    text = written_for(case.workload, _EXPRESSIONS, "it has no erf and no 16-bit floats")
    variables = dict(zip("abcdefgh", _VIEWS.get(case.workload.name, lambda *arrays: arrays)(*case.arrays)))

    def as_variable(match: re.Match[str]) -> str:
        variables[name := f"k{len(variables)}"] = np.array(match[1], np.float32)
        return name

    text = re.sub(r"f32\(([^)]*)\)", as_variable, text)
    # numexpr calls float32 `float`. It converts 8-bit operands and results block by block.
    kinds = {"float64": np.double, "int32": np.int32}
    compiled = numexpr.NumExpr(text, [(k, kinds.get(x.dtype.name, float)) for k, x in variables.items()])
    numexpr.set_num_threads(case.threads)
    operands = list(variables.values())
    yield Call(lambda: compiled(*operands, out=case.destination(), casting="unsafe", ex_uses_vml=False))
