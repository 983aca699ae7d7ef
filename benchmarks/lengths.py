"""The cost of lengths that change: the time of a call on a new one, and the compiles for neighbouring shapes."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import eltc
from benchmarks.records import Measurement, Settings

NEW, ROUND = "a new length", "going round 1,100 lengths"
IN_A_RANGE, BY_ITSELF = "in a range", "by itself"
_LENGTHS = range(1000, 2100)  # more than the launcher remembers
_REPEATS = 50
_PROGRAMS: dict[str, Callable[[Any], Any]] = {
    "x*2 + 1": lambda x: x * 2 + 1,
    "x.sum(0)": lambda x: x.sum(0),
    "x.mean(0)": lambda x: x.mean(0),
    "x / len(x)": lambda x: x / len(x),
    "pad": lambda x: np.pad(x, 2, "edge"),
    "roll": lambda x: np.roll(x, 1),
    "(x*w).max()": lambda x: (x * x[0]).max(),
    "centre rows": lambda x: x - x.mean(-1, keepdims=True),
}
_NEIGHBOURS = {
    "rows": [(rows, 301) for rows in range(190, 210)],
    "columns": [(200, columns) for columns in range(290, 310)],
    "few rows": [(rows, 301) for rows in range(10, 30)],
}


def _mean_seconds(function: Callable[[Any], Any], arrays: Sequence[np.ndarray]) -> float:
    start = time.perf_counter()
    for x in arrays:
        function(x)
    return (time.perf_counter() - start) / len(arrays)


def _changing_lengths(settings: Settings, threads: int) -> Iterator[Measurement]:
    """Each round has a new kernel and a newly loaded export, which have seen two other lengths."""
    formula, whole = _PROGRAMS["x*2 + 1"], np.arange(_LENGTHS.stop, dtype=np.float32)
    arrays, export = [whole[:n] for n in _LENGTHS], eltc.jit(formula).export("float32[n]", name="f")
    makers = {
        "eltc": lambda: eltc.jit(formula),
        "eltc-dynamic": lambda: eltc.compile(export)["f"],
        "numpy": lambda: formula,
    }
    records = [Measurement("lengths", name, _LENGTHS.stop - 1, threads) for name in (NEW, ROUND)]
    for runner, make in makers.items():
        rounds = []
        for _ in range(settings.rounds):
            function = make()
            _mean_seconds(function, [whole[:998], whole[:999]])
            rounds.append([_mean_seconds(function, arrays) for _ in records])
        for record, seconds in zip(records, zip(*rounds)):
            record.seconds[runner] = statistics.median(seconds)
        if not all(np.array_equal(function(x), formula(x)) for x in arrays):
            records[0].wrong[runner] = "a result differs from NumPy's"
    yield from records


def _steady(name: str, settings: Settings, threads: int) -> Iterator[Measurement]:
    """A shape far from the two that a kernel has seen, beside a kernel that has seen only that shape."""
    for shape in [(50, 301), (1500, 301)]:
        kernels, x = {way: eltc.jit(_PROGRAMS[name]) for way in (IN_A_RANGE, BY_ITSELF)}, np.ones(shape, np.float32)
        _mean_seconds(kernels[IN_A_RANGE], [np.ones((rows, 301), np.float32) for rows in (200, 201)])
        times: dict[str, list[float]] = {way: [] for way in kernels}
        for way in [IN_A_RANGE, BY_ITSELF, BY_ITSELF, IN_A_RANGE] * 5 * settings.rounds:
            times[way].append(_mean_seconds(kernels[way], [x] * _REPEATS))
        seconds = {way: statistics.median(each) for way, each in times.items()}
        yield Measurement("lengths", name, x.size, threads, shape=[*shape], seconds=seconds)


def _compiles(name: str, threads: int) -> Measurement:
    """Counts the different modules, which are what a call compiles."""
    kernel = eltc.jit(_PROGRAMS[name])
    counts = {
        way: len({kernel.mlir(np.empty(shape, np.float32)) for shape in shapes}) for way, shapes in _NEIGHBOURS.items()
    }
    return Measurement("lengths", name, 0, threads, counts=counts)


def run(settings: Settings, threads: int) -> Iterator[Measurement]:
    yield from _changing_lengths(settings, threads)
    for name in _PROGRAMS:
        yield from _steady(name, settings, threads)
        yield _compiles(name, threads)
