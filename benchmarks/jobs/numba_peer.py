"""numba: explicit loops, with fastmath, without which it does not vectorize a sum."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterator
from typing import Any

import numba
import numpy as np
from numba import float32, prange
from numpy import ndarray

from benchmarks.jobs import workloads as w
from benchmarks.runners.case import Call, Case, written_for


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
        factor = float32(1 / math.sqrt(total / x.shape[1] + w.EPSILON))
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
        factor = float32(1 / math.sqrt(squares / x.shape[1] + w.EPSILON))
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
    half = w.HEAD // 2
    for row in prange(x.shape[0]):
        for head in range(x.shape[1]):
            for i in range(half):
                a, b = x[row, head, i], x[row, head, half + i]
                y[row, head, i] = a * cos[row, 0, i] - b * sin[row, 0, i]
                y[row, head, half + i] = b * cos[row, 0, i] + a * sin[row, 0, i]


def adam(weights: ndarray, mean: ndarray, variance: ndarray, gradient: ndarray) -> None:
    for i in prange(weights.size):
        g = gradient[i]
        mean[i] = m = float32(w.BETA1) * mean[i] + float32(1 - w.BETA1) * g
        variance[i] = v = float32(w.BETA2) * variance[i] + float32(1 - w.BETA2) * g * g
        weights[i] -= float32(w.STEP_SIZE) * m / (math.sqrt(v) / float32(w.ROOT_CORRECTION) + float32(w.EPSILON))


_LOOPS = {loop.__name__: loop for loop in (quantize_tokens, rms_norm, layer_norm, softmax, rope, adam)}


@functools.cache
def _compiled(loop: Callable[..., None], parallel: bool) -> Any:
    return numba.njit(parallel=parallel, error_model="numpy", fastmath=True)(loop)


def _call(loop: Callable[..., None], case: Case) -> Call:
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
    for parallel in {False, case.threads > 1}:
        yield _call(_compiled(written_for(case.workload, _LOOPS), parallel), case)
