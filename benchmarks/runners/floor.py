"""The floor: a C loop that reads each operand's bytes and writes the result's, in step, with no arithmetic.

It always writes to memory that it already has, so it pays for no page faults.
"""

from __future__ import annotations

import ctypes
import functools
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.runners.case import Call, Case, Unsupported

_LINE = 64  # bytes
_NEGLIGIBLE = 64  # an operand this many times smaller than the result is left unread
_SOURCE = """
typedef long long line __attribute__((vector_size(64), aligned(1)));
static const int reads[] = {%(reads)s};

static void stream(line *const *inputs, line *restrict out, long first, long end) {
    const line *in[%(inputs)d];
    for (int k = 0; k < %(inputs)d; k++) in[k] = inputs[k];
    for (long step = first; step < end; step++) {
        line mixed = {0};
        #pragma GCC unroll 8
        for (int k = 0; k < %(inputs)d; k++)
            for (int i = 0; i < reads[k]; i++) mixed ^= in[k][step * reads[k] + i];
        for (int i = 0; i < %(writes)d; i++) out[step * %(writes)d + i] = ~mixed;
    }
}

void run(line *const *inputs, line *out, long steps, long threads) {
    if (threads == 1) return stream(inputs, out, 0, steps);
    #pragma omp parallel for num_threads(threads)
    for (long t = 0; t < threads; t++) stream(inputs, out, steps * t / threads, steps * (t + 1) / threads);
}
"""


@functools.cache
def _compiled(reads: tuple[int, ...], writes: int) -> Any:
    """A loop whose every step reads so many lines of each input, and writes so many."""
    source = _SOURCE % {"reads": ", ".join(map(str, reads)), "inputs": len(reads), "writes": writes}
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "floor.so"))
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC", "-x", "c", "-", "-o", library]
        try:
            command = [os.environ.get("CC", "cc"), *flags]
            subprocess.run(command, input=source.encode(), capture_output=True, check=True)
        except (OSError, subprocess.CalledProcessError):
            raise Unsupported("it needs a C compiler with OpenMP") from None
        return ctypes.CDLL(library).run


def prepare(case: Case) -> Iterator[Call]:
    nbytes = case.expected.nbytes
    inputs = [array for array in case.arrays if array.nbytes * _NEGLIGIBLE > nbytes]
    lengths = [*(array.nbytes for array in inputs), nbytes]
    *reads, writes = lines = [round(length / min(lengths)) for length in lengths]
    steps = min(length // (count * _LINE) for length, count in zip(lengths, lines))
    memory = np.ones(nbytes + _LINE, np.uint8)
    out = memory[-memory.ctypes.data % _LINE :].ctypes.data_as(ctypes.c_void_p)  # it keeps `memory` alive
    addresses = (ctypes.c_void_p * len(inputs))(*(array.ctypes.data for array in inputs))
    run = _compiled(tuple(reads), writes)
    for threads in {1, case.threads}:  # small work is faster on one
        call = functools.partial(run, addresses, out, ctypes.c_long(steps), ctypes.c_long(threads))
        yield Call(call, lambda _: case.expected)  # there is nothing to check
