"""Measures each modelled kernel on each core."""

from __future__ import annotations

import itertools
import sys
from collections.abc import Iterator

import numpy as np

from benchmarks import checking
from benchmarks.modelled import tracing
from benchmarks.modelled.kernels import CORES, ELEMENTS, KERNELS
from benchmarks.records import Measurement, Settings
from benchmarks.runners.case import Unsupported
from benchmarks.workloads import Workload

_SIZE = 16_384


def measure(workload: Workload, size: int, threads: int) -> Measurement:
    arrays, export = workload.arrays(size), workload.export(name="kernel")
    expected = workload.kernel.reference(*arrays, *workload.constants, **workload.keywords)
    record = Measurement("modelled", workload.name, size, threads, shape=list(expected.shape))
    sizes = list(workload.dimensions(size).values())
    for (architecture, target), cores in itertools.groupby(CORES.items(), lambda item: item[1][1:]):
        try:
            result, instructions = tracing.trace(export, target, architecture, arrays, np.zeros_like(expected), sizes)
            if wrong := checking.difference(result, expected, workload.exact):
                record.wrong[target] = wrong
                continue
            for name, core in cores:
                record.cycles[name] = tracing.cycles(instructions, architecture, core.model) * ELEMENTS / expected.size
        except Unsupported as error:
            record.left_out[target] = str(error)
    return record


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    for workload in filter(None, map(KERNELS.get, settings.workloads or KERNELS)):
        print(f"modelled: {workload.name}", file=sys.stderr, flush=True)
        yield measure(workload, max(settings.sizes or [_SIZE]), threads)
