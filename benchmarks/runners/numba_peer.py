"""numba: explicit loops under `njit`, parallel too where there is more than one thread.

Jobs and stencils get fastmath, without which it does not vectorize a sum.
"""

from __future__ import annotations

import functools
import math
import types
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import float32, prange
from numpy import ndarray

from benchmarks import jobs
from benchmarks import workloads as w
from benchmarks.calibration import Parameters
from benchmarks.programs.workloads import STENCILS, Function
from benchmarks.runners.case import Call, Case, written_for
from benchmarks.runners.numpy_peer import SIGMOID_TABLE

# As plain numbers, which numba compiles in.
(_A_SCALE, _A_ZERO), (_B_SCALE, _B_ZERO) = w.A, w.B
(_SUM_SCALE, _SUM_ZERO), (_PRODUCT_SCALE, _PRODUCT_ZERO) = w.SUM, w.PRODUCT
_SERIAL_MAY_WIN_BELOW = 1 << 21  # elements
_inlined = numba.njit(inline="always", error_model="numpy")


@_inlined
def _clip(x: float, low: float, high: float) -> float:
    return min(max(x, float32(low)), float32(high))


@_inlined
def _rounded(x: float, zero_point: int, low: int) -> int:
    return numba.int32(_clip(np.rint(x) + float32(zero_point), low, low + 255))


@_inlined
def _code(x: float, scale: float, zero_point: int, low: int) -> int:
    return _rounded(x / float32(scale), zero_point, low)


@_inlined
def _value(code: int, scale: float, zero_point: int) -> float:
    return (float32(code) - float32(zero_point)) * float32(scale)


@_inlined
def _dequantized_sum(a: int, b: int) -> float:
    return _value(a, _A_SCALE, _A_ZERO) + _value(b, _B_SCALE, _B_ZERO)


def add(a: ndarray, b: ndarray, out: ndarray) -> None:
    a_flat, b_flat, flat = a.reshape(-1), b.reshape(-1), out.reshape(-1)
    for i in prange(flat.size):
        flat[i] = a_flat[i] + b_flat[i]


def add_along_axis_1(x: ndarray, bias: ndarray, out: ndarray) -> None:
    flat = bias.reshape(-1)
    count = x.shape[0] * flat.size
    planes, results = x.reshape(count, -1), out.reshape(count, -1)
    for plane in prange(count):
        offset = flat[plane % flat.size]
        for i in range(planes.shape[1]):
            results[plane, i] = planes[plane, i] + offset


def add_along_last_axis(x: ndarray, bias: ndarray, out: ndarray) -> None:
    rows, results = x.reshape(-1, bias.size), out.reshape(-1, bias.size)
    for row in prange(rows.shape[0]):
        for i in range(bias.size):
            results[row, i] = rows[row, i] + bias[i]


def bias3(x: ndarray, bias: ndarray, out: ndarray) -> None:
    flat, results = x.reshape(-1), out.reshape(-1)
    red, green, blue = bias[0], bias[1], bias[2]
    for row in prange(x.shape[0]):
        results[3 * row] = flat[3 * row] + red
        results[3 * row + 1] = flat[3 * row + 1] + green
        results[3 * row + 2] = flat[3 * row + 2] + blue


