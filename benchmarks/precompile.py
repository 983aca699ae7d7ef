"""Fills the disk caches of eltc, numba and torch.compile on all cores at once, before anything is timed.

Compiles are half of a cold run, and a measuring process must do its own one after another.
"""

from __future__ import annotations

import contextlib
from collections.abc import Sequence

import numpy as np

from benchmarks import runners
from benchmarks.records import Settings
from benchmarks.runners.case import Case
from benchmarks.workloads import WORKLOADS, Workload

_WORTH_A_PROCESS = 4  # workloads


def is_worthwhile(settings: Settings, thread_counts: Sequence[int]) -> bool:
    is_long = "workloads" in settings.sections and len(settings.workloads or WORKLOADS) >= _WORTH_A_PROCESS
    return is_long and len(thread_counts) > 1


def _call_once(runner: str, workload: Workload, sizes: Sequence[int], size: int, threads: int) -> None:
    arrays = [np.zeros(x.shape(workload.dimensions(size)), x.dtype) for x in workload.operands]
    with contextlib.suppress(Exception):  # the measuring process meets it again, and reports it
        for call in runners.prepare(runner, Case(workload, size, tuple(sizes), threads, arrays, arrays[0], None)):
            call.run()


def run(settings: Settings, threads: int, part: int, parts: int) -> None:
    """The peers' code depends on the thread count. eltc's does not, so each process takes a part."""
    for number, workload in enumerate(filter(None, map(WORKLOADS.get, settings.workloads or WORKLOADS))):
        sizes = workload.sizes(settings.sizes)
        for runner in settings.runners:
            if runner in ("numba", "torch.compile"):
                _call_once(runner, workload, sizes, max(sizes), threads)
            elif runner.startswith("eltc") and number % parts == part:
                for size in sizes:
                    _call_once(runner, workload, sizes, size, threads)
