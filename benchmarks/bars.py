"""The ratios that eltc is held to, from the measurements of one run."""

from __future__ import annotations

import itertools
import math
import statistics
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from benchmarks import cliffs, idle, lengths, resizing, scaling, shortcuts
from benchmarks.comparison import Grid, fastest_peer, grouped, over_fastest_peer, ratio, size_label
from benchmarks.jobs import LAYERS
from benchmarks.modelled.kernels import CORES, XNNPACK
from benchmarks.programs import compiling
from benchmarks.programs.section import SPLIT
from benchmarks.programs.workloads import STENCILS
from benchmarks.records import Measurement
from benchmarks.sections import BASICS
from benchmarks.torch_operator import COMPILED
from benchmarks.workloads import SMALLEST_TENSOR, WORKLOADS

_LARGE = 1_000_000  # beyond the nearer caches
_1M, _400K, _100K = 1 << 20, 400 << 10, 104_857
_GROWTH_NOISE = 1.1  # a ratio of four times, each of them noisy
_THREADS_NOISE = 0.95  # a small call runs the same code on any count of threads, and only noise tells them apart
_SAME_CODE_NOISE = 1.05  # large calls from C and from Python spend their time in the same loop
_IDLE_NOISE = 0.001  # the CPU time of the other threads is a difference of two clocks, read one after the other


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


@dataclass(frozen=True)
class _Speed:
    """The least speed over a peer, or over the fastest if `peer` is None, for some workloads and sizes."""

    name: str
    workloads: Collection[str]
    peer: str | None
    limit: float
    smallest: int = SMALLEST_TENSOR
    largest: float = math.inf

    def covers(self, record: Measurement) -> bool:
        return record.workload in self.workloads and self.smallest <= record.size <= self.largest

    def ratios(self, records: Sequence[Measurement]) -> Ratios:
        speeds = {
            _label(record): ratio(record, self.peer) if self.peer else over_fastest_peer(record)
            for record in filter(self.covers, records)
        }
        return f"{self.name}: speed over {self.peer or 'the fastest peer'}", speeds, self.limit, True


_ADD = _Speed("float32 add", ["add"], None, 0.9, smallest=1)
_SPEEDS = (
    _ADD,
    _Speed("Quantized add, 4K to 1M", ["quantized_add"], "xnnpack", 1.5, largest=_1M),
    _Speed("Quantized add, 4K to 1M", ["quantized_add"], "onnxruntime", 1.5, largest=_1M),
    _Speed("Quantized add, 4K to 1M", ["quantized_add"], "simd", 1, largest=_1M),
    _Speed("Quantized multiply", ["quantized_multiply"], "xnnpack", 0.95),
    _Speed("Quantized sigmoid", ["quantized_sigmoid"], "xnnpack", 0.95),
    _Speed("Dequantize", ["dequantize"], "xnnpack", 0.95),
    _Speed("Quantize by the reciprocal", ["quantize_reciprocal"], "xnnpack", 0.95),
    _Speed("Exact quantize, in cache", ["quantize"], "xnnpack", 0.85, largest=_LARGE - 1),
    _Speed("Exact quantize, from 1M", ["quantize"], "xnnpack", 0.95, smallest=_LARGE),
    _Speed("gelu, and quantized add with hardswish", ["gelu", "quantized_add_hardswish"], None, 0.8),
)
_ALL_ELSE = _Speed("Every other workload", WORKLOADS, None, 0.9)


def _label(record: Measurement) -> str:
    return f"{record.workload} at {record.size:,}"


def _mean(speeds: Iterable[float | None]) -> float | None:
    known = [speed for speed in speeds if speed]
    return statistics.geometric_mean(known) if known else None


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


def _export(records: Sequence[Measurement]) -> Ratios:
    """The dynamic artifact of `image` is the README's, whose mean and std are arguments."""
    costs = {_label(record): ratio(record, "eltc-dynamic") for record in records if record.workload == "image"}
    return "The README's export: time over the JIT call's", costs, 1.5, False


def _workloads(records: Sequence[Measurement]) -> Iterator[Ratios]:
    yield from (speed.ratios(records) for speed in _SPEEDS)
    yield _ALL_ELSE.ratios([record for record in records if not any(speed.covers(record) for speed in _SPEEDS)])
    means = Grid([record for record in records if record.size >= SMALLEST_TENSOR]).means_by_size()
    yield "Geometric mean over the fastest peer", {f"at {size_label(k)}": v for k, v in means.items()}, 1.5, True
    quantize = _mean(ratio(record, "xnnpack") for record in records if record.workload == "quantize")
    yield "Exact quantize: geometric mean over xnnpack", {"all sizes": quantize}, 1, True
    yield _export(records)
    shares = {_label(r): ratio(r, "floor") for r in records if r.size >= _LARGE and WORKLOADS[r.workload].memory_bound}
    yield "Share of the floor's speed, where memory-bound, from 1M", shares, 0.9, True
    costs = {_label(record): ratio(record, "eltc-dynamic", "eltc-fixed") for record in records}
    yield "Time with dynamic dimensions over fixed", costs, 1.2, False
    yield "Growth at 10 to 16 times the elements, over the floor's", _growth(records), _GROWTH_NOISE, False


