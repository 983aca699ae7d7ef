"""Prepares, checks and times the runners."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator, Sequence

import numpy as np

from benchmarks import alignment, checking, runners, timing
from benchmarks.jobs import JOBS
from benchmarks.records import Measurement, Settings
from benchmarks.runners import numpy_peer
from benchmarks.runners.case import Case, Unsupported
from benchmarks.tables import microseconds
from benchmarks.workloads import Workload

_CHECKED_WARM_BELOW = 1 << 21  # a second call shows a runner that spoils its inputs, but a large one is slow
_TOO_SLOW_TO_REPEAT_SECONDS = 0.1


def _first_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [""])[0][:160]


def _starting_with(seconds: float, timer: timing.Timer) -> timing.Timer:
    """A timer whose first call has been made already."""
    unused = [seconds]
    return lambda count: unused.pop() if unused else timer(count)


def checked_timers(runner: str, case: Case, record: Measurement) -> list[timing.Timer]:
    """Each of the runner's ways to do `case` that is right. If there is none, `record` says why."""
    workload = case.workload
    exact = workload.exact and runner in runners.EXACT
    timers, problem = [], None
    try:
        for call in runners.prepare(runner, case):
            if case.size < _CHECKED_WARM_BELOW and not workload.in_place:
                call.run()
            if case.out is not None:
                case.out.view(np.uint8).fill(0x55)  # or the last runner's result would pass for this one's
            counts_as_a_turn = runner in runners.READY_AT_ONCE and case.size >= _CHECKED_WARM_BELOW
            if counts_as_a_turn:
                timing.wait_for_idle_workers()
            start = time.perf_counter()
            result = call.run()
            seconds = time.perf_counter() - start
            timer = call.timer or timing.timer_of(call.run)
            if counts_as_a_turn and seconds > _TOO_SLOW_TO_REPEAT_SECONDS:
                timer = _starting_with(seconds, timer)
            if wrong := checking.first_difference(call.read(result), case.all_expected, exact, workload.codes_off):
                problem = wrong
            else:
                timers.append(timer)
    except Unsupported as error:
        record.left_out[runner] = str(error)
    except Exception as error:  # a peer refuses in its own way, and that must not end a long run
        reasons = record.left_out if runner in runners.PEERS else record.wrong
        reasons[runner] = f"{type(error).__name__}: {_first_line(error)}"
    if timers:
        record.left_out.pop(runner, None)
    elif problem:
        record.wrong[runner] = problem
    return timers


def cases(
    workload: Workload, sizes: Sequence[int], threads: int, settings: Settings, offset: int = 0
) -> Iterator[Case]:
    """The inputs and out= start `offset` bytes into a cache line."""
    # The largest is first, since a peer that compiles once for all sizes tunes for the first.
    for size in sorted(sizes, reverse=True):
        arrays = workload.arrays(size, offset)
        returned = numpy_peer.formula(workload)(*arrays)
        expected, *others = map(np.ascontiguousarray, returned if isinstance(returned, tuple) else [returned])
        for result in ["fresh"] if workload.name in JOBS else settings.results:
            out = alignment.placed(np.zeros_like(expected), offset) if result == "out" else None
            yield Case(workload, size, tuple(sizes), threads, arrays, expected, out, settings.simd_library, (*others,))


def new_record(section: str, case: Case) -> Measurement:
    result = "fresh" if case.out is None else "out"
    return Measurement(section, case.workload.name, case.size, case.threads, result, [*case.expected.shape])


def report_progress(record: Measurement) -> None:
    times = ", ".join(f"{name} {microseconds(seconds)}" for name, seconds in record.seconds.items())
    what = f"{record.workload} {record.shape}, {record.threads} threads, {record.result}" + ", after a pause" * bool(
        record.pause
    )
    print(f"{what}: {times} µs", file=sys.stderr, flush=True)


def together(
    section: str, group: Sequence[Case], names: Sequence[str], rounds: int, paused: bool = False
) -> list[Measurement]:
    """A record for each case. All of them share the same rounds, so one's times compare with another's."""
    records = [new_record(section, case) for case in group]
    timers = {
        (number, name, way): timer
        for number, case in enumerate(group)
        for name in names
        for way, timer in enumerate(checked_timers(name, case, records[number]))
    }
    pause = timing.pause_for(timers.values()) if paused else 0
    turns = {key: timing.paused_turn(t, pause) if paused else timing.warm_turn(t) for key, t in timers.items()}
    rivals = [key for key in turns if key[1] in runners.PEERS] if len(group) == 1 else []
    for (number, name, _), seconds in timing.in_turns(turns, rounds, rivals).items():
        times = records[number].seconds
        times[name] = min(seconds, times.get(name, seconds))  # its fastest idiom
    for record in records:
        record.pause = pause
        report_progress(record)
    return records
