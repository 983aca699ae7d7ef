"""Whole jobs, which have a reduction, a join or a table.

Each kernel is plain NumPy, so the function that it wraps is NumPy's way, which all runners are checked against.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

import eltc
from benchmarks.workloads import Dimensions, Operand, Workload, floats, grid, rows_of
from examples import detector, weight_formats

WIDTH, HEADS, HEAD = 1024, 8, 128
EPSILON = 1e-5
RATE, BETA1, BETA2, STEP = 1e-3, 0.9, 0.999, 10
STEP_SIZE, ROOT_CORRECTION = RATE / (1 - BETA1**STEP), math.sqrt(1 - BETA2**STEP)
GAMMA = np.rint(255 * (np.arange(256) / 255) ** (1 / 2.2)).astype(np.uint8)
SMALLEST = 32_768


@eltc.jit
def quantize_tokens(x: Any) -> Any:
    scales = abs(x).max(-1, keepdims=True) / 127
    return np.rint(x / scales).astype(np.int8), scales


@eltc.jit
def rms_norm(x: Any, residual: Any, weight: Any) -> Any:
    h = x + residual
    return h * (1 / np.sqrt((h * h).mean(-1, keepdims=True) + EPSILON)) * weight, h


@eltc.jit
def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return (x - x.mean(-1, keepdims=True)) * (1 / np.sqrt(x.var(-1, keepdims=True) + EPSILON)) * weight + bias


@eltc.jit
def softmax(x: Any) -> Any:
    powers = np.exp(x - x.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


@eltc.jit
def rope(x: Any, cos: Any, sin: Any) -> Any:
    a, b = np.split(x, 2, -1)
    return np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)


@eltc.jit
def adam(weights: Any, mean: Any, variance: Any, gradient: Any) -> Any:
    mean = BETA1 * mean + (1 - BETA1) * gradient
    variance = BETA2 * variance + (1 - BETA2) * gradient * gradient
    return weights - STEP_SIZE * mean / (np.sqrt(variance) / ROOT_CORRECTION + EPSILON), mean, variance


@eltc.jit
def look_up(pixels: Any, table: Any) -> Any:
    return table[pixels]


@eltc.jit
def nv12(luma: Any, chroma: Any) -> Any:
    return np.stack([detector.to_code(plane, i) for i, plane in enumerate(detector.colours(luma, chroma))])


def _frame(size: int) -> Dimensions:
    half = grid(size - size % 2, 12, 16 / 9)
    return {"h": 2 * half["h"], "w": 2 * half["w"], "half_h": half["h"], "half_w": half["w"]}


def _job(name: str, kernel: eltc.Kernel, *operands: Operand, **options: Any) -> Workload:
    options = {"dimensions": rows_of(WIDTH), "exact": False, **options}
    return Workload(name, kernel, operands, smallest=SMALLEST, memory_bound=False, **options)


def _bytes(*axes: int | str) -> Operand:
    return Operand("uint8", axes, 0, 255)


_TOKENS, _ROW, _FLAT = floats("n", WIDTH), floats(WIDTH), floats("n")
_ANGLES = Operand("float32", ("n", 1, HEAD // 2), -1, 1)
_IN_ONE_ROW: dict[str, Any] = {"dimensions": lambda size: {"n": size}}
LAYERS = [
    _job("quantize_tokens", quantize_tokens, _TOKENS, exact=True, codes_off=1),
    _job("rms_norm", rms_norm, _TOKENS, _TOKENS, _ROW),
    _job("layer_norm", layer_norm, _TOKENS, _ROW, _ROW),
    _job("softmax", softmax, _TOKENS),
    _job("rope", rope, floats("n", HEADS, HEAD), _ANGLES, _ANGLES, exact=True),
    _job("adam", adam, _FLAT, _FLAT, Operand("float32", low=0.1), _FLAT, exact=True, in_place=3, **_IN_ONE_ROW),
]
_OTHERS = [
    _job("q8_0", weight_formats.to_q8_0, _TOKENS, exact=True, codes_off=1),
    _job("look_up", look_up, _bytes("n", WIDTH), Operand("uint8", (256,), values=GAMMA), exact=True),
    _job("nv12", nv12, _bytes("h", "w"), _bytes("half_h", "half_w", 2), dimensions=_frame, exact=True, codes_off=1),
]
JOBS = {workload.name: workload for workload in (*LAYERS, *_OTHERS)}
