"""NumPy, with SciPy's erf. Every runner is checked against these results."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator

import numpy as np
from numpy import ndarray

from benchmarks import jobs
from benchmarks import workloads as w
from benchmarks.runners.case import Call, Case, out_keyword, written_for

Out = ndarray | None


def _erf(x: ndarray) -> ndarray:
    try:
        from scipy.special import erf
    except ImportError:
        return np.vectorize(math.erf, [x.dtype])(x)
    return erf(x)


def _cast(x: ndarray, dtype: type, out: Out) -> ndarray:
    if out is None:
        return x.astype(dtype, order="C")
    np.copyto(out, x, casting="unsafe")
    return out


def _quantize(x: ndarray, scale: float | ndarray, zero_point: int, dtype: type, out: Out) -> ndarray:
    return _codes(x / scale, zero_point, dtype, out)


def _codes(codes: ndarray, zero_point: int, dtype: type, out: Out) -> ndarray:
    """Rounds `codes` in place, and saturates them."""
    np.rint(codes, out=codes)
    if zero_point:
        codes += zero_point
    return _cast(np.clip(codes, np.iinfo(dtype).min, np.iinfo(dtype).max, out=codes), dtype, out)


def add_n(first: ndarray, second: ndarray, *others: ndarray, out: Out = None) -> ndarray:
    total = np.add(first, second, out=out)
    for other in others:
        total += other
    return total


def clip(a: ndarray, b: ndarray, c: ndarray, out: Out = None) -> ndarray:
    y = np.multiply(a, b, out=out)
    y += c
    return np.clip(y, 0, 6, out=y)


def where(a: ndarray, b: ndarray, x: ndarray, y: ndarray, out: Out = None) -> ndarray:
    chosen = np.where(a > b, x, y)
    return chosen if out is None else _cast(chosen, np.float32, out)


def haversine(lat1: ndarray, lon1: ndarray, lat2: ndarray, lon2: ndarray, out: Out = None) -> ndarray:
    north, east = np.sin((lat2 - lat1) * (w.RADIAN / 2)), np.sin((lon2 - lon1) * (w.RADIAN / 2))
    chord = north**2 + np.cos(lat1 * w.RADIAN) * np.cos(lat2 * w.RADIAN) * east**2
    return np.multiply(w.EARTH_DIAMETER, np.arcsin(np.sqrt(chord)), out=out)


def black_scholes(spot: ndarray, strike: ndarray, years: ndarray, out: Out = None) -> ndarray:
    spread = w.VOLATILITY * np.sqrt(years)
    d1 = (np.log(spot / strike) + w.DRIFT * years) / spread
    n1, n2 = (0.5 + 0.5 * _erf(d * w.SQRT_HALF) for d in (d1, d1 - spread))
    return np.subtract(spot * n1, strike * np.exp(-w.RATE * years) * n2, out=out)


def dequantize_int4(packed: ndarray, scales: ndarray, out: Out = None) -> ndarray:
    signed, rows = packed.view(np.int8), len(packed)
    codes = np.stack([signed << 4 >> 4, signed >> 4], axis=-1).reshape(rows, -1, w.BLOCK)
    return _cast((codes * scales.astype(np.float32)[..., None]).reshape(rows, -1), np.float16, out)


def _dequantize(codes: ndarray, scale: float, zero_point: int, out: Out = None) -> ndarray:
    x = np.subtract(codes, zero_point, dtype=np.float32, out=out)
    x *= scale
    return x


def _dequantized_sum(a: ndarray, b: ndarray) -> ndarray:
    return _dequantize(a, *w.A) + _dequantize(b, *w.B)


def quantized_add(a: ndarray, b: ndarray, out: Out = None) -> ndarray:
    return _quantize(_dequantized_sum(a, b), *w.SUM, np.uint8, out)


def quantized_add_hardswish(a: ndarray, b: ndarray, out: Out = None) -> ndarray:
    x = _dequantized_sum(a, b)
    return _quantize(np.maximum(np.minimum(x, 3) + 3, 0) * (1 / 6) * x, *w.SUM, np.uint8, out)


def quantized_multiply(a: ndarray, b: ndarray, out: Out = None) -> ndarray:
    return _quantize(_dequantize(a, *w.A) * _dequantize(b, *w.B), *w.PRODUCT, np.uint8, out)


SIGMOID_TABLE = _quantize(1 / (1 + np.exp(-_dequantize(np.arange(256), *w.A))), *w.SIGMOID, np.uint8, None)


def image(pixels: ndarray, mean: ndarray, std: ndarray, out: Out = None) -> ndarray:
    x = (pixels.astype(np.float32) / 255 - mean) / std
    return _quantize(x.transpose(2, 0, 1), w.SCALE, w.ZERO_POINT, np.int8, out)


_FORMULAS: dict[str, Callable[..., ndarray]] = {
    "add": np.add,
    "clip": clip,
    "add_n": add_n,
    "where": where,
    "mixed_layouts": lambda a, b, out=None: np.add(a, b.transpose(0, 3, 1, 2), out=out),
    "gelu": lambda x, out=None: np.multiply(0.5 * x, 1 + _erf(x * w.SQRT_HALF), out=out),
    "swish": lambda x, out=None: np.divide(x, 1 + np.exp(-x), out=out),
    "power": np.power,
    "haversine": haversine,
    "black_scholes": black_scholes,
    "floor_divide": np.floor_divide,
    "bfloat16_multiply": np.multiply,
    "quantize": lambda x, out=None: _quantize(x, w.SCALE, w.ZERO_POINT, np.int8, out),
    "quantize_reciprocal": lambda x, out=None: _codes(x * w.RECIPROCAL, w.ZERO_POINT, np.int8, out),
    "quantize_channels": lambda x, scales, out=None: _quantize(x, scales[:, None], 0, np.int8, out),
    "dequantize": lambda codes, out=None: _dequantize(codes, w.SCALE, w.ZERO_POINT, out),
    "dequantize_int4": dequantize_int4,
    "quantized_add": quantized_add,
    "quantized_add_hardswish": quantized_add_hardswish,
    "quantized_multiply": quantized_multiply,
    "quantized_sigmoid": functools.partial(SIGMOID_TABLE.take, mode="clip"),  # the default mode buffers out=
    "image": image,
    "add_number": lambda x, out=None: np.add(x, w.ADDEND, out=out),
    "to_planes": lambda x, out=None: np.multiply(x.T, 2, out=out, order="C"),
}


def formula(workload: w.Workload) -> Callable[..., ndarray]:
    """A job's kernel is plain NumPy already."""
    return workload.kernel.__wrapped__ if workload.name in jobs.JOBS else written_for(workload, _FORMULAS)


def prepare(case: Case) -> Iterator[Call]:
    yield Call(functools.partial(formula(case.workload), *case.arrays, **out_keyword(case.out)))
