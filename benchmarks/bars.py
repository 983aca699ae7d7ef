"""The ratios that eltc is held to, from the measurements of one run."""

from __future__ import annotations

import itertools
import math
import statistics
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks import cliffs, runners
from benchmarks.records import Measurement
from benchmarks.sections import BASICS
from benchmarks.workloads import WORKLOADS

LARGE = 1_000_000
_GROWTH_NOISE = 1.1  # a ratio of four times, each of them noisy


@dataclass(frozen=True)
class Bar:
    """`ratios` are by case. Each must be at least `limit`, or at most that."""

    name: str
    setting: str
    ratios: Mapping[str, float]
    limit: float
    at_least: bool

    @property
    def worst_first(self) -> list[tuple[str, float]]:
        return sorted(self.ratios.items(), key=lambda item: item[1], reverse=not self.at_least)

    @property
    def misses(self) -> list[tuple[str, float]]:
        return [(k, v) for k, v in self.worst_first if (v < self.limit if self.at_least else v > self.limit)]

    @property
    def met(self) -> bool:
        return not self.misses


Ratios = tuple[str, Mapping[str, float | None], float, bool]


def fastest_peer(record: Measurement) -> str | None:
    return min((name for name in record.seconds if name in runners.PEERS), key=record.seconds.get, default=None)


def ratio(record: Measurement, over: str | None, under: str = "eltc") -> float | None:
    """One runner's time over another's, if both ran."""
    seconds = record.seconds
    return seconds[over] / seconds[under] if over in seconds and under in seconds else None


def setting(record: Measurement) -> str:
    threads = "1 thread" if record.threads == 1 else f"{record.threads} threads"
    return f"{threads}, {'fresh results' if record.result == 'fresh' else 'out='}"


def grouped(records: Sequence[Measurement]) -> dict[tuple[str, str], list[Measurement]]:
    """By section and setting."""
    groups = defaultdict(list)
    for record in records:
        groups[record.section, setting(record)].append(record)
    return groups


def _label(record: Measurement) -> str:
    return f"{record.workload} at {record.size:,}"


def _growth(records: Sequence[Measurement]) -> dict[str, float | None]:
    """At 10 to 16 times the size: eltc's growth over that of the floor, or of the elements if it is more."""
    growth: dict[str, float | None] = {}
    for small, large in itertools.permutations(records, 2):
        comparable = small.workload == large.workload and 9 <= large.size / small.size <= 17
        if comparable and ratio(small, "floor") and ratio(large, "floor"):
            own, floor = (large.seconds[name] / small.seconds[name] for name in ("eltc", "floor"))
            elements = math.prod(large.shape) / math.prod(small.shape)
            growth[f"{_label(small)} to {large.size:,}"] = own / max(floor, elements)
    return growth


def _workloads(records: Sequence[Measurement]) -> Iterator[Ratios]:
    large = {_label(record): record for record in records if record.size >= LARGE}
    speeds = {label: ratio(record, fastest_peer(record)) for label, record in large.items()}
    yield "Speed over the fastest peer, from 1M up", speeds, 0.95, True
    by_workload = defaultdict(list)
    for label, speed in speeds.items():
        if speed:
            by_workload[large[label].workload].append(speed)
    if means := [statistics.geometric_mean(each) for each in by_workload.values()]:
        yield "Its geometric mean", {f"{len(means)} workloads": statistics.geometric_mean(means)}, 1.5, True
    shares = {k: ratio(r, "floor") for k, r in large.items() if WORKLOADS[r.workload].memory_bound}
    yield "Share of the floor's speed, where memory-bound", shares, 0.9, True
    for peer, limit in (("onnxruntime", 2), ("xnnpack", 1.5)):
        speeds = {k: ratio(r, peer) for k, r in large.items() if r.workload == "quantized_add"}
        yield f"Quantized add: speed over {peer}", speeds, limit, True
    costs = {_label(record): ratio(record, "eltc-dynamic", "eltc-fixed") for record in records}
    yield "Time with dynamic dimensions over fixed", costs, 1.2, False
    yield "Growth at 10 to 16 times the elements, over the floor's", _growth(records), _GROWTH_NOISE, False


def _overhead(records: Sequence[Measurement]) -> Iterator[Ratios]:
    costs = {record.workload: ratio(record, "eltc", "jax") for record in records}
    yield "Time of a warm call on 16 elements over jax.jit's", costs, 1, False


def _basics(records: Sequence[Measurement]) -> Iterator[Ratios]:
    for name, _, peer, limit in BASICS:
        speeds = {_label(record): ratio(record, peer) for record in records if record.workload == name}
        yield f"{name}: speed over {peer}", speeds, limit, True


def _cliffs(records: Sequence[Measurement]) -> Iterator[Ratios]:
    per_element = {
        (record.workload, record.size, runner): seconds / math.prod(record.shape)
        for record in records
        for runner, seconds in record.seconds.items()
    }
    costs = {
        f"{name} at {size:,} ({runner})": seconds / friendly
        for (name, size, runner), seconds in per_element.items()
        if (friendly := per_element.get((cliffs.friendly_neighbour(name), size, runner)))
    }
    yield "Time per element over the friendly neighbour's", costs, 2, False


def _startup(records: Sequence[Measurement]) -> Iterator[Ratios]:
    for over, under, limit in (
        ("first call", "bare iree-compile", 1.5),
        ("from the disk cache", "bare iree-compile", 0.1),
        ("import eltc", "import numpy, iree.runtime", 1.5),
        ("ten times the graph", "usual graph", 10),
    ):
        yield f"Start-up: {over}, over {under}", {over: ratio(records[0], over, under)}, limit, False


_JUDGES = {
    "workloads": _workloads,
    "overhead": _overhead,
    "basics": _basics,
    "cliffs": _cliffs,
    "startup": _startup,
}


def judge(records: Sequence[Measurement]) -> list[Bar]:
    """Each bar that these measurements bear on."""
    return [
        Bar(name, where, known, limit, at_least)
        for (section, where), group in grouped(records).items()
        for name, ratios, limit, at_least in _JUDGES[section](group)
        if (known := {case: value for case, value in ratios.items() if value is not None})
    ]
