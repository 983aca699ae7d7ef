"""eltc as a C library. A C loop makes the calls and reads the clock, on one thread."""

from __future__ import annotations

import ctypes
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path

import eltc
from benchmarks.runners import c_code
from benchmarks.runners.case import Call, Case
from benchmarks.workloads import Workload

_DRIVER = """
#include <time.h>
#include "timed.h"

double seconds_per_call(void **arrays, const int64_t *sizes, long count) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (long i = 0; i < count; i++) timed_kernel(%s);
    clock_gettime(CLOCK_MONOTONIC, &end);
    return (end.tv_sec - start.tv_sec + 1e-9 * (end.tv_nsec - start.tv_nsec)) / count;
}
"""


def _dimension_names(workload: Workload) -> list[str]:
    return [*dict.fromkeys(axis for operand in workload.operands for axis in operand.axes if isinstance(axis, str))]


@functools.cache
def _library(workload: Workload) -> ctypes.CDLL:
    arrays = [f"arrays[{i}]" for i in range(len(workload.operands) + 1)]
    sizes = [f"sizes[{i}]" for i in range(len(_dimension_names(workload)))]
    with tempfile.TemporaryDirectory() as folder:
        eltc.compile(workload.export(name="kernel")).save_c(folder, "timed")
        flags = ["-I", folder, *map(str, Path(folder).glob("timed*.[co]"))]
        library = c_code.load(_DRIVER % ", ".join(arrays + sizes), more_flags=flags)
    library.seconds_per_call.restype = ctypes.c_double
    return library


def prepare(case: Case) -> Iterator[Call]:
    out, dimensions = case.destination(), case.workload.dimensions(case.size)
    addresses = [array.ctypes.data for array in (*case.arrays, out)]
    lengths = [dimensions[name] for name in _dimension_names(case.workload)]
    arguments = (ctypes.c_void_p * len(addresses))(*addresses), (ctypes.c_int64 * len(lengths))(*lengths)

    def timer(count: int) -> float:
        return _library(case.workload).seconds_per_call(*arguments, ctypes.c_long(count))

    yield Call(functools.partial(timer, 1), lambda _: out, timer)