def _jobs(records: Sequence[Measurement]) -> Iterator[Ratios]:
    layers = [record for record in records if record.workload in {workload.name for workload in LAYERS}]
    for name, runner, mean, least in (("Layers", "eltc", 1.3, 0.9), ("Layers with fast=True", "eltc-fast", 1.5, 1)):
        speeds = [(record, ratio(record, fastest_peer(record), runner)) for record in layers]
        yield f"{name}: speed over the fastest peer", {_label(record): speed for record, speed in speeds}, least, True
        sizes = sorted({record.size for record in layers if record.size <= _100K})
        means = {f"at {size_label(n)}": _mean(speed for record, speed in speeds if record.size == n) for n in sizes}
        yield f"{name}: geometric mean over the fastest peer, up to 100K", means, mean, True
    costs = {_label(record): ratio(record, "eltc", "eltc-per-tensor") for record in records}
    yield "Q8_0: time over a per-tensor quantize's", costs, 1.4, False
    yield _Speed("A table of bytes, and NV12", ["look_up", "nv12"], "opencv", 1).ratios(records)


def _resize(records: Sequence[Measurement]) -> Iterator[Ratios]:
    yield _Speed("1080p to 224 x 224, antialiased", resizing.ANTIALIASED.values(), "torch", 1.5).ratios(records)
    yield _Speed("1080p to 640 x 360 float32 planes", [resizing.BLOB], "opencv", 2).ratios(records)


def _programs(records: Sequence[Measurement]) -> Iterator[Ratios]:
    for rival in ("numpy", SPLIT):
        yield f"Programs: time over that of {rival}", {_label(r): ratio(r, "eltc", rival) for r in records}, 1.1, False
    yield _Speed("The blur", ["blur"], "opencv", 2, smallest=_LARGE).ratios(records)
    yield from (_Speed("Chained stencils", STENCILS, peer, 1).ratios(records) for peer in ("numba", "jax"))


def _compiling(records: Sequence[Measurement]) -> Iterator[Ratios]:
    seconds = {(r.workload, r.size): r.seconds[compiling.CPU_TIME] for r in records}
    refused = {name: value for (name, _), value in seconds.items() if name == compiling.REFUSED}
    short = [r for r in records if r.workload != compiling.REFUSED and r.size <= compiling.SHORT]
    short = [r for r in short if r.size or r.counts[compiling.OPS] <= compiling.SHORT]
    yield "CPU seconds to compile up to 500 ops", {r.workload: seconds[r.workload, r.size] for r in short}, 3, False
    yield "CPU seconds to refuse a program past the limit", refused, 2, False
    growth: dict[str, float | None] = {}
    for small, large in itertools.product(short, records):
        if small.workload == large.workload and large.size == compiling.LONG:
            longer = large.counts[compiling.OPS] / small.counts[compiling.OPS]
            growth[f"{small.workload}, time"] = (
                seconds[large.workload, large.size] / seconds[small.workload, small.size] / longer
            )
            growth[f"{small.workload}, memory"] = (
                large.counts[compiling.MEGABYTES] / small.counts[compiling.MEGABYTES] / longer
            )
    yield "Growth of a compile, over that of its program", growth, _GROWTH_NOISE, False


def _pause(records: Sequence[Measurement]) -> Iterator[Ratios]:
    yield _ADD.ratios(records)


def _overhead(records: Sequence[Measurement]) -> Iterator[Ratios]:
    seconds = {(record.workload, runner): value for record in records for runner, value in record.seconds.items()}
    for way, key, limit in (
        ("plain", ("add", "eltc"), 1),
        ("with out=", ("add_out", "eltc"), 2),
        ("with a Python number", ("add_number", "eltc"), 2),
        ("from an artifact", ("add", "eltc-dynamic"), 2),
    ):
        if key in seconds and (plain_numpy := seconds.get(("add", "numpy"))):
            yield f"An add of 16 elements, {way}: time over np.add's", {way: seconds[key] / plain_numpy}, limit, False


def _from_c(records: Sequence[Measurement]) -> Iterator[Ratios]:
    costs = {_label(record): ratio(record, "eltc-c", "eltc-dynamic") for record in records}
    yield "A call from C: time over the same export's from Python", costs, _SAME_CODE_NOISE, False


def _torch(records: Sequence[Measurement]) -> Iterator[Ratios]:
    eager, compiled = ([r for r in records if (COMPILED in r.workload) == wanted] for wanted in (False, True))
    name = "SwiGLU and RMSNorm on one token"
    yield f"{name}: speed over eager PyTorch", {r.workload: ratio(r, "torch") for r in eager}, 1, True
    costs = {record.workload: ratio(record, "eltc", "torch.compile") for record in compiled}
    yield f"{name}, under torch.compile: time over PyTorch's own", costs, 1.3, False


def _gradients(records: Sequence[Measurement]) -> Iterator[Ratios]:
    for peer, limit in (("torch", 2), ("torch.compile", 1)):
        yield f"Forward and backward: speed over {peer}", {_label(r): ratio(r, peer) for r in records}, limit, True


