"""Prepares, checks and times every runner on one workload."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from benchmarks import checking, runners, timing
from benchmarks.records import Measurement, Settings
from benchmarks.runners import numpy_peer
from benchmarks.runners.case import Case, Unsupported
from benchmarks.workloads import Workload

_CHECKED_WARM_BELOW = 1 << 21  # a second call shows a runner that spoils its inputs, but a large one is slow


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [""])[0][:160]


def checked_calls(runner: str, case: Case, record: Measurement) -> list[Callable[[], object]]:
    """Each of the runner's ways to do `case` that is right. If there is none, `record` says why."""
    workload = case.workload
    exact = workload.exact and runner in runners.EXACT
    calls, problem = [], None
    try:
        for call in runners.prepare(runner, case):
            if case.size < _CHECKED_WARM_BELOW:
                call.run()
            if case.out is not None:
                case.out.view(np.uint8).fill(0x55)  # or the last runner's result would pass for this one's
            result = call.read(call.run())
            if wrong := checking.difference(result, case.expected, exact, workload.codes_off):
                problem = wrong
            else:
                calls.append(call.run)
    except Unsupported as error:
        record.left_out[runner] = str(error)
    except Exception as error:  # a peer refuses in its own way, and that must not end a long run
        reasons = record.left_out if runner in runners.PEERS else record.wrong
        reasons[runner] = f"{type(error).__name__}: {_first_line(error)}"
    if calls:
        record.left_out.pop(runner, None)
    elif problem:
        record.wrong[runner] = problem
    return calls


def cases(workload: Workload, sizes: Sequence[int], threads: int, results: Sequence[str]) -> Iterator[Case]:
    # The largest is first, since a peer that compiles once for all sizes tunes for the first.
    for size in sorted(sizes, reverse=True):
        arrays = workload.arrays(size)
        expected = np.ascontiguousarray(numpy_peer.formula(workload)(*arrays))
        for result in results:
            out = np.zeros_like(expected) if result == "out" else None
            yield Case(workload, size, tuple(sizes), threads, arrays, expected, out)


def new_record(section: str, case: Case) -> Measurement:
    result = "fresh" if case.out is None else "out"
    return Measurement(section, case.workload.name, case.size, case.threads, result, [*case.expected.shape])


def report_progress(record: Measurement) -> None:
    times = ", ".join(f"{name} {seconds * 1e6:,.1f}" for name, seconds in record.seconds.items())
    what = f"{record.workload} {record.shape}, {record.threads} threads, {record.result}"
    print(f"{what}: {times} µs", file=sys.stderr, flush=True)


def measure(
    section: str, workload: Workload, sizes: Sequence[int], names: Sequence[str], threads: int, s: Settings
) -> Iterator[Measurement]:
    for case in cases(workload, sizes, threads, s.results):
        record = new_record(section, case)
        calls = {(name, way): call for name in names for way, call in enumerate(checked_calls(name, case, record))}
        rivals = [key for key in calls if key[0] in runners.PEERS]
        for (name, _), seconds in timing.in_turns(calls, s.rounds, rivals).items():
            record.seconds[name] = min(seconds, record.seconds.get(name, seconds))
        del calls  # some hold copies of the operands
        report_progress(record)
        yield record
