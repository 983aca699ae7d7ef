"""The floor: a C loop that reads each operand's bytes and writes the result's, in step, with no arithmetic.

It always writes to memory that it already has, so it pays for no page faults.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from benchmarks import alignment
from benchmarks.runners import c_code
from benchmarks.runners.case import Call, Case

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
    return c_code.load(source, openmp=True).run


def prepare(case: Case) -> Iterator[Call]:
    nbytes = case.expected.nbytes
    inputs = [array for array in case.arrays if array.nbytes * _NEGLIGIBLE > nbytes]
    lengths = [*(array.nbytes for array in inputs), nbytes]
    *reads, writes = lines = [round(length / min(lengths)) for length in lengths]
    steps = min(length // (count * alignment.LINE) for length, count in zip(lengths, lines))
    out = alignment.placed(case.expected).ctypes.data_as(ctypes.c_void_p)  # it keeps the array alive
    addresses = (ctypes.c_void_p * len(inputs))(*(array.ctypes.data for array in inputs))
    run = _compiled(tuple(reads), writes)
    for threads in {1, case.threads}:  # small work is faster on one
        call = functools.partial(run, addresses, out, ctypes.c_long(steps), ctypes.c_long(threads))
        yield Call(call, lambda _: case.expected)  # there is nothing to check
