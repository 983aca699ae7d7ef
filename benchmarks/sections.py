"""The parts of the benchmark. Each gives its measurements for one thread count."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

from benchmarks import (
    alignment,
    cliffs,
    idle,
    lengths,
    measure,
    numpy_code,
    overhead,
    resizing,
    runners,
    scaling,
    shortcuts,
    startup,
    torch_operator,
)
from benchmarks.jobs import JOBS
from benchmarks.libraries import section as libraries
from benchmarks.modelled import section as modelled
from benchmarks.programs import compiling
from benchmarks.programs import section as programs
from benchmarks.records import Measurement, Settings
from benchmarks.runners.case import Case
from benchmarks.workloads import FULL_HD, WORKLOADS, Workload

# A workload, its sizes, and the least speed over NumPy's.
BASICS = (("image", [FULL_HD], 10), ("add", [1 << 20, 1 << 24], 1))


def _cases(
    names: Sequence[str], settings: Settings, threads: int, offset: int = 0, among: Mapping[str, Workload] = WORKLOADS
) -> Iterator[Case]:
    for workload in filter(None, map(among.get, settings.workloads or names)):
        yield from measure.cases(workload, workload.sizes(settings.sizes), threads, settings, offset)


def _eltc_and_peers(settings: Settings) -> list[str]:
    return [name for name in settings.runners if name == "eltc" or name in runners.PEERS]


def _workloads(settings: Settings, threads: int) -> Iterator[Measurement]:
    for case in _cases(list(WORKLOADS), settings, threads):
        names = [name for name in settings.runners if name not in ("eltc-per-tensor", "eltc-c")]
        yield from measure.together("workloads", [case], names, settings.rounds)


def _jobs(settings: Settings, threads: int) -> Iterator[Measurement]:
    wanted = ("eltc", "eltc-fast", "eltc-v3", "eltc-dynamic", "eltc-per-tensor", *runners.JOB_PEERS)
    for case in _cases(list(JOBS), settings, threads, among=JOBS):
        yield from measure.together(
            "jobs", [case], [name for name in settings.runners if name in wanted], settings.rounds
        )


def _pause(settings: Settings, threads: int) -> Iterator[Measurement]:
    for case in _cases(["add", "quantized_add"], settings, threads):
        yield from measure.together("pause", [case], _eltc_and_peers(settings), settings.rounds, paused=True)


def _unaligned(settings: Settings, threads: int) -> Iterator[Measurement]:
    for case in _cases(["add", "quantize", "quantized_add"], settings, threads, alignment.USUAL_OFFSET):
        yield from measure.together("unaligned", [case], _eltc_and_peers(settings), settings.rounds)


def _from_c(settings: Settings, threads: int) -> Iterator[Measurement]:
    if threads == 1:  # a C program brings its own threads
        names = [name for name in settings.runners if name in ("eltc", "eltc-dynamic", "eltc-c", "simd")]
        for case in _cases(["add", "quantized_add", "image"], dataclasses.replace(settings, results=["out"]), threads):
            yield from measure.together("c", [case], names, settings.rounds)


def _basics(settings: Settings, threads: int) -> Iterator[Measurement]:
    for name, sizes, _ in BASICS:
        for case in measure.cases(WORKLOADS[name], settings.sizes or sizes, threads, settings):
            yield from measure.together("basics", [case], ["eltc", "eltc-dynamic", "numpy"], settings.rounds)


SECTIONS: dict[str, Callable[[Settings, int], Iterator[Measurement]]] = {
    "workloads": _workloads,
    "jobs": _jobs,
    "resize": resizing.run,
    "programs": programs.run,
    "compiling": compiling.run,
    "pause": _pause,
    "unaligned": _unaligned,
    "overhead": overhead.run,
    "c": _from_c,
    "torch": torch_operator.one_token,
    "gradients": torch_operator.gradients,
    "smollm2": torch_operator.language_model,
    "threads": scaling.run,
    "idle": idle.run,
    "scales": shortcuts.run,
    "basics": _basics,
    "cliffs": cliffs.run,
    "lengths": lengths.run,
    "modelled": modelled.run,
    "libraries": libraries.run,
    "numpy": numpy_code.run,
    "startup": startup.run,
}
FOR_ONE_THREAD_COUNT = ("compiling", "scales", "lengths", "modelled", "startup")  # the count makes no difference