def _smollm2(records: Sequence[Measurement]) -> Iterator[Ratios]:
    yield "SmolLM2-135M: speed over PyTorch's own ops", {r.workload: over_fastest_peer(r) for r in records}, 1, True


def _threads(records: Sequence[Measurement]) -> Iterator[Ratios]:
    gains = {_label(record): ratio(record, scaling.ONE_THREAD) for record in records}
    at_400k = [_label(record) for record in records if (record.workload, record.size) == ("quantized_add", _400K)]
    yield "Quantized add at 400K: speed over one thread's", {label: gains[label] for label in at_400k}, 1.6, True
    yield "Every size: speed over one thread's", gains, _THREADS_NOISE, True


def _idle(records: Sequence[Measurement]) -> Iterator[Ratios]:
    shares = {_label(record): ratio(record, idle.USED, idle.WATCHED) for record in records}
    yield "Share of a core in use, from 10 ms after the last call", shares, _IDLE_NOISE, False


def _scales(records: Sequence[Measurement]) -> Iterator[Ratios]:
    shares = {r.workload: 1 - r.counts.get(shortcuts.NO_SHORTCUT, 0) / sum(r.counts.values()) for r in records}
    yield "Share of calibrated scales that get an exact shortcut", shares, 1, True


def _basics(records: Sequence[Measurement]) -> Iterator[Ratios]:
    for name, _, limit in BASICS:
        yield _Speed(name, [name], "numpy", limit, smallest=1).ratios(records)
    yield _export(records)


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


def _lengths(records: Sequence[Measurement]) -> Iterator[Ratios]:
    for record in records:
        if record.workload in (lengths.NEW, lengths.ROUND):
            times = {runner: seconds * 1e6 for runner, seconds in record.seconds.items() if runner != "numpy"}
            yield f"x*2 + 1, {record.workload}: µs for a call", times, 20, False
    costs = {_label(record): ratio(record, lengths.IN_A_RANGE, lengths.BY_ITSELF) for record in records}
    yield "A length in a range: time over the same length's by itself", costs, _SAME_CODE_NOISE, False
    counts = {f"{record.workload}, {way}": count for record in records for way, count in record.counts.items()}
    yield "Compiles for twenty neighbouring shapes", counts, 3, False


def _numpy(records: Sequence[Measurement]) -> Iterator[Ratios]:
    costs = {_label(record): ratio(record, "eltc", "numpy") for record in records}
    yield "argmax, writes in place and checked input: time over NumPy's", costs, 1.1, False


def _libraries(records: Sequence[Measurement]) -> Iterator[Ratios]:
    installed = [record for record in records if "numpy" not in record.left_out]
    if speeds := {_label(record): speed for record in installed if (speed := ratio(record, "numpy"))}:
        case = f"{len(speeds)} of {len(installed)}"
        yield "Share of library functions that run unchanged and right", {case: len(speeds) / len(installed)}, 0.9, True
        mean = statistics.geometric_mean(speeds.values())
        yield "Library functions: geometric mean of the speed over NumPy", {case: mean}, 5, True
        yield "Library functions: speed over NumPy", speeds, 1, True


def _modelled(records: Sequence[Measurement]) -> Iterator[Ratios]:
    speeds = {(r.workload, core): XNNPACK[r.workload][core] / own for r in records for core, own in r.cycles.items()}
    yield "Modelled speed over XNNPACK's", {" on ".join(key): speed for key, speed in speeds.items()}, 0.85, True
    means = {core: _mean(speed for (_, each), speed in speeds.items() if each == core) for core in CORES}
    yield "Modelled speed over XNNPACK's: geometric mean", means, 1.15, True


def _startup(records: Sequence[Measurement]) -> Iterator[Ratios]:
    for over, under, limit in (
        ("first call", "bare iree-compile", 0.8),
        ("from the disk cache", "bare iree-compile", 0.1),
        ("import eltc", "import numpy, iree.runtime", 1.5),
        ("ten times the graph", "usual graph", 10),
    ):
        yield f"Start-up: {over}, over {under}", {over: ratio(records[0], over, under)}, limit, False


_JUDGES = {
    "workloads": _workloads,
    "jobs": _jobs,
    "resize": _resize,
    "programs": _programs,
    "compiling": _compiling,
    "pause": _pause,
    "overhead": _overhead,
    "c": _from_c,
    "torch": _torch,
    "gradients": _gradients,
    "smollm2": _smollm2,
    "threads": _threads,
    "idle": _idle,
    "scales": _scales,
    "basics": _basics,
    "cliffs": _cliffs,
    "lengths": _lengths,
    "libraries": _libraries,
    "numpy": _numpy,
    "modelled": _modelled,
    "startup": _startup,
}


def judge(records: Sequence[Measurement]) -> list[Bar]:
    """Each bar that these measurements bear on."""
    return [
        Bar(name, where, known, limit, at_least)
        for (section, where), group in grouped(records).items()
        if section in _JUDGES
        for name, ratios, limit, at_least in _JUDGES[section](group)
        if (known := {case: value for case, value in ratios.items() if value is not None})
    ]
