"""The cost of a call: 16 elements, in each way of calling, warm and after a pause."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import eltc
from benchmarks import measure
from benchmarks.records import Measurement, Settings
from benchmarks.workloads import ADDEND, WORKLOADS, Workload, floats

_SIZE = 16
_RUNNERS = ("eltc", "eltc-dynamic", "numpy")
_WAYS = [
    (WORKLOADS["add"], "fresh"),
    (dataclasses.replace(WORKLOADS["add"], name="add_out", formula="add"), "out"),
    (Workload("add_number", eltc.add, (floats("n"),), constants=(ADDEND,)), "fresh"),
    *((WORKLOADS[name], "fresh") for name in ("clip", "quantize", "quantized_add")),
]


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    names = [name for name in settings.runners if name in _RUNNERS]
    cases = [
        case
        for workload, result in _WAYS
        for case in measure.cases(workload, [_SIZE], threads, dataclasses.replace(settings, results=[result]))
    ]
    for paused in (False, True):
        yield from measure.together("overhead", cases, names, settings.rounds, paused)