def clip(a: ndarray, b: ndarray, c: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = _clip(a[i] * b[i] + c[i], 0, 6)


def add_n(
    a: ndarray,
    b: ndarray,
    c: ndarray,
    d: ndarray,
    e: ndarray,
    f: ndarray,
    g: ndarray,
    h: ndarray,
    out: ndarray,
) -> None:
    for i in prange(out.size):
        out[i] = a[i] + b[i] + c[i] + d[i] + e[i] + f[i] + g[i] + h[i]


def where(a: ndarray, b: ndarray, x: ndarray, y: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        first, second = x[i], y[i]
        out[i] = first if a[i] > b[i] else second


def mixed_layouts(a: ndarray, b: ndarray, out: ndarray) -> None:
    for n in range(a.shape[0]):
        for y in prange(a.shape[2]):
            for c in range(a.shape[1]):
                for x in range(a.shape[3]):
                    out[n, c, y, x] = a[n, c, y, x] + b[n, y, x, c]


def gelu(x: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = float32(0.5) * x[i] * (float32(1) + math.erf(x[i] * float32(w.SQRT_HALF)))


def swish(x: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = x[i] / (float32(1) + math.exp(-x[i]))


def power(x: ndarray, y: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = x[i] ** y[i]


def haversine(lat1: ndarray, lon1: ndarray, lat2: ndarray, lon2: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        north = math.sin((lat2[i] - lat1[i]) * (w.RADIAN / 2))
        east = math.sin((lon2[i] - lon1[i]) * (w.RADIAN / 2))
        chord = north**2 + math.cos(lat1[i] * w.RADIAN) * math.cos(lat2[i] * w.RADIAN) * east**2
        out[i] = w.EARTH_DIAMETER * math.asin(math.sqrt(chord))


def black_scholes(spot: ndarray, strike: ndarray, years: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        spread = w.VOLATILITY * math.sqrt(years[i])
        d1 = (math.log(spot[i] / strike[i]) + w.DRIFT * years[i]) / spread
        n1 = 0.5 + 0.5 * math.erf(d1 * w.SQRT_HALF)
        n2 = 0.5 + 0.5 * math.erf((d1 - spread) * w.SQRT_HALF)
        out[i] = spot[i] * n1 - strike[i] * math.exp(-w.RATE * years[i]) * n2


def floor_divide(a: ndarray, b: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = a[i] // b[i]


def quantize(x: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = _code(x[i], w.SCALE, w.ZERO_POINT, -128)


def quantize_reciprocal(x: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = _rounded(x[i] * float32(w.RECIPROCAL), w.ZERO_POINT, -128)


def dequantize(codes: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = _value(codes[i], w.SCALE, w.ZERO_POINT)


def quantize_channels(x: ndarray, scales: ndarray, out: ndarray) -> None:
    for row in prange(x.shape[0]):
        scale = scales[row]
        for i in range(x.shape[1]):
            out[row, i] = _code(x[row, i], scale, 0, -128)


def quantized_add(a: ndarray, b: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = _code(_dequantized_sum(a[i], b[i]), _SUM_SCALE, _SUM_ZERO, 0)


def quantized_add_hardswish(a: ndarray, b: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        x = _dequantized_sum(a[i], b[i])
        out[i] = _code(_clip(x + float32(3), 0, 6) * float32(1 / 6) * x, _SUM_SCALE, _SUM_ZERO, 0)


def quantized_multiply(a: ndarray, b: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        product = _value(a[i], _A_SCALE, _A_ZERO) * _value(b[i], _B_SCALE, _B_ZERO)
        out[i] = _code(product, _PRODUCT_SCALE, _PRODUCT_ZERO, 0)


def quantized_sigmoid(codes: ndarray, out: ndarray) -> None:
    for i in prange(out.size):
        out[i] = SIGMOID_TABLE[codes[i]]


def image(pixels: ndarray, mean: ndarray, std: ndarray, out: ndarray) -> None:
    rows = pixels.reshape(pixels.shape[0], -1)
    for y in prange(pixels.shape[0]):
        for c in range(3):
            offset, spread, channel = mean[c], std[c], rows[y, c:]
            for x in range(pixels.shape[1]):
                value = (float32(channel[3 * x]) / float32(255) - offset) / spread
                out[c, y, x] = _code(value, w.SCALE, w.ZERO_POINT, -128)


def quantize_tokens(x: ndarray, codes: ndarray, scales: ndarray) -> None:
    magnitudes = x.view(np.int32)  # their maximum vectorizes, and that of floats does not
    for row in prange(x.shape[0]):
        peak = np.int32(0)
        for i in range(x.shape[1]):
            peak = max(peak, np.int32(magnitudes[row, i] & np.int32(0x7FFFFFFF)))
        scales[row, 0] = scale = np.int32(peak).view(np.float32) / float32(127)
        for i in range(x.shape[1]):
            codes[row, i] = np.int32(np.rint(x[row, i] / scale))


def rms_norm(x: ndarray, residual: ndarray, weight: ndarray, y: ndarray, h: ndarray) -> None:
    for row in prange(x.shape[0]):
        total = float32(0)
        for i in range(x.shape[1]):
            h[row, i] = value = x[row, i] + residual[row, i]
            total += value * value
        factor = float32(1 / math.sqrt(total / x.shape[1] + jobs.EPSILON))
        for i in range(x.shape[1]):
            y[row, i] = h[row, i] * factor * weight[i]


def layer_norm(x: ndarray, weight: ndarray, bias: ndarray, y: ndarray) -> None:
    for row in prange(x.shape[0]):
        total, squares = float32(0), float32(0)
        for i in range(x.shape[1]):
            total += x[row, i]
        mean = total / float32(x.shape[1])
        for i in range(x.shape[1]):
            squares += (x[row, i] - mean) * (x[row, i] - mean)
        factor = float32(1 / math.sqrt(squares / x.shape[1] + jobs.EPSILON))
        for i in range(x.shape[1]):
            y[row, i] = (x[row, i] - mean) * factor * weight[i] + bias[i]


def softmax(x: ndarray, y: ndarray) -> None:
    for row in prange(x.shape[0]):
        peak, total = x[row].max(), float32(0)
        for i in range(x.shape[1]):
            y[row, i] = power = math.exp(x[row, i] - peak)
            total += power
        for i in range(x.shape[1]):
            y[row, i] /= total


def rope(x: ndarray, cos: ndarray, sin: ndarray, y: ndarray) -> None:
    half = jobs.HEAD // 2
    for row in prange(x.shape[0]):
        for head in range(x.shape[1]):
            for i in range(half):
                a, b = x[row, head, i], x[row, head, half + i]
                y[row, head, i] = a * cos[row, 0, i] - b * sin[row, 0, i]
                y[row, head, half + i] = b * cos[row, 0, i] + a * sin[row, 0, i]


def adam(weights: ndarray, mean: ndarray, variance: ndarray, gradient: ndarray) -> None:
    for i in prange(weights.size):
        g = gradient[i]
        mean[i] = m = float32(jobs.BETA1) * mean[i] + float32(1 - jobs.BETA1) * g
        variance[i] = v = float32(jobs.BETA2) * variance[i] + float32(1 - jobs.BETA2) * g * g
        weights[i] -= (
            float32(jobs.STEP_SIZE) * m / (math.sqrt(v) / float32(jobs.ROOT_CORRECTION) + float32(jobs.EPSILON))
        )


_LOOPS = {
    "add_nchw_channel": add_along_axis_1,
    "add_nhwc_row": add_along_axis_1,
    "add_nhwc_channel": add_along_last_axis,
    **{
        loop.__name__: loop
        for loop in (
            *(add, bias3, clip, add_n, where, mixed_layouts, gelu, swish, power, haversine, black_scholes),
            *(floor_divide, quantize, quantize_reciprocal, quantize_channels, dequantize, image),
            *(quantized_add, quantized_add_hardswish, quantized_multiply, quantized_sigmoid),
            *(quantize_tokens, rms_norm, layer_norm, softmax, rope, adam),
        )
    },
}


@functools.cache
def _compiled(loop: Callable[..., None], parallel: bool) -> Any:
    if loop.__name__ in jobs.JOBS:
        return numba.njit(parallel=parallel, error_model="numpy", fastmath=True)(loop)
    # numba's disk cache knows a loop by its name and this file's date, and not by its options or others' constants.
    constants = zlib.crc32(repr([x for x in vars(w).values() if isinstance(x, int | float | Parameters)]).encode())
    named = types.FunctionType(loop.__code__, loop.__globals__)
    named.__qualname__ = f"{loop.__name__}_{'parallel' if parallel else 'serial'}_{constants:x}"
    return numba.njit(parallel=parallel, error_model="numpy", cache=True)(named)


def _call(loop: Callable[..., None], case: Case) -> Call:
    def run() -> ndarray:
        out = case.destination()
        loop(*case.arrays, out)
        return out

    return Call(run)


def _job_call(loop: Callable[..., None], case: Case) -> Call:
    operands, changed = case.operands(), case.workload.in_place
    if changed:
        return Call(functools.partial(loop, *operands), lambda _: tuple(operands[:changed]))
    wanted = [(each.shape, each.dtype) for each in case.all_expected]

    def run() -> list[ndarray]:
        results = [np.empty(*each) for each in wanted]
        loop(*operands, *results)
        return results

    return Call(run)


def prepare(case: Case) -> Iterator[Call]:
    is_job = case.workload.name in jobs.JOBS
    loop = written_for(case.workload, _LOOPS, "it has no loop for this" if is_job else "it has no 16-bit floats")
    call = _job_call if is_job else _call
    if case.threads > 1:
        yield call(_compiled(loop, True), case)
    if case.threads == 1 or case.size < _SERIAL_MAY_WIN_BELOW or is_job:
        yield call(_compiled(loop, False), case)


def program(name: str, threads: int) -> Iterator[Function]:
    """A chained stencil, as loops that go back and forth between two arrays."""
    if name not in STENCILS:
        return

    quarter, rate, two = np.float32([0.25, 0.1, 2])

    def jacobi(u: Any, v: Any) -> None:
        for i in prange(1, u.shape[0] - 1):
            above, row, below, result = u[i - 1, 1:], u[i], u[i + 1, 1:], v[i, 1:]
            for j in range(u.shape[1] - 2):
                result[j] = quarter * (above[j] + below[j] + row[j] + row[j + 2])

    def heat(u: Any, v: Any) -> None:
        for i in prange(len(u) - 2):
            v[i + 1] = u[i + 1] + rate * (u[i + 2] - two * u[i + 1] + u[i])

    def chained(step: Function) -> Function:
        @numba.njit
        def all_steps(u: Any) -> Any:
            old, new = np.empty_like(u), np.empty_like(u)
            for each in (old, new):  # only the borders are never written
                each[0], each[-1] = u[0], u[-1]
                each.T[0], each.T[-1] = u.T[0], u.T[-1]
            step(u, new)
            for _ in range(steps - 1):
                old, new = new, old
                step(old, new)
            return new

        return all_steps

    steps = STENCILS[name]
    for parallel in {False, threads > 1}:
        yield chained(numba.njit(heat if name.startswith("heat") else jacobi, parallel=parallel, fastmath=True))
