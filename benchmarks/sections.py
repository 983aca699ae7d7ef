"""The parts of the benchmark. Each gives its measurements for one thread count."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from benchmarks import cliffs, startup
from benchmarks.measure import measure
from benchmarks.records import Measurement, Settings
from benchmarks.workloads import FULL_HD, WORKLOADS

# A workload, its sizes, the peer, and the least speed over that peer's.
BASICS = (
    ("image", [FULL_HD], "numpy", 10),
    ("add", [1 << 20, 1 << 24], "numpy", 1),
    ("quantized_add", [1 << 20], "onnxruntime", 1),
)


def _workloads(settings: Settings, threads: int) -> Iterator[Measurement]:
    for workload in map(WORKLOADS.__getitem__, settings.workloads):
        sizes = workload.sizes(settings.sizes)
        yield from measure("workloads", workload, sizes, settings.runners, threads, settings)


def _overhead(settings: Settings, threads: int) -> Iterator[Measurement]:
    names = [name for name in settings.runners if name in ("eltc", "eltc-dynamic", "numpy", "jax")]
    for name in ("add", "clip", "quantize", "quantized_add"):
        yield from measure("overhead", WORKLOADS[name], [16], names, threads, settings)


def _basics(settings: Settings, threads: int) -> Iterator[Measurement]:
    for name, sizes, peer, _ in BASICS:
        yield from measure("basics", WORKLOADS[name], settings.sizes or sizes, ["eltc", peer], threads, settings)


SECTIONS: dict[str, Callable[[Settings, int], Iterator[Measurement]]] = {
    "workloads": _workloads,
    "overhead": _overhead,
    "basics": _basics,
    "cliffs": cliffs.run,
    "startup": startup.run,
}
