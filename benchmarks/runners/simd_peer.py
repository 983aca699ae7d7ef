"""The Simd library's quantized add, from a shared library that is already built.

A C loop makes the calls and reads the clock, so Simd is charged nothing for Python or ctypes. It always writes to
memory that it already has. Simd runs this op on one thread, whatever its thread count.
"""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Iterator
from ctypes import POINTER, c_double, c_float, c_int32, c_long, c_size_t, c_void_p
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks import alignment
from benchmarks import workloads as w
from benchmarks.runners import c_code
from benchmarks.runners.case import Call, Case, Unsupported

_LIBRARY_NAMES = ("libSimd.so", "libSimd.dylib")
_UINT8, _NO_ACTIVATION = 3, 0  # SimdTensorData8u and SimdConvolutionActivationIdentity
_TIMER = """
#include <time.h>

typedef void forward_t(void *context, const void *a, const void *b, void *out);

double seconds_per_call(forward_t *forward, void *context, const void *a, const void *b, void *out, long count) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; i++) forward(context, a, b, out);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec)) / count;
}
"""


def library_in(checkout: Path) -> Path:
    """The newest, if there are several builds."""
    if not checkout.is_dir():
        raise FileNotFoundError(f"{checkout} is not a folder")
    if not (found := [path for name in _LIBRARY_NAMES for path in checkout.rglob(name) if path.is_file()]):
        raise FileNotFoundError(
            f"there is no {' or '.join(_LIBRARY_NAMES)} under {checkout}. "
            "The benchmark does not build Simd: build it there as a shared library first"
        )
    return max(found, key=lambda path: path.stat().st_mtime).resolve()


@functools.cache
def _loaded(path: str) -> ctypes.CDLL:
    simd = ctypes.CDLL(path)
    quantization = [c_int32, POINTER(c_float), c_int32]  # the type, the scale and the zero point
    operand, activation = [POINTER(c_size_t), c_size_t, *quantization], [c_int32, POINTER(c_float)]
    simd.SimdSynetQuantizedAddInit.argtypes = [*operand, *operand, *activation, *quantization]
    simd.SimdSynetQuantizedAddInit.restype = c_void_p
    simd.SimdRelease.argtypes, simd.SimdRelease.restype = [c_void_p], None
    return simd


@functools.cache
def _seconds_per_call() -> Any:
    function = c_code.load(_TIMER).seconds_per_call
    function.argtypes, function.restype = [*[c_void_p] * 5, c_long], c_double
    return function


def prepare(case: Case) -> Iterator[Call]:
    if case.simd_library is None:
        raise Unsupported("--simd names no checkout")
    if case.workload.name != "quantized_add":
        raise Unsupported("only its quantized add is timed")
    simd, seconds_per_call, shape = _loaded(case.simd_library), _seconds_per_call(), (c_size_t(case.expected.size), 1)
    context = simd.SimdSynetQuantizedAddInit(
        *(*shape, _UINT8, c_float(w.A.scale), w.A.zero_point),
        *(*shape, _UINT8, c_float(w.B.scale), w.B.zero_point),
        *(_NO_ACTIVATION, None),
        *(_UINT8, c_float(w.SUM.scale), w.SUM.zero_point),
    )
    if not context:
        raise Unsupported("it refuses these operands")
    out = alignment.placed(np.zeros_like(case.expected)) if case.out is None else case.out
    pointers = [array.ctypes.data_as(c_void_p) for array in (*case.arrays, out)]  # they keep the arrays alive
    timer = functools.partial(seconds_per_call, simd.SimdSynetQuantizedAddForward, context, *pointers)
    weakref.finalize(timer, simd.SimdRelease, context)
    yield Call(functools.partial(timer, 1), lambda _: out, timer)
