"""The Simd library's quantized add, through the public C interface of a shared library that the user supplies.

A C loop makes the calls and reads the clock, so Simd is charged nothing for Python or ctypes. It always writes to
memory that it already has. Simd runs this op on one thread, whatever its thread count.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Iterator
from ctypes import byref, c_double, c_float, c_long, c_size_t, c_void_p

import numpy as np

from benchmarks import alignment
from benchmarks import workloads as w
from benchmarks.runners import c_code
from benchmarks.runners.case import Call, Case, Unsupported

_UINT8, _IDENTITY = 3, 0  # of SimdTensorDataType and SimdConvolutionActivationType
_LOOP = """
#include <time.h>

double seconds_per_call(void (*add)(void *, void *, void *, void *), void *context, void *a, void *b, void *sum,
                        long count) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; i++) add(context, a, b, sum);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec)) / count;
}
"""


@functools.cache
def load(path: str) -> ctypes.CDLL:
    try:
        simd = ctypes.CDLL(path)
        simd.SimdSynetQuantizedAddInit.restype = c_void_p
        simd.SimdSynetQuantizedAddForward.restype = simd.SimdRelease.restype = None
    except (OSError, AttributeError) as error:
        raise Unsupported(f"this is not a shared Simd library with a quantized add: {error}") from None
    return simd


@functools.cache
def _loop() -> ctypes.CDLL:
    loop = c_code.load(_LOOP)
    loop.seconds_per_call.argtypes, loop.seconds_per_call.restype = [*[c_void_p] * 5, c_long], c_double
    return loop


def prepare(case: Case) -> Iterator[Call]:
    if case.simd_library is None:
        raise Unsupported("--simd names no library")
    if case.workload.name != "quantized_add":
        raise Unsupported("only its quantized add is timed")
    simd, shape = load(case.simd_library), (byref(c_size_t(case.expected.size)), c_size_t(1))
    a, b, total = ((_UINT8, byref(c_float(scale)), zero_point) for scale, zero_point in (w.A, w.B, w.SUM))
    if not (context := c_void_p(simd.SimdSynetQuantizedAddInit(*shape, *a, *shape, *b, _IDENTITY, None, *total))):
        raise Unsupported("it refuses these operands")
    out = alignment.placed(np.zeros_like(case.expected)) if case.out is None else case.out
    pointers = [array.ctypes.data_as(c_void_p) for array in (*case.arrays, out)]  # they keep the arrays alive
    timer = functools.partial(_loop().seconds_per_call, simd.SimdSynetQuantizedAddForward, context, *pointers)
    weakref.finalize(timer, simd.SimdRelease, context)
    yield Call(functools.partial(timer, 1), lambda _: out, timer)
